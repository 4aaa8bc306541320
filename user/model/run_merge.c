// SPDX-License-Identifier: MIT
/*
 * Merges intervals. A table merges rows that are side by side in time; across time, two kinds of
 * column need more. A rate that sums is a share of the time, and a share is one of a whole. Each
 * is multiplied by its interval's divisor going in, and divided by the divisors' sum at the end.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "model/run.h"
#include "util.h"

#define INTERVALS_PER_MERGE 16
#define MAX_STEPS 64
#define MAX_STACKS 16384 /* in one table */

static bool is_summed_rate(const struct column *column)
{
	return column->merge == MERGE_SUM &&
	       (column->unit == UNIT_PER_SECOND || column->unit == UNIT_BYTES_PER_SECOND);
}

static bool has_divisor(const struct column *column)
{
	return !column->hidden && column->type == TYPE_REAL && !column->share_within &&
	       (column->share_of || is_summed_rate(column));
}

/* A collector that measures for only part of the time says for how long. */
static double measured_ns(const struct report *report)
{
	const struct table *followed = report_table(report, "followed");

	return followed && followed->nr_rows ? table_number(followed, 0, "time_ns")
					     : (double)report->duration_ns;
}

static double divisor_of(const struct report *report, const struct table *table, size_t col)
{
	int whole;

	if (!table->columns[col].share_of)
		return measured_ns(report);
	whole = table_column(table, table->columns[col].share_of);
	return whole < 0 ? 0 : table_total(table, whole);
}

static bool same_shape(const struct table *a, const struct table *b)
{
	if (a->nr_columns != b->nr_columns || strcmp(a->name, b->name) != 0)
		return false;
	for (size_t col = 0; col < a->nr_columns; col++) {
		const struct column *x = &a->columns[col], *y = &b->columns[col];

		if (x->type != y->type || x->hidden != y->hidden || strcmp(x->name, y->name) != 0)
			return false;
	}
	return true;
}

static const struct table *find_like(const struct report *report, const struct table *table)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		if (same_shape(report->tables[i], table))
			return report->tables[i];
	}
	return NULL;
}

/* The reports of one collector within the range. */
struct selection {
	const struct report **reports;
	size_t nr;
	bool is_partial; /* the result will be merged again, with intervals that bring no weights */
};

/* What is known of a column across the range. */
struct tally {
	double divisor;
	double latest; /* the part of that from the interval being added */
	bool by_time;  /* a mean whose values bring no weights counts each by its duration */
};

static bool has_weights(const struct table *table, size_t col, const struct selection *selection)
{
	for (size_t i = 0; i < selection->nr; i++) {
		const struct table *from = find_like(selection->reports[i], table);

		for (size_t row = 0; from && row < from->nr_rows; row++) {
			if (from->rows[row][col].count > 1)
				return true;
		}
	}
	return false;
}

static int add_rows(struct table *table, const struct report *report, struct tally *tallies)
{
	double milliseconds = (double)report->duration_ns / NSEC_PER_MSEC;
	const struct table *from = find_like(report, table);
	struct cell cells[table->nr_columns];
	int err = 0;

	if (!from)
		return 0;
	for (size_t col = 0; col < table->nr_columns; col++) {
		tallies[col].latest =
			has_divisor(&table->columns[col]) ? divisor_of(report, from, col) : 0;
		tallies[col].divisor += tallies[col].latest;
	}
	for (size_t row = 0; !err && row < from->nr_rows; row++) {
		memcpy(cells, from->rows[row], sizeof(cells));
		for (size_t col = 0; col < table->nr_columns; col++) {
			if (has_divisor(&table->columns[col]))
				cells[col].real *= tallies[col].latest;
			else if (tallies[col].by_time && !cell_is_null(&cells[col]))
				cells[col] = cell_weighted(cells[col].real, milliseconds);
		}
		err = table_add(table, cells);
	}
	return err;
}

/* A share of a group's total is worked out anew. */
static int share_out(struct table *table, size_t col)
{
	const struct column *column = &table->columns[col];
	struct counts totals = {};
	int err = 0;

	for (size_t row = 0; !err && row < table->nr_rows; row++)
		err = counts_add(
			&totals, table_text(table, row, column->share_within) ?: "",
			(uint64_t)clamp(table_number(table, row, column->share_of), 0, 0x1p62));
	for (size_t row = 0; !err && row < table->nr_rows; row++) {
		const char *group = table_text(table, row, column->share_within) ?: "";

		table->rows[row][col] = cell_real(table_number(table, row, column->share_of) /
						  (double)counts_find(&totals, group)->value);
	}
	counts_clear(&totals);
	return err;
}

static int merge_table(struct table *table, const struct selection *selection)
{
	struct tally *tallies = calloc(table->nr_columns, sizeof(*tallies));
	int err = 0;

	if (!tallies)
		return -ENOMEM;
	for (size_t col = 0; col < table->nr_columns; col++) {
		struct column *column = &table->columns[col];

		column->merge = column_merge_over_time(column);
		if (has_divisor(column))
			column->merge = MERGE_SUM;
		else if (column->type == TYPE_REAL && column->merge == MERGE_MEAN)
			tallies[col].by_time =
				!selection->is_partial && !has_weights(table, col, selection);
	}
	for (size_t i = 0; !err && i < selection->nr; i++)
		err = add_rows(table, selection->reports[i], tallies);
	for (size_t row = 0; row < table->nr_rows; row++) {
		for (size_t col = 0; col < table->nr_columns; col++) {
			struct cell *cell = &table->rows[row][col];

			if (has_divisor(&table->columns[col]) && !cell_is_null(cell))
				*cell = cell_real(cell->real / tallies[col].divisor);
		}
	}
	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];

		if (column->type == TYPE_REAL && column->share_of && column->share_within)
			err = share_out(table, col);
	}
	free(tallies);
	if (table->view != VIEW_EVENTS)
		table_sort(table);
	return err;
}

static int merge_tables(struct run *merged, struct report *sum, const struct report *from,
			const struct selection *selection)
{
	int err = 0;

	for (size_t i = 0; !err && i < from->nr_tables; i++) {
		struct table_def def = table_def_of(from->tables[i]);
		struct table *table;

		if (report_table(sum, def.name))
			continue;
		table = run_append_table(merged, sum, &def);
		err = table ? merge_table(table, selection) : -ENOMEM;
	}
	return err;
}

static int merge_reports(struct run *merged, const struct selection *selection)
{
	struct report header = {
		.command = selection->reports[0]->command,
		.start_ns = selection->reports[0]->start_ns,
	};
	struct report *sum;
	int err = 0;

	for (size_t i = 0; i < selection->nr; i++) {
		if (!selection->reports[i]->events_only)
			header.duration_ns += selection->reports[i]->duration_ns;
	}
	sum = run_append(merged, &header);
	if (!sum)
		return -ENOMEM;
	for (size_t i = 0; !err && i < selection->nr; i++)
		err = report_add_losses(sum, selection->reports[i])
			      ?: merge_tables(merged, sum, selection->reports[i], selection);
	return err;
}

/* The reports, from @first on, that are of its collector and within the range. */
static void select_from(struct selection *selection, const struct run *run, size_t first,
			uint64_t from_ns, uint64_t to_ns)
{
	selection->reports[0] = &run->reports[first];
	selection->nr = 1;
	for (size_t i = first + 1; i < run->nr_reports; i++) {
		if (run->reports[i].command == run->reports[first].command &&
		    report_is_within(&run->reports[i], from_ns, to_ns))
			selection->reports[selection->nr++] = &run->reports[i];
	}
}

struct run *run_merge(const struct run *run, uint64_t from_ns, uint64_t to_ns)
{
	struct selection selection = { .reports = calloc(run->nr_reports + 1, sizeof(void *)) };
	struct report about = run_about(run);
	struct run *merged = run_new();
	int err = merged && selection.reports ? run_add(merged, &about) : -ENOMEM;

	for (size_t first = 0; !err && first < run->nr_reports; first++) {
		if (!report_is_within(&run->reports[first], from_ns, to_ns) ||
		    run_next(merged, run->reports[first].command, NULL))
			continue;
		select_from(&selection, run, first, from_ns, to_ns);
		err = merge_reports(merged, &selection);
	}
	free(selection.reports);
	if (err) {
		run_free(merged);
		return NULL;
	}
	merged->inferred_own_names = run->inferred_own_names;
	return merged;
}

/* Where the step that holds @report ends. */
static uint64_t end_of_step(const struct run *run, const struct report *report, uint64_t step_ns)
{
	uint64_t middle = report->start_ns + report->duration_ns / 2;

	return step_ns ? middle - (middle - run->start_ns) % step_ns + step_ns : middle + 1;
}

int run_merge_in_place(struct run *run, const char *stepped, uint64_t step_ns)
{
	struct selection selection = { .reports = calloc(run->nr_reports + 1, sizeof(void *)),
				       .is_partial = true };
	struct run merged = { .pool = run->pool }, *unwanted;
	int err = selection.reports ? 0 : -ENOMEM;
	uint64_t stepped_ns = 0;

	for (size_t first = 0; !err && first < run->nr_reports; first++) {
		const struct report *report = &run->reports[first];
		bool in_steps = !strcmp(report->command, stepped);

		if (in_steps ? report_is_within(report, 0, stepped_ns)
			     : !!run_next(&merged, report->command, NULL))
			continue;
		if (in_steps)
			stepped_ns = end_of_step(run, report, step_ns);
		select_from(&selection, run, first, 0, in_steps ? stepped_ns : UINT64_MAX);
		err = merge_reports(&merged, &selection);
	}
	free(selection.reports);
	unwanted = err ? &merged : run;
	run_truncate(unwanted, 0);
	free(unwanted->reports);
	if (err)
		return err;
	run->reports = merged.reports;
	run->nr_reports = merged.nr_reports;
	run->capacity = merged.capacity;
	run->end_ns = merged.end_ns;
	return 0;
}

struct light_rows {
	size_t end;
	int column;
	const struct stack *other;
};

static bool is_light(const struct table *table, size_t row, void *ctx)
{
	const struct light_rows *light = ctx;

	return row >= MAX_STACKS && row < light->end &&
	       table->rows[row][light->column].stack != light->other;
}

/* Each process keeps its total. @table is in order of weight. */
static int pool_light_stacks(struct table *table, struct stack_pool *pool)
{
	struct light_rows light = { table->nr_rows, .column = table_column(table, "frames") };
	const struct frame *mark;
	int err = 0;

	if (table->view != VIEW_STACKS || light.column < 0 || table->nr_rows <= MAX_STACKS)
		return 0;
	mark = stack_pool_mark(pool, "[other]");
	light.other = mark ? stack_pool_stack(pool, &mark, 1) : NULL;
	if (!light.other)
		return -ENOMEM;
	for (size_t row = 0; !err && row < light.end; row++) {
		struct cell cells[table->nr_columns];

		if (!is_light(table, row, &light))
			continue;
		memcpy(cells, table->rows[row], sizeof(cells));
		cells[light.column] = cell_stack(light.other);
		err = table_add(table, cells);
	}
	table_remove_if(table, is_light, &light);
	return err;
}

static int digest_merge(struct digest *digest, struct run *run)
{
	uint64_t length_ns = run->end_ns - run->start_ns;
	int err;

	if (!digest->step_ns && digest->nr_intervals > MAX_STEPS)
		digest->step_ns = length_ns / digest->nr_intervals + 1;
	while (digest->step_ns && length_ns > MAX_STEPS * digest->step_ns)
		digest->step_ns *= 2;
	digest->nr_merged = digest->nr_intervals;
	err = run_merge_in_place(run, digest->trend, digest->step_ns);
	for (size_t i = 0; i < run->nr_reports; i++) {
		for (size_t t = 0; !err && t < run->reports[i].nr_tables; t++) {
			struct table *table = run->reports[i].tables[t];

			if (list_has(digest->unwanted, table->name))
				table_clear(table);
			err = pool_light_stacks(table, run->pool);
		}
	}
	return err;
}

int digest_interval(struct digest *digest, struct run *run)
{
	bool is_due = ++digest->nr_intervals - digest->nr_merged >= INTERVALS_PER_MERGE;
	int err = is_due && !digest->on_hold ? digest_merge(digest, run) : 0;

	run_keep_stacks(run);
	return err;
}

int digest_finish(struct digest *digest, struct run *run)
{
	return digest->step_ns ? digest_merge(digest, run) : 0;
}
