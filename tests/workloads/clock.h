/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Differences of this are time spent off the CPU. A stall between its readings would not be. */
static inline int64_t off_cpu_clock(void)
{
	int64_t before, on_cpu;

	do {
		before = read_clock(CLOCK_MONOTONIC);
		on_cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
	} while (read_clock(CLOCK_MONOTONIC) - before > 2000000);
	return before - on_cpu;
}
