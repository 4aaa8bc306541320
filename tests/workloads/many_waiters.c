// SPDX-License-Identifier: MIT
/*
 * More waiters than asp can take a stack of each. Seven in ten wait under common_path(), and the
 * rest under rare_path(), all for the same time. It prints "ready", and begins when it gets a line.
 *
 *	many_waiters processes RATE SECONDS	new programs, which sleep 20 ms and end
 *	many_waiters busy THREADS		threads that compute a little every 20 ms
 *	many_waiters idle THREADS		threads that wake every 200 ms
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "frames.h"

static pthread_barrier_t start;
static void (*activity)(void);

static void nap_once(void)
{
	usleep(20000);
}

static void work(void)
{
	for (;;) {
		for (int i = 0; i < 5000; i++)
			NO_TAIL_CALL();
		usleep(20000);
	}
}

static void doze(void)
{
	for (;;)
		usleep(200000);
}

KEEP static void common_path(void)
{
	activity();
	NO_TAIL_CALL();
}

KEEP static void rare_path(void)
{
	activity();
	NO_TAIL_CALL();
}

static bool is_common(long index)
{
	return index % 10 < 7;
}

static void await_line(void)
{
	puts("ready");
	getchar();
}

static void run_processes(char *self, long rate, long seconds)
{
	int64_t began_ns;

	await_line();
	began_ns = read_clock(CLOCK_MONOTONIC);
	for (long i = 0; i < rate * seconds; i++) {
		int64_t early_ns = began_ns + i * 1000000000 / rate - read_clock(CLOCK_MONOTONIC);
		char *argv[] = { self, is_common(i) ? "common" : "rare", NULL };

		if (early_ns > 0)
			usleep(early_ns / 1000);
		if (posix_spawn(NULL, self, NULL, NULL, argv, environ))
			errx(1, "cannot start %s", self);
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
	}
	while (wait(NULL) > 0)
		;
	puts("done");
}

static void *run_thread(void *common)
{
	pthread_barrier_wait(&start);
	(common ? common_path : rare_path)();
	return NULL;
}

static void run_threads(long count)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	pthread_barrier_init(&start, NULL, count + 1);
	for (long i = 0; i < count; i++) {
		if (pthread_create(&thread, &attr, run_thread, is_common(i) ? &start : NULL))
			errx(1, "cannot start a thread");
	}
	await_line();
	pthread_barrier_wait(&start);
	puts("started");
	pause();
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 2) {
		activity = nap_once;
		(strcmp(argv[1], "common") == 0 ? common_path : rare_path)();
	} else if (argc == 3) {
		activity = strcmp(argv[1], "busy") == 0 ? work : doze;
		run_threads(strtol(argv[2], NULL, 10));
	} else if (argc == 4) {
		run_processes(argv[0], strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
	}
	return argc < 2 || argc > 4 ? 2 : 0;
}
