// SPDX-License-Identifier: MIT
/* "comm;root;...;leaf WEIGHT", as flamegraph.pl reads it. Times are in microseconds. */
#include <ctype.h>
#include <float.h>
#include <math.h>

#include "format/format.h"
#include "format/printable.h"
#include "format/stack_rows.h"
#include "util.h"

#define SIGNIFICANT_DIGITS 12 /* few enough that 0.1 + 0.2 is 0.3 */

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
	bool fractional; /* no weight is rounded */
};

static double next_weight(struct total *total, const struct table *table, size_t row, int col)
{
	const struct column *column = &table->columns[col];
	double before = total->written;

	if (total->fractional)
		return fmax(cell_magnitude(column, &table->rows[row][col]), 0);
	total->exact += cell_magnitude(column, &table->rows[row][col]) /
			(column->unit == UNIT_NS ? NSEC_PER_USEC : 1);
	total->written = fmax(round(total->exact), before);
	return total->written - before;
}

/* flamegraph.pl reads a fraction, but no exponent. */
static void put_weight(FILE *file, double weight)
{
	char text[DBL_MAX_10_EXP + SIGNIFICANT_DIGITS - DBL_MIN_10_EXP];
	int decimals = 0, length;

	if (weight != floor(weight))
		decimals = (int)clamp(SIGNIFICANT_DIGITS - ceil(log10(weight)), 1, -DBL_MIN_10_EXP);
	length = snprintf(text, sizeof(text), "%.*f", decimals, weight);
	while (decimals && text[length - 1] == '0')
		length--;
	fprintf(file, " %.*s", length - (text[length - 1] == '.'), text);
}

static void put_table(FILE *file, const struct table *table, bool fractional)
{
	struct stack_columns columns = stack_columns_of(table);
	struct total weights = { .fractional = fractional }, baselines = weights;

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
			put_weight(file, baseline);
		put_weight(file, weight);
		fputc('\n', file);
	}
}

static int folded_write(struct sink *sink, const struct report *report)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		const struct table *table = report->tables[i];

		if (table->view == VIEW_STACKS)
			put_table(sink->file, table, stack_weights_are_fractional(report, table));
	}
	return 0;
}

const struct format folded_format = {
	.name = "folded",
	.endings = ".folded,.collapsed,.stacks",
	.needs_stacks = true,
	.write = folded_write,
};
