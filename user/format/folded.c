// SPDX-License-Identifier: MIT
/* "comm;root;...;leaf WEIGHT", as flamegraph.pl reads it. Times are in microseconds. */
#include <ctype.h>
#include <math.h>

#include "format/format.h"
#include "format/printable.h"
#include "format/stack_rows.h"
#include "util.h"

static void put_frame(FILE *file, const char *name)
{
	fputc(';', file);
	printable_put(file, name, ";");
}

/* flamegraph.pl takes "leaf 12 34" for two weights, as in a differential graph. */
static bool ends_like_weight(const char *name)
{
	const char *space = strrchr(name, ' ');

	return space && isdigit((unsigned char)space[1]) &&
	       !space[1 + strspn(space + 1, "0123456789.")];
}

/* Returns the last name on the line. */
static const char *put_stacks(FILE *file, const struct cell *row, struct stack_columns columns)
{
	const struct stack *stack = row[columns.stack].stack;
	const char *last = "";

	for (size_t i = 0; stack && i < stack->depth; i++) {
		last = stack->frames[i]->name;
		put_frame(file, last);
	}
	if (columns.other_stack < 0 || cell_is_null(&row[columns.other_stack]))
		return last;

	stack = row[columns.other_stack].stack;
	put_frame(file, "--");
	for (size_t i = stack->depth; i--;)
		put_frame(file, stack->frames[i]->name);
	last = stack_row_task_name(&row[columns.other_stack - 1]);
	put_frame(file, last);
	return last;
}

/* Rounding the running total keeps many tiny rows from adding up to nothing. */
struct total {
	double exact, written;
};

static double next_weight(struct total *total, const struct table *table, size_t row, int col)
{
	const struct column *column = &table->columns[col];
	double before = total->written;

	total->exact += cell_magnitude(column, &table->rows[row][col]) /
			(column->unit == UNIT_NS ? NSEC_PER_USEC : 1);
	total->written = fmax(round(total->exact), before);
	return total->written - before;
}

static void put_table(FILE *file, const struct table *table)
{
	struct stack_columns columns = stack_columns_of(table);
	struct total weights = {}, baselines = {};

	for (size_t i = 0; i < table->nr_rows; i++) {
		double weight = next_weight(&weights, table, i, columns.weight), baseline = 0;

		if (columns.baseline >= 0)
			baseline = next_weight(&baselines, table, i, columns.baseline);
		if (weight == 0 && baseline == 0)
			continue;
		stack_row_put_owner(file, table, table->rows[i], ";");
		if (ends_like_weight(put_stacks(file, table->rows[i], columns)))
			fputc('_', file);
		if (columns.baseline >= 0)
			fprintf(file, " %.0f", baseline);
		fprintf(file, " %.0f\n", weight);
	}
}

static int folded_write(struct sink *sink, const struct report *report)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		if (report->tables[i]->view == VIEW_STACKS)
			put_table(sink->file, report->tables[i]);
	}
	return 0;
}

const struct format folded_format = {
	.name = "folded",
	.endings = ".folded,.collapsed,.stacks",
	.needs_stacks = true,
	.write = folded_write,
};
