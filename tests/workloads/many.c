// SPDX-License-Identifier: MIT
/*
 * many WHAT COUNT: more keys than a table has room for. It prints "ready", does its work on a line
 * of input, prints "done", and stays until the next line.
 *   processes  that all wake at once, each under a name of its own
 *   names      that one thread takes in turn, sleeping once under each
 *   children   that each sleep once under a name of their own, and exit
 *   futexes    that threads wait on in turn, as they would on a mutex
 */
#include <err.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT_ONCE 16

static long count;

static void await_start(void)
{
	puts("ready");
	getchar();
}

static pid_t must_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	return pid;
}

static void take_name(long number)
{
	char name[32];

	snprintf(name, sizeof(name), "name%ld", number);
	prctl(PR_SET_NAME, name);
}

static void processes(void)
{
	int start[2];
	char byte;

	/* None then preempts the waker, so that all of them queue. */
	if (pipe(start) || sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){}))
		err(1, "cannot prepare");
	for (long i = 0; i < count; i++) {
		take_name(i);
		if (!must_fork())
			_exit(close(start[1]) || read(start[0], &byte, 1));
	}
	await_start();
	close(start[1]);
	while (wait(NULL) > 0)
		;
}

static void nap_as(long number)
{
	take_name(number);
	usleep(50);
}

static void names(void)
{
	await_start();
	for (long i = 0; i < count; i++)
		nap_as(i);
}

static void children(void)
{
	await_start();
	for (long i = 0; i < count; i++) {
		if (!must_fork()) {
			nap_as(i);
			_exit(0);
		}
		if (i >= AT_ONCE)
			wait(NULL);
	}
	while (wait(NULL) > 0)
		;
}

static void *wait_on_each(void *memory)
{
	uint64_t *words = memory;

	for (long i = 0; i < count / AT_ONCE; i++) {
		words[i] = 2;
		syscall(SYS_futex, &words[i], FUTEX_WAIT_PRIVATE, 2,
			&(struct timespec){ .tv_nsec = 100000 });
	}
	return NULL;
}

static void futexes(void)
{
	pthread_t threads[AT_ONCE];

	await_start();
	for (int i = 0; i < AT_ONCE; i++)
		pthread_create(&threads[i], NULL, wait_on_each,
			       calloc(count / AT_ONCE, sizeof(uint64_t)));
	for (int i = 0; i < AT_ONCE; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: many processes|names|children|futexes COUNT");
	count = strtol(argv[2], NULL, 10);
	setlinebuf(stdout);
	if (!strcmp(argv[1], "processes"))
		processes();
	else if (!strcmp(argv[1], "names"))
		names();
	else if (!strcmp(argv[1], "children"))
		children();
	else
		futexes();
	puts("done");
	getchar();
	return 0;
}
