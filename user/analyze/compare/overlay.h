/* SPDX-License-Identifier: MIT */
/* The stacks of one collector in both runs, for stacks.c and functions.c. */
#pragma once

#include "analyze/compare/comparison.h"
#include "analyze/stack_at.h"

/* Of the table that holds both. */
enum {
	COL_COMM,
	COL_FRAMES,
	COL_BEFORE,
	COL_AFTER,
	NR_COLUMNS
};

struct overlay {
	struct comparison *comparison;
	const char *collector;
	bool waits;    /* the weights are times, not samples */
	bool timeless; /* folded files: weights are compared as shares */
};

struct name {
	char text[256];
};

/* NULL if the report has none. */
const struct table *stacks_of(const struct report *report);
double weight_of(const struct table *table, size_t row);
double total_weight(const struct table *table);
/* What a report's weights are divided by to be comparable. */
double extent_of(const struct overlay *overlay, const struct report *report);
struct name process_at(const struct overlay *overlay, const struct table *table, size_t row);

int gather_functions(const struct overlay *overlay, const struct report *after,
		     const struct table *both);
