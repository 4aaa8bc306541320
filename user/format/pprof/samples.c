// SPDX-License-Identifier: MIT
/* Rows become samples: their stacks as the folded format has them, and their owners as labels. */
#include "format/pprof/samples.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "format/stack_rows.h"
#include "util.h"

#define NANOSECONDS "nanoseconds"
#define COUNT "count"
#define AMPLE_TOTAL 1e9 /* in a total this large, rounding moves no share that pprof shows */
#define MAX_DIGITS 300
#define CACHE_BITS 12
#define MAX_MARKS 3        /* that a sample gets beyond its stacks */
#define WAIT_ENDING "_[w]" /* of the mark that ends a wait's stack, among those that ran */

static struct metric *add(struct metrics *metrics, const char *type, const char *unit, int column)
{
	struct metric *metric = &metrics->values[metrics->nr++];

	*metric = (struct metric){ .column = column, .scale = 1 };
	snprintf(metric->unit, sizeof(metric->unit), "%s", unit);
	/* Stopping at a byte that is not ASCII leaves no character cut in two. */
	for (size_t i = 0; isascii(type[i]) && type[i] && i + 1 < sizeof(metric->type); i++)
		metric->type[i] = (char)tolower(type[i]);
	return metric;
}

static const char *unit_of(const struct column *column)
{
	if (column->unit == UNIT_NS)
		return NANOSECONDS;
	return column->unit == UNIT_BYTES ? "bytes" : COUNT;
}

/* With any modifiers, as in "cpu-clock:u". */
static bool is_clock(const char *event)
{
	return !strncmp(event, "cpu-clock", 9) || !strncmp(event, "task-clock", 10);
}

/* Stacks weighed in time, in the events themselves, or in samples that each stand for a period. */
static void add_sampled(struct metrics *metrics, const struct table *table, int weight,
			const char *event)
{
	int samples = table_column(table, "samples");
	struct metric *events;

	if (table->columns[weight].unit == UNIT_NS) {
		metrics->wall = true;
		add(metrics, "wall", NANOSECONDS, weight);
		return;
	}
	if (samples >= 0)
		add(metrics, "samples", COUNT, samples);
	if (samples == weight && !metrics->period)
		return;
	events = is_clock(event) ? add(metrics, "cpu", NANOSECONDS, weight)
				 : add(metrics, event, COUNT, weight);
	if (samples == weight)
		events->scale = (double)metrics->period;
}

/* A profile's own type, less the unit that its column ends in; pprof's usual one if it had none. */
static void add_imported(struct metrics *metrics, const struct column *weight, int column)
{
	const char *type = strcmp(weight->name, "weight") != 0 ? weight->name : "samples";
	char *ending = strrchr(add(metrics, type, unit_of(weight), column)->type, '_');

	if (ending && weight->unit != UNIT_COUNT)
		*ending = '\0';
}

/* The four types of a heap profile, in Go's order. */
static void add_heap(struct metrics *metrics, const struct table *table)
{
	add(metrics, "alloc_objects", COUNT, table_column(table, "calls"));
	add(metrics, "alloc_space", "bytes", table_column(table, "allocated_bytes"));
	add(metrics, "inuse_objects", COUNT, table_column(table, "held_blocks"));
	add(metrics, "inuse_space", "bytes", table_column(table, "held_bytes"));
	metrics->after_default = metrics->values[1].column == table_sort_column(table) ? 2 : 0;
}

static bool is_of_heap(const struct table *table)
{
	return table_column(table, "calls") >= 0 && table_column(table, "allocated_bytes") >= 0 &&
	       table_column(table, "held_blocks") >= 0 && table_column(table, "held_bytes") >= 0;
}

static bool rounding_matters(const struct table *table, const struct metrics *metrics, double scale)
{
	for (const struct metric *metric = metrics->values; metric < metrics->values + metrics->nr;
	     metric++) {
		if (table_total(table, metric->column) * scale >= AMPLE_TOTAL)
			continue;
		for (size_t row = 0; row < table->nr_rows; row++) {
			double value = scale * cell_magnitude(&table->columns[metric->column],
							      &table->rows[row][metric->column]);

			if (fabs(value - round(value)) > value / AMPLE_TOTAL)
				return true;
		}
	}
	return false;
}

/* Values are integers. pprof puts a unit that it does not know after each: 0.3 shows as 300e-3. */
static void scale_fractions(struct metrics *metrics, const struct table *table)
{
	int digits = 0;

	while (digits < MAX_DIGITS && rounding_matters(table, metrics, pow(10, digits)))
		digits += 3;
	for (size_t i = 0; digits && i < metrics->nr; i++) {
		metrics->values[i].scale = pow(10, digits);
		snprintf(metrics->values[i].unit, sizeof(metrics->values[i].unit), "e-%d", digits);
	}
}

struct metrics metrics_of(const struct report *report, const struct table *table)
{
	const struct table *sampling = report_table(report, "sampling");
	const char *event = sampling && sampling->nr_rows ? table_text(sampling, 0, "event") : NULL;
	struct stack_columns columns = stack_columns_of(table);
	const struct column *weight = &table->columns[columns.weight];
	struct metrics metrics = {};

	if (columns.baseline >= 0) {
		add(&metrics, table->columns[columns.baseline].name, unit_of(weight),
		    columns.baseline);
		add(&metrics, weight->name, unit_of(weight), columns.weight);
	} else if (is_of_heap(table)) {
		add_heap(&metrics, table);
	} else if (event) {
		const struct cell *period = table_cell(sampling, 0, "period", TYPE_INT);

		metrics.period = period ? period->integer : 0;
		add_sampled(&metrics, table, columns.weight, event);
	} else if (!report->duration_ns) {
		add_imported(&metrics, weight, columns.weight);
	} else if (weight->unit == UNIT_NS) {
		/* "time" would not say which. */
		add(&metrics, report->command, NANOSECONDS, columns.weight);
	} else {
		add(&metrics, weight->title ?: weight->name, unit_of(weight), columns.weight);
	}
	if (stack_weights_are_fractional(report, table))
		scale_fractions(&metrics, table);
	return metrics;
}

bool metrics_agree(const struct metrics *a, const struct metrics *b)
{
	for (size_t i = 0; a->nr == b->nr && i < a->nr; i++) {
		if (strcmp(a->values[i].type, b->values[i].type) != 0 ||
		    strcmp(a->values[i].unit, b->values[i].unit) != 0)
			return false;
	}
	return a->nr == b->nr;
}

struct converter {
	struct builder *builder;
	const struct table *table;
	const struct metrics *metrics;
	struct stack_columns columns;
	bool rooted; /* the comm is a folded line's first name, which may well be a function */
	struct sample sample;
	/* Saves hashing three strings for every frame of every stack. */
	struct known {
		const struct frame *frame;
		uint64_t location;
	} cache[1 << CACHE_BITS];
};

static size_t depth_in(const struct cell *row, int col)
{
	return col < 0 || cell_is_null(&row[col]) ? 0 : row[col].stack->depth;
}

static void push_frame(struct converter *converter, const struct frame *frame)
{
	struct known *known = &converter->cache[hash_bits((uintptr_t)frame, CACHE_BITS)];

	if (known->frame != frame)
		*known = (struct known){ frame, builder_location(converter->builder, frame) };
	converter->sample.locations[converter->sample.depth++] = known->location;
}

static void push_mark(struct converter *converter, const char *name)
{
	const struct frame mark = { name, "", "", .kind = FRAME_MARK };

	converter->sample.locations[converter->sample.depth++] =
		builder_location(converter->builder, &mark);
}

static void set_locations(struct converter *converter, const struct cell *row)
{
	int own = converter->columns.stack, other = converter->columns.other_stack;
	int comm = converter->rooted ? table_column(converter->table, "comm") : -1;

	if (other >= 0 && !cell_is_null(&row[other])) {
		push_mark(converter, stack_row_task_name(&row[other - 1]));
		for (size_t i = 0; i < depth_in(row, other); i++)
			push_frame(converter, row[other].stack->frames[i]);
		push_mark(converter, "--");
	}
	for (size_t i = depth_in(row, own); i--;)
		push_frame(converter, row[own].stack->frames[i]);
	if (comm >= 0)
		push_mark(converter, stack_row_task_name(&row[comm]));
	/* pprof's views leave out a sample that is nowhere. */
	if (!converter->sample.depth)
		push_mark(converter, "[no stack]");
}

static bool is_wait(const struct cell *row, int col)
{
	size_t depth = depth_in(row, col);
	const struct frame *leaf = depth ? row[col].stack->frames[depth - 1] : NULL;

	return leaf && leaf->kind == FRAME_MARK && strstr(leaf->name, WAIT_ENDING);
}

static void set_labels(struct converter *converter, const struct cell *row)
{
	struct builder *builder = converter->builder;
	struct sample *sample = &converter->sample;
	int end = MAX(converter->columns.stack, converter->columns.other_stack);

	for (int col = 0; col < end; col++) {
		const struct column *column = &converter->table->columns[col];

		if (column->hidden || cell_is_null(&row[col]))
			continue;
		if (column->type == TYPE_TEXT)
			sample->labels[sample->nr_labels++] = builder_text_label(
				builder, column->name, stack_row_task_name(&row[col]));
		else if (column->type == TYPE_INT)
			sample->labels[sample->nr_labels++] =
				builder_number_label(builder, column->name, row[col].integer);
	}
	if (converter->metrics->wall)
		sample->labels[sample->nr_labels++] = builder_text_label(
			builder, "state",
			is_wait(row, converter->columns.stack) ? "off-cpu" : "on-cpu");
}

static void add_row(struct converter *converter, const struct cell *row)
{
	struct sample *sample = &converter->sample;

	sample->depth = sample->nr_labels = 0;
	for (size_t i = 0; i < converter->metrics->nr; i++) {
		const struct metric *metric = &converter->metrics->values[i];
		const struct column *column = &converter->table->columns[metric->column];

		sample->values[i] = metric->scale * cell_magnitude(column, &row[metric->column]);
	}
	set_locations(converter, row);
	set_labels(converter, row);
	builder_add(converter->builder, sample);
}

static size_t greatest_depth(const struct table *table, struct stack_columns columns)
{
	size_t depth = 0;

	for (size_t row = 0; row < table->nr_rows; row++)
		depth = MAX(depth, depth_in(table->rows[row], columns.stack) +
					   depth_in(table->rows[row], columns.other_stack));
	return depth;
}

int pprof_add_samples(struct builder *builder, const struct report *report,
		      const struct table *table, const struct metrics *metrics)
{
	struct stack_columns columns = stack_columns_of(table);
	struct converter *converter = calloc(1, sizeof(*converter));
	struct sample sample = {
		.labels = calloc(table->nr_columns, sizeof(*sample.labels)),
		.locations = calloc(greatest_depth(table, columns) + MAX_MARKS, sizeof(uint64_t)),
	};
	int err = converter && sample.labels && sample.locations ? 0 : -ENOMEM;

	if (!err)
		*converter = (struct converter){
			builder,          table, metrics, columns, .rooted = !report->duration_ns,
			.sample = sample,
		};
	for (size_t row = 0; !err && row < table->nr_rows; row++)
		add_row(converter, table->rows[row]);
	free(sample.labels);
	free(sample.locations);
	free(converter);
	return err;
}
