// SPDX-License-Identifier: MIT
/* The heaviest stacks, leaf first as a debugger prints them. */
#include <string.h>
#include <sys/param.h>

#include "format/printable.h"
#include "format/stack_rows.h"
#include "format/text.h"

#define INDENT 4
#define NAME_WIDTH 44 /* modules line up after the names that fit it */
#define GAP 2

/* Recursion is folded into one line, and the module follows where there is room. */
static void put_stack(struct sink *sink, const struct stack *stack)
{
	size_t room = sink->width > 2 * (size_t)INDENT ? sink->width - INDENT : 0;

	for (size_t i = stack ? stack->depth : 0; i--;) {
		const struct frame *frame = stack->frames[i];
		const char *module = basename(frame->module);
		char times[32] = "";
		size_t repeats = 1, width, module_at;

		for (; i && stack->frames[i - 1] == frame; i--)
			repeats++;
		if (repeats > 1)
			snprintf(times, sizeof(times), " (x%zu)", repeats);
		fprintf(sink->file, "%*s", INDENT, "");
		printable_put_cut(sink->file, frame->name,
				  room > strlen(times) ? room - strlen(times) : 0);
		fputs(times, sink->file);
		width = printable_width(frame->name) + strlen(times);
		module_at = MAX(width, NAME_WIDTH) + GAP;
		if (*module && strncmp(frame->name, module, strlen(module)) != 0 &&
		    (!room || module_at + printable_width(module) <= room)) {
			fprintf(sink->file, "%*s", (int)(module_at - width), "");
			printable_put(sink->file, module, "");
		}
		fputc('\n', sink->file);
	}
}

void text_put_stacks(struct sink *sink, const struct table *table)
{
	struct stack_columns columns = stack_columns_of(table);
	const struct column *weight = &table->columns[columns.weight];
	double total = table_total(table, columns.weight);

	for (size_t i = 0; i < text_rows_shown(table); i++) {
		const struct cell *row = table->rows[i];
		double value = cell_magnitude(weight, &row[columns.weight]);
		int other = columns.other_stack;

		fprintf(sink->file, "%s%s  %s  ", i ? "\n" : "",
			quantity_of(total > 0 ? value / total : 0, UNIT_RATIO).text,
			quantity_of(value, weight->unit).text);
		stack_row_put_owner(sink->file, table, row, " ");
		fputc('\n', sink->file);
		put_stack(sink, row[columns.stack].stack);
		if (other < 0 || cell_is_null(&row[other]))
			continue;
		fprintf(sink->file, "  %s ", table->columns[other].title);
		printable_put(sink->file, stack_row_task_name(&row[other - 1]), "");
		fputc('\n', sink->file);
		put_stack(sink, row[other].stack);
	}
	text_put_rows_left(sink, table);
}
