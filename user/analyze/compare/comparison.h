/* SPDX-License-Identifier: MIT */
/* The inside of compare_runs(), for the files that implement it. */
#pragma once

#include "analyze/compare/measures.h"
#include "util.h"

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

/* Adds a sentence to a table of them. */
PRINTF_LIKE(3, 4)
int comparison_say(struct comparison *comparison, enum result_table which, const char *format, ...);

int compare_environment(struct comparison *comparison);

/* These gather the measures of a collector that both runs have. */
int gather_metrics(struct comparison *comparison, const char *collector);
/* Also appends the report of differential stacks, if there are stacks. */
int gather_stacks(struct comparison *comparison, const char *collector);

/* Marks the gathered measures that moved, and fills the summary. */
int give_verdict(struct comparison *comparison);

/* Adds the tables "runs" and "run_notes" to the first report. */
int describe_runs(struct comparison *comparison);

bool interval_is_usable(const struct run *run, const struct report *report);
size_t count_usable_intervals(const struct run *run);
