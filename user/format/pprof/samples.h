/* SPDX-License-Identifier: MIT */
/* A table of stacks as pprof samples, and what their weights are called there. */
#pragma once

#include "format/pprof/builder.h"
#include "model/report.h"

struct metric {
	char type[128];
	char unit[16];
	int column;
	double scale; /* of the column's values */
};

struct metrics {
	struct metric values[PPROF_MAX_VALUES];
	size_t nr;
	size_t after_default; /* how many follow the default, in whose unit the period is */
	int64_t period;       /* 0 unless samples were taken at a fixed one */
	bool wall;            /* time both on and off the CPU */
};

struct metrics metrics_of(const struct report *report, const struct table *table);
/* Whether their values can be added up. */
bool metrics_agree(const struct metrics *a, const struct metrics *b);

/* Adds a sample for each row of @table, one of @report's tables of stacks. */
int pprof_add_samples(struct builder *builder, const struct report *report,
		      const struct table *table, const struct metrics *metrics);
