// SPDX-License-Identifier: MIT
/* What all views of the text format share: cells as people read them, and limits on rows. */
#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "format/text.h"
#include "util.h"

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
