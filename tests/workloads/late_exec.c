// SPDX-License-Identifier: MIT
/* late_exec: a thread named "second" prints "ready TID", and on a line of input runs cat. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *second(void *unused)
{
	pthread_setname_np(pthread_self(), "second");
	dprintf(STDOUT_FILENO, "ready %d\n", gettid());
	getchar();
	execlp("cat", "cat", NULL);
	err(1, "cat");
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, second, NULL);
	return pause();
}
