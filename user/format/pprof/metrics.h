/* SPDX-License-Identifier: MIT */
/* What the weights of a table of stacks are called in pprof. */
#pragma once

#include "format/pprof/builder.h"
#include "model/report.h"

struct metric {
	char type[128];
	const char *unit;
	int column;
	double scale; /* of the column's values */
};

struct metrics {
	struct metric values[PPROF_MAX_VALUES];
	size_t nr;      /* the last is the default, and the period is in its unit */
	int64_t period; /* 0 unless samples were taken at a fixed one */
	bool wall;      /* time both on and off the CPU */
};

struct metrics metrics_of(const struct report *report, const struct table *table);
/* Whether their values can be added up. */
bool metrics_agree(const struct metrics *a, const struct metrics *b);
