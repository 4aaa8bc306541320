// SPDX-License-Identifier: MIT
/*
 * A server with a steady load: "serve PERCENT" handles a request every 13 ms, which takes 2 ms of
 * CPU time in parse(), PERCENT of 4 ms in look_up() and 1 ms in reply(). It prints "ready" first.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "clock.h"
#include "frames.h"

#define USEC 1000LL
#define SEC 1000000000LL

static inline __attribute__((always_inline)) void spend(int64_t usecs)
{
	int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + usecs * USEC;

	while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end) {
		for (volatile int i = 0; i < 40000; i++)
			;
	}
}

static KEEP void parse(void)
{
	spend(2000);
}

static KEEP void look_up(long percent)
{
	spend(40 * percent);
}

static KEEP void reply(void)
{
	spend(1000);
}

static KEEP void handle(long percent)
{
	parse();
	look_up(percent);
	reply();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	long percent = argc > 1 ? strtol(argv[1], NULL, 10) : 100;

	puts("ready");
	fflush(stdout);
	for (int64_t due = read_clock(CLOCK_MONOTONIC);; due += 13000 * USEC) {
		/* In step with the tick, a run could have one tick in 13 as system time. */
		int64_t start = due + lrand48() % (1000 * USEC);
		struct timespec time = { start / SEC, start % SEC };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
		handle(percent);
	}
}
