/* SPDX-License-Identifier: MIT */
/* A family of things measured in both runs, tested together. */
#pragma once

#include "analyze/compare/stats.h"
#include "hash.h"
#include "model/run.h"

#define FALSE_DISCOVERY_RATE 0.05
#define MIN_CHANGE 0.10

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
void family_release(struct family *family);
/* Tests those that reach their floor, allowing for their number, and marks those that moved. */
int family_judge(struct family *family);

/* For a sum: adds to the interval of this @index, which never goes back within a side. */
void measure_add(struct measure *measure, enum side side, size_t index, double value);
/* Ends both series, and takes their means as the values. */
void measure_finish(struct measure *measure, const size_t nr_intervals[NR_SIDES]);
/* As a share of the value before; not finite if that was 0. */
double measure_change(const struct measure *measure);
bool measure_is_large(const struct measure *measure);
