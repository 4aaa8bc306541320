// SPDX-License-Identifier: MIT
/* The text format: a heading for each report, then each table by its view. */
#include "format/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "format/printable.h"
#include "format/stack_rows.h"
#include "util.h"

#define INDENT 4
#define NAME_WIDTH 44 /* modules line up after the names that fit it */
#define GAP 2

/* Breaks a sentence at spaces. What has a title, such as a command, stays whole for pasting. */
static void put_wrapped(struct sink *sink, const char *text, size_t indent)
{
	size_t width = sink->width > indent ? sink->width - indent : 0;
	char line[1024];

	while (width && width < sizeof(line) && strlen(text) > width) {
		const char *space = memrchr(text, ' ', width + 1);

		if (!space)
			break;
		snprintf(line, sizeof(line), "%.*s", (int)(space - text), text);
		printable_put(sink->file, line, "");
		fprintf(sink->file, "\n%*s", (int)indent, "");
		text = space + 1;
	}
	printable_put(sink->file, text, "");
}

void text_put_chain(struct sink *sink, const struct stack *chain, size_t indent)
{
	size_t hanging = indent + GAP;
	char line[1024];

	for (size_t i = 0; i < chain->depth; i++) {
		snprintf(line, sizeof(line), "%s%s", i ? "which was " : "", chain->frames[i]->name);
		if (i)
			fprintf(sink->file, "\n%*s", (int)indent, "");
		put_wrapped(sink, line, hanging);
	}
}

static bool put_cells(struct sink *sink, const struct table *table, const struct cell *row,
		      bool keys)
{
	FILE *file = sink->file;
	struct cell_text buffer;
	bool any = false;

	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];

		if (column->hidden || !column->title || cell_is_null(&row[col]) ||
		    column->whole == keys)
			continue;
		fprintf(file, "%s%s%s",
			!any   ? ""
			: keys ? ", "
			       : "\n",
			column->title, *column->title ? " " : "");
		/* A title of spaces only indents. */
		if (column->type == TYPE_STACK)
			text_put_chain(sink, row[col].stack, strlen(column->title) + 1);
		else if (column->title[strspn(column->title, " ")])
			printable_put(file, text_of_cell(column, &row[col], &buffer), "");
		else
			put_wrapped(sink, text_of_cell(column, &row[col], &buffer),
				    strlen(column->title) + !!*column->title);
		any = true;
	}
	return any;
}

static void text_put_lines(struct sink *sink, const struct table *table)
{
	for (size_t row = 0; row < text_rows_shown(table); row++) {
		if (row)
			fputc('\n', sink->file);
		if (put_cells(sink, table, table->rows[row], true))
			fputs(":\n", sink->file);
		put_cells(sink, table, table->rows[row], false);
		fputc('\n', sink->file);
	}
	text_put_rows_left(sink, table);
}

/* Recursion is folded into one line, and the module follows where there is room. */
static void put_stack(struct sink *sink, const struct stack *stack)
{
	size_t room = sink->width > 2 * (size_t)INDENT ? sink->width - INDENT : 0;

	for (size_t i = stack ? stack->depth : 0; i--;) {
		const struct frame *frame = stack->frames[i];
		const char *module = frame->file ? basename(frame->file) : frame_module_name(frame);
		char times[32] = "", line[16] = "";
		size_t repeats = 1, width, module_at;

		if (frame->line)
			snprintf(line, sizeof(line), ":%u", frame->line);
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
		if (*module && (frame->file || strncmp(frame->name, module, strlen(module)) != 0) &&
		    (!room || module_at + printable_width(module) + strlen(line) <= room)) {
			fprintf(sink->file, "%*s", (int)(module_at - width), "");
			printable_put(sink->file, module, "");
			fputs(line, sink->file);
		}
		fputc('\n', sink->file);
	}
}

static void text_put_stacks(struct sink *sink, const struct table *table)
{
	struct stack_columns columns = stack_columns_of(table);
	const struct column *weight = &table->columns[columns.weight];
	double total = table_total(table, columns.weight);

	for (size_t i = 0; i < text_rows_shown(table); i++) {
		const struct cell *row = table->rows[i];
		double value = cell_magnitude(weight, &row[columns.weight]);
		int other = columns.other_stack;

		fprintf(sink->file, "%s%s  ", i ? "\n" : "",
			quantity_of(total > 0 ? value / total : 0, UNIT_RATIO).text);
		if (columns.baseline >= 0)
			fprintf(sink->file, "%s -> ",
				quantity_of(table_number(table, i, "before"), weight->unit).text);
		fprintf(sink->file, "%s  ", quantity_of(value, weight->unit).text);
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

static void (*const views[])(struct sink *, const struct table *) = {
	[VIEW_GRID] = text_put_grid,
	[VIEW_BARS] = text_put_bars,
	[VIEW_HIST] = text_put_hists,
	[VIEW_STACKS] = text_put_stacks,
	[VIEW_EVENTS] = text_put_events,
	[VIEW_LINES] = text_put_lines,
	[VIEW_REQUESTS] = NULL, /* it draws on the report's other tables */
	[VIEW_NONE] = NULL,
};

static void put_heading(struct sink *sink, const struct report *report)
{
	const char *before = ", lost ";

	fprintf(sink->file, "\n== %s", report->command);
	if (sink->timestamps)
		fprintf(sink->file, " %s",
			quantity_clock(report->start_ns + report->duration_ns, 0).text);
	for (size_t i = 0; i < report->lost->nr; i++) {
		if (!report->lost->items[i].value)
			continue;
		fprintf(sink->file, "%s%" PRIu64 " to ", before, report->lost->items[i].value);
		printable_put(sink->file, report->lost->items[i].name, "");
		before = ", ";
	}
	fputs(" ==\n", sink->file);
}

/* As when asp-alloc --leaks finds nothing held: no stack is then the largest. */
static bool weighs_nothing(const struct table *table)
{
	struct stack_columns columns = stack_columns_of(table);

	return table->view == VIEW_STACKS && columns.baseline < 0 &&
	       table_total(table, columns.weight) <= 0;
}

static int text_write(struct sink *sink, const struct report *report)
{
	struct text_state *state = sink->state ?: calloc(1, sizeof(*state));
	bool empty = true;

	if (!state)
		return -ENOMEM;
	sink->state = state;
	if (sink->headings && !report->events_only)
		put_heading(sink, report);
	else if (sink->timestamps && !report->events_only)
		fprintf(sink->file, "\n%s\n",
			quantity_clock(report->start_ns + report->duration_ns, 0).text);
	for (size_t i = 0; i < report->nr_tables; i++) {
		const struct table *table = report->tables[i];

		if (!table->nr_rows || table->view == VIEW_NONE || weighs_nothing(table))
			continue;
		if (table != state->streaming) {
			*state = (struct text_state){};
			fputc('\n', sink->file);
			if (table->title) {
				printable_put(sink->file, table->title, "");
				fputc('\n', sink->file);
			}
		}
		if (table->view == VIEW_REQUESTS)
			text_put_requests(sink, report, table);
		else
			views[table->view](sink, table);
		empty = false;
	}
	if (empty && sink->headings && !report->events_only)
		fputs("\nNothing to show.\n", sink->file);
	return 0;
}

static int text_finish(struct sink *sink)
{
	free(sink->state);
	sink->state = NULL;
	return 0;
}

const struct format text_format = {
	.name = "text",
	.endings = ".txt",
	.write = text_write,
	.finish = text_finish,
};
