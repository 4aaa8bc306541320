// SPDX-License-Identifier: MIT
/* Rows become samples: their stacks as the folded format has them, and their owners as labels. */
#include "format/pprof/samples.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "format/stack_rows.h"
#include "util.h"

#define CACHE_BITS 12
#define MAX_MARKS 3        /* that a sample gets beyond its stacks */
#define WAIT_ENDING "_[w]" /* of the mark that ends a wait's stack, among those that ran */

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
