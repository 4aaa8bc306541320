/* SPDX-License-Identifier: MIT */
/* The inside of compare_runs(), for the files that implement it. */
#pragma once

#include "analyze/compare/measures.h"

struct comparison {
	const struct run *runs[NR_SIDES];
	struct run *merged[NR_SIDES];
	struct run *result;
	struct family metrics, percentiles, functions;
};

/* These gather the measures of a collector that both runs have. */
int gather_metrics(struct comparison *comparison, const char *collector);
/* Also appends the report of differential stacks, if there are stacks. */
int gather_stacks(struct comparison *comparison, const char *collector);

/* Adds the tables "runs" and "run_notes" to the first report. */
int describe_runs(struct comparison *comparison);
/* Those that are long enough to be tested. */
size_t count_intervals(const struct run *run);
