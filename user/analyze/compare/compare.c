// SPDX-License-Identifier: MIT
/* Gathers both runs' measures, has them judged, and lists those that moved. */
#include "analyze/compare/compare.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "analyze/compare/comparison.h"
#include "analyze/own.h"
#include "model/units.h"
#include "util.h"

#define PATH_FRAMES 5
#define MAX_PATHS 3
#define MAX_SENTENCE 512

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

/* Functions go by how much they cost or saved, with CPU time first; the rest by their factor. */
static double rank_of(const struct measure *measure, bool is_function)
{
	double before = measure->value[BEFORE], after = measure->value[AFTER];
	double floors = (after - before) / measure->floor;

	if (!is_function)
		return fabs(log((fabs(after) + measure->floor) / (fabs(before) + measure->floor)));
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
			[COL_RANK] = cell_real(rank_of(measure, which == TABLE_FUNCTIONS)),
			[COL_FRAMES] = cell_stack(measure->stack),
		};

		if (!err && measure->moved)
			err = table_add(table, cells);
	}
	table_sort(table);
	return err;
}

int comparison_say(struct comparison *comparison, enum result_table which, const char *format, ...)
{
	char text[MAX_SENTENCE];

	text_format_args(text, sizeof(text), format);
	return table_add(table_at(comparison, which), (struct cell[]){ cell_text(text) });
}

static int add_path(struct comparison *comparison, const struct cell *function)
{
	const struct stack *stack = function[COL_FRAMES].stack;
	size_t end = stack->depth;
	char text[MAX_SENTENCE] = "";

	while (end && strcmp(stack->frames[end - 1]->name, function[COL_NAME].text) != 0)
		end--;
	for (size_t i = 0; i < PATH_FRAMES && i < end; i++)
		text_append(text, sizeof(text), "%s%s", i ? " < " : "",
			    stack->frames[end - 1 - i]->name);
	return end ? comparison_say(comparison, TABLE_PATHS, "%s", text) : 0;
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

static struct run *merge_without_asp(struct run *run)
{
	own_drop_rows(run);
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
		family_release(families[i]);
	for (int side = 0; side < NR_SIDES; side++)
		run_free(comparison.merged[side]);
	if (!err)
		return comparison.result;
	run_free(comparison.result);
	return NULL;
}
