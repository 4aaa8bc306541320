// SPDX-License-Identifier: MIT
#include "format/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "format/printable.h"
#include "util.h"

static void (*const views[])(struct sink *, const struct table *) = {
	[VIEW_GRID] = text_put_grid,
	[VIEW_BARS] = text_put_bars,
	[VIEW_HIST] = text_put_hists,
	[VIEW_STACKS] = text_put_stacks,
	[VIEW_EVENTS] = text_put_events,
	[VIEW_LINES] = text_put_lines,
	[VIEW_NONE] = NULL,
};

const char *text_stat_name(enum hist_stat stat)
{
	static const char *const names[] = { "count", "total", "mean", "p50", "p95", "p99", "max" };

	return names[ffs(stat) - 1];
}

struct quantity text_of_stat(const struct hist *hist, enum hist_stat stat, enum unit unit)
{
	if (hist && stat == STAT_COUNT)
		return quantity_of((double)hist->count, UNIT_COUNT);
	if (!hist || !hist->count)
		return (struct quantity){ "-" };
	switch (stat) {
	case STAT_SUM:
		return quantity_of((double)hist->sum, unit);
	case STAT_MEAN:
		return quantity_of((double)hist->sum / (double)hist->count, unit);
	case STAT_P50:
		return quantity_of((double)hist_percentile(hist, 50), unit);
	case STAT_P95:
		return quantity_of((double)hist_percentile(hist, 95), unit);
	case STAT_P99:
		return quantity_of((double)hist_percentile(hist, 99), unit);
	default:
		return quantity_of((double)hist->max, unit);
	}
}

static const char *text_of_counts(const struct counts *counts, struct cell_text *buffer)
{
	buffer->text[0] = '\0';
	for (size_t i = 0; i < counts->nr; i++)
		text_append(buffer->text, sizeof(buffer->text), "%s%s:%" PRIu64, i ? " " : "",
			    counts->items[i].name, counts->items[i].value);
	return buffer->text;
}

const char *text_of_cell(const struct column *column, const struct cell *cell,
			 struct cell_text *buffer)
{
	struct quantity value;

	if (cell_is_null(cell))
		return "-";
	switch (column->type) {
	case TYPE_TEXT:
		return cell->text;
	case TYPE_BOOL:
		return cell->integer ? "yes" : "no";
	case TYPE_COUNTS:
		return text_of_counts(cell->counts, buffer);
	case TYPE_STACK:
		return cell->stack->depth ? cell->stack->frames[cell->stack->depth - 1]->name : "-";
	case TYPE_TIME:
		value = quantity_clock(cell->integer, 3);
		break;
	default:
		value = quantity_of(cell_magnitude(column, cell), column->unit);
	}
	snprintf(buffer->text, sizeof(buffer->text), "%s", value.text);
	return buffer->text;
}

size_t text_rows_shown(const struct table *table)
{
	return table->max_rows ? MIN(table->max_rows, table->nr_rows) : table->nr_rows;
}

void text_put_rows_left(struct sink *sink, const struct table *table)
{
	size_t left = table->nr_rows - text_rows_shown(table);

	if (left)
		fprintf(sink->file, "... and %zu more; --format %s has them all\n", left,
			table->view == VIEW_STACKS ? "folded" : "json");
}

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

		if (!table->nr_rows || !views[table->view])
			continue;
		if (table != state->streaming) {
			*state = (struct text_state){};
			fputc('\n', sink->file);
			if (table->title) {
				printable_put(sink->file, table->title, "");
				fputc('\n', sink->file);
			}
		}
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
