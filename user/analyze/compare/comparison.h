/* SPDX-License-Identifier: MIT */
/* The inside of compare_runs(), for the files that implement it. */
#pragma once

#include "analyze/compare/measures.h"
#include "util.h"

#define MAX_SENTENCE 512

/* The tables of the result's first report. */
enum result_table {
	TABLE_SUMMARY,
	TABLE_ENVIRONMENT,
	TABLE_FUNCTIONS,
	TABLE_PATHS,
	TABLE_METRICS,
	TABLE_PERCENTILES,
};

struct comparison {
	const struct run *runs[NR_SIDES];
	struct run *merged[NR_SIDES];
	struct run *result;
	struct family metrics, percentiles, functions;
};

static inline struct table *table_at(const struct comparison *comparison, enum result_table which)
{
	return comparison->result->reports[0].tables[which];
}

int compare_environment(struct comparison *comparison);

/* These gather the measures of a collector that both runs have. */
int gather_metrics(struct comparison *comparison, const char *collector);
/* Also appends the report of differential stacks, if there are stacks. */
int gather_stacks(struct comparison *comparison, const char *collector);

/* Adds the tables "runs" and "run_notes" to the first report. */
int describe_runs(struct comparison *comparison);
