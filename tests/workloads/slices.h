/* SPDX-License-Identifier: MIT */
/*
 * The workload's half of a benchmark. A shared machine's speed swings from one second to the
 * next, so short slices of the measured loop alternate with slices of a reference loop that no
 * probe touches, and the result is the median ratio between neighbours.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MEASURED_NS 2000000
/* Short, since what a tool spends by the second is shared among the measured operations alone. */
#define REFERENCE_NS 400000
#define MAX_SLICES 4096

/* Does a few microseconds of work at least, and returns how many operations that was. */
typedef unsigned int (*slice_step_fn)(void);

static inline uint64_t slice_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Returns nanoseconds per operation, and adds the operations to @total. */
static inline double slice_run(slice_step_fn step, uint64_t length_ns, uint64_t *total)
{
	uint64_t start = slice_clock_ns(), operations = 0, elapsed;

	do {
		operations += step();
		elapsed = slice_clock_ns() - start;
	} while (elapsed < length_ns);
	*total += operations;
	return (double)elapsed / (double)operations;
}

static inline int slice_compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static inline double slice_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), slice_compare);
	return values[count / 2];
}

/* For each line of input, measures for that many seconds and prints a line of JSON. */
static inline void slices_serve(slice_step_fn measured, slice_step_fn reference)
{
	static double ratios[MAX_SLICES], reference_ns[MAX_SLICES];
	char line[64];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t end = slice_clock_ns() + (uint64_t)(strtod(line, NULL) * 1e9);
		uint64_t operations = 0, uncounted = 0;
		size_t count = 0;

		do {
			reference_ns[count] = slice_run(reference, REFERENCE_NS, &uncounted);
			ratios[count] =
				slice_run(measured, MEASURED_NS, &operations) / reference_ns[count];
		} while (++count < MAX_SLICES && slice_clock_ns() < end);
		printf("{\"operations\":%llu,\"ratio\":%f,\"reference_ns\":%f}\n",
		       (unsigned long long)operations, slice_median(ratios, count),
		       slice_median(reference_ns, count));
	}
}
