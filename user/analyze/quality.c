// SPDX-License-Identifier: MIT
#include "analyze/quality.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Takes out of @lost as much of a collector's @shared losses as earlier ones have @counted. */
static int discount_repeats(struct counts *lost, struct counts *counted,
			    const struct counts *shared)
{
	int err = 0;

	for (size_t i = 0; !err && i < shared->nr; i++) {
		const struct count *item = &shared->items[i];
		const struct count *before = counts_find(counted, item->name);
		uint64_t repeats = before ? MIN(before->value, item->value) : 0;
		const char *dot = strchr(item->name, '.');
		struct count *cause = dot ? counts_find(lost, dot + 1) : NULL;

		if (cause)
			cause->value -= MIN(repeats, cause->value);
		err = counts_add(counted, item->name, item->value - repeats);
	}
	return err;
}

int run_count_losses(const struct run *run, struct counts *lost)
{
	struct counts counted = {}, shared = {};
	int err = 0;

	for (size_t i = 0; !err && i < run->nr_reports; i++)
		err = counts_merge(lost, run->reports[i].lost);
	for (size_t i = 0; !err && i < run->nr_reports; i++) {
		const char *command = run->reports[i].command;

		if (run_next(run, command, NULL) != &run->reports[i])
			continue;
		run_for_each(report, run, command)
			err = err ?: counts_merge(&shared, report->shared_lost);
		err = err ?: discount_repeats(lost, &counted, &shared);
		counts_clear(&shared);
	}
	counts_clear(&counted);
	return err;
}

uint64_t run_lost(const struct run *run)
{
	struct counts lost = {};
	uint64_t total;

	run_count_losses(run, &lost);
	total = counts_total(&lost);
	counts_clear(&lost);
	return total;
}

bool run_was_cut_short(const struct run *run)
{
	for (size_t row = 0; row < run->notes->nr_rows; row++) {
		if (!strcmp(table_text(run->notes, row, "kind") ?: "", NOTE_CUT_SHORT))
			return true;
	}
	return false;
}

static double coverage_total(const struct table *coverage)
{
	double all = 0;

	for (size_t col = 0; coverage && col < coverage->nr_columns; col++)
		all += table_total(coverage, col);
	return all;
}

static double coverage_share(const struct table *coverage, int column)
{
	double all = coverage_total(coverage);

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

double run_estimated_waits(const struct run *run)
{
	const struct table *sampling = run_table(run, "offcpu", "sampling");
	int column = sampling ? table_column(sampling, "estimated_ns") : -1;
	double all = coverage_total(run_table(run, "offcpu", "coverage"));

	return all > 0 && column >= 0 ? table_total(sampling, column) / all : NAN;
}
