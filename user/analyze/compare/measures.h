/* SPDX-License-Identifier: MIT */
/* Things measured in both runs, and whether they differ by more than their own noise. */
#pragma once

#include <stddef.h>

#include "hash.h"
#include "model/run.h"

#define FALSE_DISCOVERY_RATE 0.05
#define MIN_CHANGE 0.10

/* Fewer values say nothing about their noise. */
#define SERIES_MIN_LENGTH 3

/* Running sums, so that a series takes the same room however long it is. */
struct series {
	size_t length;
	double sum, squares, neighbours; /* the last: products of each value with the next */
	double first, last;
};

void series_add(struct series *series, double value);
/* Appends zeros up to @length. */
void series_pad(struct series *series, size_t length);

/*
 * Two-sided, from Welch's t-test. Each series counts for fewer values the more each resembles
 * the next (lag-1 autocorrelation). NaN if either is too short.
 */
double series_p_value(const struct series *a, const struct series *b);

/* Turns @p into Benjamini and Hochberg's adjusted values, in place. NaNs stay, and do not count. */
int stats_adjust(double *p, size_t nr);

enum side {
	BEFORE,
	AFTER,
	NR_SIDES
};

/* All strings are interned in one pool. */
struct measure_key {
	const char *collector;
	const char *table;
	const char *subject;
	const char *name;
};

struct measure {
	UT_hash_handle hh;
	struct measure_key key;
	enum unit unit;
	double floor; /* a smaller difference is of no interest */
	bool is_sum;  /* so an interval without it counts as 0 */
	struct series series[NR_SIDES];
	double value[NR_SIDES]; /* as reported: over the whole run */
	double p_value;
	bool moved;

	double pending[NR_SIDES];  /* of a sum: its part of the interval after the series' last */
	const struct stack *stack; /* of a function: the one that changed most */
	double stack_change;
};

struct family {
	struct stack_pool *pool;
	struct measure *measures;
	size_t nr_tested, nr_moved;
};

#define family_for_each(measure, family) \
	for (struct measure *measure = (family)->measures; measure; (measure) = (measure)->hh.next)

/* Finds or adds one, whose values start as NaN. NULL when out of memory. */
struct measure *family_get(struct family *family, struct measure_key key);
/* Tests those that reach their floor, allowing for their number, and marks those that moved. */
int family_judge(struct family *family);

/* For a sum: adds to the interval of this @index, which never goes back within a side. */
void measure_add(struct measure *measure, enum side side, size_t index, double value);
/* Ends both series, and takes their means as the values. */
void measure_finish(struct measure *measure, const size_t nr_intervals[NR_SIDES]);
/* As a share of the value before; not finite if that was 0. */
double measure_change(const struct measure *measure);
bool measure_is_large(const struct measure *measure);

/* Whether it is long enough to compare: the last is often a stub. */
bool interval_is_usable(const struct run *run, const struct report *report);
size_t count_usable_intervals(const struct run *run);
