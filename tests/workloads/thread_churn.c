// SPDX-License-Identifier: MIT
/*
 * thread_churn COUNT: for each line that it gets, starts COUNT threads named "brief" that sleep
 * once and exit. It then prints "slept NS", the total of all so far.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "clock.h"

#define AT_ONCE 10

static atomic_long slept_ns;

static void *sleep_once(void *unused)
{
	int64_t start_ns;

	prctl(PR_SET_NAME, "brief");
	start_ns = read_clock(CLOCK_MONOTONIC);
	usleep(2000);
	slept_ns += read_clock(CLOCK_MONOTONIC) - start_ns;
	return NULL;
}

static void run_batch(void)
{
	pthread_t threads[AT_ONCE];

	for (int i = 0; i < AT_ONCE; i++) {
		if (pthread_create(&threads[i], NULL, sleep_once, NULL))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < AT_ONCE; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	while (argc == 2 && getchar() == '\n') {
		for (long left = strtol(argv[1], NULL, 10); left > 0; left -= AT_ONCE)
			run_batch();
		dprintf(STDOUT_FILENO, "slept %ld\n", (long)slept_ns);
	}
	return 0;
}
