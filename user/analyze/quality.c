// SPDX-License-Identifier: MIT
#include "analyze/quality.h"

#include <math.h>
#include <string.h>

uint64_t run_lost(const struct run *run)
{
	uint64_t lost = 0;

	for (size_t i = 0; i < run->nr_reports; i++)
		lost += counts_total(run->reports[i].lost);
	return lost;
}

bool run_was_cut_short(const struct run *run)
{
	for (size_t row = 0; row < run->notes->nr_rows; row++) {
		if (!strcmp(table_text(run->notes, row, "kind") ?: "", NOTE_CUT_SHORT))
			return true;
	}
	return false;
}

static double coverage_share(const struct table *coverage, int column)
{
	double all = 0;

	for (size_t col = 0; coverage && col < coverage->nr_columns; col++)
		all += table_total(coverage, col);
	return all > 0 && column >= 0 ? table_total(coverage, column) / all : NAN;
}

/* The first column of a table of coverage is that of whole stacks. */
double run_whole_stacks(const struct run *run, const char *collector)
{
	return coverage_share(run_table(run, collector, "coverage"), 0);
}

double run_unsampled(const struct run *run, const char *collector)
{
	const struct table *coverage = run_table(run, collector, "coverage");

	return coverage ? coverage_share(coverage, table_column(coverage, "unsampled")) : NAN;
}
