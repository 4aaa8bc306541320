// SPDX-License-Identifier: MIT
/*
 * false_mutexes: on a line of input, threads wait on words on the heap that are followed by what
 * could be taken for a mutex's owner. Only that of "genuine" is. Each prints "waits NAME ADDRESS".
 */
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NO_THREAD 4000000

struct lock {
	uint32_t words[10];
	const char *name;
};

static void *wait_on(void *original)
{
	struct lock *lock = memcpy(malloc(sizeof(*lock)), original, sizeof(*lock));

	pthread_setname_np(pthread_self(), lock->name);
	dprintf(STDOUT_FILENO, "waits %s %p\n", lock->name, (void *)lock);
	syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, 2, NULL);
	free(lock);
	return NULL;
}

int main(void)
{
	struct lock locks[] = {
		{ { 2, 0, getpid(), 1 }, "genuine" },
		{ { 2, 0, NO_THREAD, 1 }, "no_thread" },
		{ { 2, 0, getppid(), 1 }, "other_process" },
		/* Go's sched.lock, then a pointer into its heap at 0xc000000000, then counters. */
		{ { 2, 0, 0x58000, 0xc0, 1, 0, 5, 0, 10000 }, "go" },
		{ { 2, 0, getpid(), 0xc0, 1, 0, 5, 0, 10000 }, "go_by_chance" },
	};
	pthread_t thread;

	dprintf(STDOUT_FILENO, "ready\n");
	getchar();
	for (size_t i = 0; i < sizeof(locks) / sizeof(*locks); i++)
		pthread_create(&thread, NULL, wait_on, &locks[i]);
	getchar();
	return 0;
}
