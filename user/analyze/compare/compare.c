// SPDX-License-Identifier: MIT
/* Gathers both runs' measures, decides which moved, and says so. */
#include "analyze/compare/compare.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyze/compare/comparison.h"
#include "analyze/quality.h"
#include "model/units.h"
#include "util.h"

#define PATH_FRAMES 5
#define MAX_PATHS 3

#define say(comparison, ...) comparison_say(comparison, TABLE_SUMMARY, __VA_ARGS__)

/* Adds a sentence to a table of them. */
PRINTF_LIKE(3, 4)
static int comparison_say(struct comparison *comparison, enum result_table which,
			  const char *format, ...)
{
	va_list args;
	char *text;
	int err;

	va_start(args, format);
	err = vasprintf(&text, format, args) < 0 ? -ENOMEM : 0;
	va_end(args);
	if (err)
		return err;
	err = table_add(table_at(comparison, which), (struct cell[]){ cell_text(text) });
	free(text);
	return err;
}

static bool is_testable(const struct comparison *comparison)
{
	return count_usable_intervals(comparison->runs[BEFORE]) >= SERIES_MIN_LENGTH &&
	       count_usable_intervals(comparison->runs[AFTER]) >= SERIES_MIN_LENGTH;
}

static double growth_of(const struct measure *measure)
{
	return measure->value[AFTER] - measure->value[BEFORE];
}

/* The function whose samples grew most in threads called @comm; NULL if one is known to have. */
static const struct measure *find_suspect(const struct family *functions, const char *comm)
{
	const struct measure *suspect = NULL;

	family_for_each(measure, functions) {
		if (measure->unit != UNIT_PER_SECOND || strcmp(measure->key.subject, comm) != 0 ||
		    !(growth_of(measure) > 0) || !measure_is_large(measure))
			continue;
		if (measure->moved)
			return NULL;
		if (!suspect || growth_of(measure) > growth_of(suspect))
			suspect = measure;
	}
	return suspect;
}

/* CPU time is exact and samples are few, so a short run may show the one move and not the other. */
static int mention_suspect(struct comparison *comparison)
{
	const struct measure *busier = NULL, *suspect;

	family_for_each(measure, &comparison->metrics) {
		if (measure->moved && !strcmp(measure->key.name, "executing_ns") &&
		    growth_of(measure) > (busier ? growth_of(busier) : 0))
			busier = measure;
	}
	suspect = busier ? find_suspect(&comparison->functions, busier->key.subject) : NULL;
	if (!suspect)
		return 0;
	return say(comparison,
		   "%s used more CPU, and %s grew most, from %.1f to %.1f samples a second. "
		   "That is within its noise; record for longer to be sure.",
		   busier->key.subject, suspect->key.name, suspect->value[BEFORE],
		   suspect->value[AFTER]);
}

static int judge(struct comparison *comparison)
{
	struct family *functions = &comparison->functions, *metrics = &comparison->metrics;
	struct family *percentiles = &comparison->percentiles;
	int err = family_judge(functions) ?: family_judge(metrics) ?: family_judge(percentiles);

	if (err)
		return err;
	err = say(comparison, "Moved: %zu of %s, %zu of %s, %zu of %s.", functions->nr_moved,
		  COUNTED(functions->nr_tested, "function"), metrics->nr_moved,
		  COUNTED(metrics->nr_tested, "metric"), percentiles->nr_moved,
		  COUNTED(percentiles->nr_tested, "percentile"));
	err = err ?: mention_suspect(comparison);
	if (err)
		return err;
	return say(comparison,
		   "Moved means by 10%% or more, and beyond the noise between intervals: "
		   "Welch's t-test, corrected for autocorrelation, at a 5%% false "
		   "discovery rate (Benjamini-Hochberg).");
}

/* With no intervals there is no noise to go by, so size alone decides. */
static int judge_by_size(struct comparison *comparison)
{
	size_t nr = 0, nr_moved = 0;
	int err;

	family_for_each(measure, &comparison->functions) {
		measure->moved = measure_is_large(measure);
		nr_moved += measure->moved;
		nr++;
	}
	err = say(comparison, "Changed: %zu of %s.", nr_moved, COUNTED(nr, "function"));
	if (err)
		return err;
	return say(comparison,
		   "Not tested against noise, which takes 3 intervals in each run. Functions "
		   "that changed by 10%% or more are listed by size alone.");
}

/* A difference may be no more than what one side failed to keep. */
static int mention_gaps(struct comparison *comparison, enum side side)
{
	const struct run *run = comparison->merged[side];
	const char *name = side == BEFORE ? "first" : "second";
	uint64_t lost = run_lost(run);
	int err = 0;

	if (lost)
		err = say(comparison, "The %s run lost %s.", name, COUNTED(lost, "event"));
	if (!err && run_was_cut_short(run))
		err = say(comparison, "The %s run was cut short.", name);
	return err;
}

/* Marks the gathered measures that moved, and fills the summary. */
static int give_verdict(struct comparison *comparison)
{
	int err = is_testable(comparison) ? judge(comparison) : judge_by_size(comparison);

	return err ?: mention_gaps(comparison, BEFORE) ?: mention_gaps(comparison, AFTER);
}

enum {
	COL_COLLECTOR,
	COL_TABLE,
	COL_SUBJECT,
	COL_NAME,
	COL_UNIT,
	COL_BEFORE,
	COL_AFTER,
	COL_CHANGE,
	COL_P_VALUE,
	COL_RANK,
	COL_FRAMES,
	NR_COLUMNS
};

#define FIGURE_COLUMNS                                                                     \
	[COL_UNIT] = { "unit", .type = TYPE_TEXT },                                        \
	[COL_BEFORE] = { "before", "BEFORE", TYPE_REAL, .unit_before = true },             \
	[COL_AFTER] = { "after", "AFTER", TYPE_REAL, .unit_before = true },                \
	[COL_CHANGE] = { "change", "CHANGE", TYPE_REAL, UNIT_RATIO, .merge = MERGE_LAST }, \
	[COL_P_VALUE] = { "p_value", .type = TYPE_REAL },                                  \
	[COL_RANK] = { "weight", .type = TYPE_REAL, .sort = true }

static const struct column metric_columns[] = {
	[COL_COLLECTOR] = { "collector", "FROM", TYPE_TEXT },
	[COL_TABLE] = { "table", "TABLE", TYPE_TEXT },
	[COL_SUBJECT] = { "subject", "OF", TYPE_TEXT },
	[COL_NAME] = { "metric", "METRIC", TYPE_TEXT },
	FIGURE_COLUMNS,
};

static const struct column function_columns[] = {
	[COL_COLLECTOR] = { "collector", .type = TYPE_TEXT },
	[COL_TABLE] = { "scope", "TIME", TYPE_TEXT },
	[COL_SUBJECT] = { "comm", "COMM", TYPE_TEXT },
	[COL_NAME] = { "function", "FUNCTION", TYPE_TEXT },
	FIGURE_COLUMNS,
	[COL_FRAMES] = { "frames", .type = TYPE_STACK },
};

static const struct column text_columns[] = { { "text", "", TYPE_TEXT, .whole = true } };

static const struct column environment_columns[] = {
	{ "group", .type = TYPE_TEXT },
	{ "name", "NAME", .type = TYPE_TEXT },
	{ "before", "BEFORE", .type = TYPE_TEXT },
	{ "after", "AFTER", .type = TYPE_TEXT },
};

static const struct table_def table_defs[] = {
	[TABLE_SUMMARY] = { "summary", NULL, VIEW_LINES, TABLE_COLUMNS(text_columns) },
	[TABLE_ENVIRONMENT] = { "environment", "What differs in the environment:", VIEW_GRID,
				TABLE_COLUMNS(environment_columns) },
	[TABLE_FUNCTIONS] = { "functions", "Functions that moved:", VIEW_GRID,
			      TABLE_COLUMNS(function_columns), .max_rows = 10 },
	[TABLE_PATHS] = { "paths", "Where they grew most:", VIEW_LINES,
			  TABLE_COLUMNS(text_columns) },
	[TABLE_METRICS] = { "metrics", "Metrics that moved:", VIEW_GRID,
			    TABLE_COLUMNS(metric_columns), .max_rows = 20 },
	[TABLE_PERCENTILES] = { "percentiles", "Percentiles that moved:", VIEW_GRID,
				TABLE_COLUMNS(metric_columns), .max_rows = 12 },
};

/*
 * Functions go by how much they cost or saved, with CPU time first; the rest by their factor.
 * A percentile's size counts too, or microseconds that vanished would come before a second.
 */
static double rank_of(const struct measure *measure, enum result_table which)
{
	double before = measure->value[BEFORE], after = measure->value[AFTER];
	double floors = (after - before) / measure->floor;
	double factor = fabs(log((fabs(after) + measure->floor) / (fabs(before) + measure->floor)));

	if (which != TABLE_FUNCTIONS)
		return which == TABLE_PERCENTILES ? factor * log1p(fabs(floors)) : factor;
	if (!strcmp(measure->key.table, "waiting"))
		return fabs(floors) / (1 + fabs(floors));
	return floors > 0 ? 2 + floors : 2 + 1 / floors;
}

static int list_moved(struct comparison *comparison, const struct family *family,
		      enum result_table which)
{
	struct table *table = table_at(comparison, which);
	int err = 0;

	family_for_each(measure, family) {
		const struct cell cells[NR_COLUMNS] = {
			[COL_COLLECTOR] = cell_text(measure->key.collector),
			[COL_TABLE] = cell_text(measure->key.table),
			[COL_SUBJECT] = cell_text(measure->key.subject),
			[COL_NAME] = cell_text(measure->key.name),
			[COL_UNIT] = cell_text(unit_name(measure->unit)),
			[COL_BEFORE] = cell_real(measure->value[BEFORE]),
			[COL_AFTER] = cell_real(measure->value[AFTER]),
			[COL_CHANGE] = cell_real(measure_change(measure)),
			[COL_P_VALUE] = cell_real(measure->p_value),
			[COL_RANK] = cell_real(rank_of(measure, which)),
			[COL_FRAMES] = cell_stack(measure->stack),
		};

		if (!err && measure->moved)
			err = table_add(table, cells);
	}
	table_sort(table);
	return err;
}

static int add_path(struct comparison *comparison, const struct cell *function)
{
	const struct stack *stack = function[COL_FRAMES].stack;
	size_t end = stack->depth;
	char callers[MAX_SENTENCE] = "";

	while (end && strcmp(stack->frames[end - 1]->name, function[COL_NAME].text) != 0)
		end--;
	if (!end)
		return 0;
	/* No name is cut: callers that do not fit are left out. */
	for (size_t i = 1; i < PATH_FRAMES && i < end; i++) {
		const char *name = stack->frames[end - 1 - i]->name;

		if (strlen(callers) + strlen(" < ") + strlen(name) >= sizeof(callers))
			break;
		text_append(callers, sizeof(callers), " < %s", name);
	}
	return comparison_say(comparison, TABLE_PATHS, "%s%s", function[COL_NAME].text, callers);
}

static int list_paths(struct comparison *comparison)
{
	const struct table *functions = table_at(comparison, TABLE_FUNCTIONS);
	int err = 0;

	for (size_t row = 0; !err && row < functions->nr_rows && row < MAX_PATHS; row++) {
		const struct cell *cells = functions->rows[row];

		if (cells[COL_AFTER].real > cells[COL_BEFORE].real && cells[COL_FRAMES].stack)
			err = add_path(comparison, cells);
	}
	return err;
}

static int compare(struct comparison *comparison)
{
	struct run *result = comparison->result;
	const struct run *after = comparison->merged[AFTER];
	struct report heading = run_about(after), *report;
	int err;

	heading.command = COMPARE_COMMAND;
	report = run_append(result, &heading);
	for (size_t i = 0; i < ARRAY_SIZE(table_defs); i++) {
		if (!report || !run_append_table(result, report, &table_defs[i]))
			return -ENOMEM;
	}
	err = describe_runs(comparison) ?: compare_environment(comparison);
	for (size_t i = 0; !err && i < after->nr_reports; i++) {
		const char *collector = after->reports[i].command;

		if (run_next(comparison->merged[BEFORE], collector, NULL))
			err = gather_metrics(comparison, collector)
				      ?: gather_stacks(comparison, collector);
	}
	err = err ?: give_verdict(comparison);
	err = err ?: list_moved(comparison, &comparison->functions, TABLE_FUNCTIONS);
	err = err ?: list_moved(comparison, &comparison->metrics, TABLE_METRICS);
	err = err ?: list_moved(comparison, &comparison->percentiles, TABLE_PERCENTILES);
	return err ?: list_paths(comparison);
}

static bool is_own_row(const struct table *table, size_t row, void *own)
{
	return table_text(table, row, "comm") && own_has_row(own, table, row);
}

static struct run *merge_without_asp(struct run *run)
{
	struct own own = run_own(run);

	for (size_t i = 0; i < run->nr_reports; i++) {
		for (size_t j = 0; j < run->reports[i].nr_tables; j++)
			table_remove_if(run->reports[i].tables[j], is_own_row, &own);
	}
	return run_merge_all(run);
}

struct run *compare_runs(struct run *before, struct run *after)
{
	struct comparison comparison = {
		.runs = { before, after },
		.merged = { merge_without_asp(before), merge_without_asp(after) },
		.result = run_new(),
	};
	struct family *families[] = { &comparison.metrics, &comparison.percentiles,
				      &comparison.functions };
	int err = -ENOMEM;

	if (comparison.result && comparison.merged[BEFORE] && comparison.merged[AFTER]) {
		for (size_t i = 0; i < ARRAY_SIZE(families); i++)
			families[i]->pool = comparison.result->pool;
		err = compare(&comparison);
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		hash_free_all(families[i]->measures);
	for (int side = 0; side < NR_SIDES; side++)
		run_free(comparison.merged[side]);
	if (!err)
		return comparison.result;
	run_free(comparison.result);
	return NULL;
}
