// SPDX-License-Identifier: MIT
/* Histograms folded to the power-of-two rows that bcc prints, with a line of percentiles. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "format/printable.h"
#include "format/text.h"
#include "util.h"

#define NR_ROWS 64
#define BAR_WIDTH 40
#define MAX_DRAWN_ROWS 8

struct row_unit {
	const char *name;
	uint64_t size;
};

static struct row_unit row_unit_of(const struct sink *sink, const struct column *column)
{
	if (column->unit != UNIT_NS)
		return (struct row_unit){ column->unit == UNIT_BYTES ? "bytes" : "value", 1 };
	if (sink->milliseconds)
		return (struct row_unit){ "msecs", NSEC_PER_MSEC };
	return (struct row_unit){ "usecs", NSEC_PER_USEC };
}

/* A slot that straddles two rows goes to the one that holds its middle. Returns the last row. */
static size_t fold(const struct hist *hist, uint64_t unit, uint64_t rows[NR_ROWS])
{
	size_t last = 0;

	for (size_t slot = 0; slot < HIST_SLOTS; slot++) {
		uint64_t high = MIN(hist_slot_high(hist, slot) - 1, hist->max);

		if (!hist_at(hist, slot))
			continue;
		last = hist_log2((hist_slot_low(slot) + high) / 2 / unit);
		rows[last] += hist_at(hist, slot);
	}
	return last;
}

static void put_lowercase(FILE *file, const char *title)
{
	for (; *title; title++)
		fputc(tolower((unsigned char)*title), file);
}

static void put_hist(struct sink *sink, const struct column *column, const struct hist *hist)
{
	static const char stars[BAR_WIDTH + 1] = "****************************************";
	struct row_unit unit = row_unit_of(sink, column);
	uint64_t rows[NR_ROWS] = {}, tallest = 1;
	size_t last = fold(hist, unit.size, rows);

	for (size_t row = 0; row <= last; row++)
		tallest = MAX(tallest, rows[row]);
	if (*column->title) {
		put_lowercase(sink->file, column->title);
		fputs(":\n", sink->file);
	}
	fprintf(sink->file, "     %-19s : count     distribution\n", unit.name);
	for (size_t row = 0; row <= last; row++)
		fprintf(sink->file, "%10llu -> %-10llu : %-8" PRIu64 " |%-*.*s|\n",
			row ? 1ULL << row : 0, (2ULL << row) - 1, rows[row], BAR_WIDTH,
			(int)(rows[row] * BAR_WIDTH / tallest), stars);
	fprintf(sink->file, "count %" PRIu64, hist->count);
	for (unsigned int stat = STAT_MEAN; stat <= STAT_MAX; stat <<= 1)
		fprintf(sink->file, "  %s %s", text_stat_name(stat),
			text_of_stat(hist, stat, column->unit).text);
	fputc('\n', sink->file);
}

/* The row's other values as "name = value", wrapped at 80 columns. */
static void put_heading(struct sink *sink, const struct table *table, const struct cell *row)
{
	size_t used = 0;

	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];
		struct cell_text buffer;
		const char *text;
		size_t width;

		/* Below a grid, which has the figures, it only has to say which row is meant. */
		if (table->view == VIEW_GRID &&
		    (column->merge != MERGE_KEY || cell_is_null(&row[col])))
			continue;
		if (column->hidden || !column->title || column->type == TYPE_HIST ||
		    (cell_is_null(&row[col]) && column->merge == MERGE_LAST))
			continue;
		text = text_of_cell(column, &row[col], &buffer);
		width = strlen(column->title) + strlen(" = ") + printable_width(text);
		if (used && used + 2 + width > (sink->width ?: 80)) {
			fputc('\n', sink->file);
			used = 0;
		}
		used += fprintf(sink->file, "%s", used ? "  " : "") + width;
		put_lowercase(sink->file, column->title);
		fputs(" = ", sink->file);
		printable_put(sink->file, text, "");
	}
	if (used)
		fputc('\n', sink->file);
}

void text_put_hists(struct sink *sink, const struct table *table)
{
	for (size_t i = 0; i < text_rows_shown(table); i++) {
		const struct cell *row = table->rows[i];

		if (i)
			fputc('\n', sink->file);
		put_heading(sink, table, row);
		for (size_t col = 0; col < table->nr_columns; col++) {
			const struct column *column = &table->columns[col];

			if (column->type != TYPE_HIST || !column->title || cell_is_null(&row[col]))
				continue;
			put_hist(sink, column, row[col].hist);
		}
	}
	text_put_rows_left(sink, table);
}

static bool is_drawn(const struct column *column, const struct cell *cell)
{
	return column->drawn && column->title && !cell_is_null(cell) && cell->hist->count;
}

void text_put_drawn_hists(struct sink *sink, const struct table *table)
{
	size_t drawn = 0;

	for (size_t i = 0; i < table->nr_rows; i++) {
		const struct cell *row = table->rows[i];
		bool first = true;

		for (size_t col = 0; col < table->nr_columns; col++) {
			if (!is_drawn(&table->columns[col], &row[col]))
				continue;
			drawn += first;
			if (first && drawn <= MAX_DRAWN_ROWS) {
				fputc('\n', sink->file);
				put_heading(sink, table, row);
			}
			if (drawn <= MAX_DRAWN_ROWS)
				put_hist(sink, &table->columns[col], row[col].hist);
			first = false;
		}
	}
	if (drawn > MAX_DRAWN_ROWS)
		fprintf(sink->file,
			"... and the histograms of %zu more; --format json has them all\n",
			drawn - MAX_DRAWN_ROWS);
}
