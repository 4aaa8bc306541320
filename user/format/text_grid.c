// SPDX-License-Identifier: MIT
/* Rows under headings, in columns as wide as their contents: alone, beside bars, or streamed. */
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "format/printable.h"
#include "format/text.h"

#define GAP 2
#define MIN_TEXT_WIDTH 10
#define TIGHT_GAP 1
#define BAR_FRAME 3
#define MIN_BAR_WIDTH 16
#define MAX_BAR_WIDTH 50

/* One printed column: a table's column, or one figure of its histogram. */
struct field {
	const struct column *column;
	size_t index;
	size_t place; /* among the fields, before any was left out */
	enum hist_stat stat;
	size_t width;
	char title[32];
};

struct grid {
	const struct table *table;
	struct field fields[TEXT_MAX_FIELDS];
	size_t nr_fields;
	size_t gap;
	size_t bar_width;
};

static double part_of(const struct table *table, const struct cell *row, size_t col)
{
	const struct column *column = &table->columns[col];

	return column->glyph && !column->hidden ? cell_magnitude(column, &row[col]) : 0;
}

/* The sum of a row's parts, the bar that shows them, and the key to all the table's bars. */
static double text_bar_whole(const struct table *table, const struct cell *row)
{
	double whole = 0;

	for (size_t col = 0; col < table->nr_columns; col++)
		whole += part_of(table, row, col);
	return whole ?: 1;
}

static void text_put_bar(FILE *file, const struct table *table, const struct cell *row,
			 size_t width)
{
	double whole = text_bar_whole(table, row), so_far = 0;
	long drawn = 0;

	fputc('|', file);
	/* Rounding where each part ends, and not its length, keeps all bars equally long. */
	for (size_t col = 0; col < table->nr_columns; col++) {
		so_far += part_of(table, row, col);
		for (; drawn < lround(fmin(so_far / whole, 1) * (double)width); drawn++)
			fputc(table->columns[col].glyph, file);
	}
	fprintf(file, "%*s|", (int)((long)width - drawn), "");
}

static void text_put_bar_key(FILE *file, const struct table *table, size_t width)
{
	size_t used = 0;

	fputc('\n', file);
	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];
		double total = column->glyph && !column->hidden ? table_total(table, col) : 0;
		const char *ending = strrchr(column->name, '_');
		char entry[96];
		size_t length;

		if (total == 0)
			continue;
		length = snprintf(entry, sizeof(entry), "%c %.*s %s", column->glyph,
				  ending ? (int)(ending - column->name) : -1, column->name,
				  quantity_of(total, column->unit).text);
		if (used && used + strlen("   ") + length > width) {
			fputc('\n', file);
			used = 0;
		}
		used += fprintf(file, "%s%s", used ? "   " : "", entry);
	}
	fputc('\n', file);
}

static bool is_text(const struct field *field)
{
	enum column_type type = field->column->type;

	return type == TYPE_TEXT || type == TYPE_COUNTS || type == TYPE_STACK;
}

static void add_field(struct grid *grid, size_t col, enum hist_stat stat)
{
	const struct column *column = &grid->table->columns[col];
	struct field *field;

	if (grid->nr_fields == TEXT_MAX_FIELDS)
		return;
	field = &grid->fields[grid->nr_fields];
	*field = (struct field){ .column = column, .index = col, .stat = stat };
	field->place = grid->nr_fields++;
	snprintf(field->title, sizeof(field->title), "%s%s%s", column->title,
		 stat && *column->title ? " " : "", stat ? text_stat_name(stat) : "");
	for (char *at = field->title + strnlen(column->title, sizeof(field->title) - 1); *at; at++)
		*at = (char)toupper(*at);
}

/* For a cell that the one before it describes. */
static const char *described_text(const struct column *column, const struct cell *cell,
				  struct cell_text *buffer)
{
	struct column own = *column;

	if (column->unit_before) {
		own.unit = cell_unit(column, cell);
		return text_of_cell(&own, cell, buffer);
	}
	snprintf(buffer->text, sizeof(buffer->text), "%*s%s", GAP * (int)(cell[-1].integer - 1), "",
		 cell->text ?: "-");
	return buffer->text;
}

/* With no @row, the heading. */
static const char *field_text(const struct grid *grid, const struct field *field,
			      const struct cell *row, struct cell_text *buffer)
{
	if (!row)
		return field->title;
	if (field->column->unit_before || field->column->level_before)
		return described_text(field->column, &row[field->index], buffer);
	if (field->column->percent && !cell_is_null(&row[field->index])) {
		snprintf(buffer->text, sizeof(buffer->text), "%.0f%%",
			 100 * cell_magnitude(field->column, &row[field->index]) /
				 text_bar_whole(grid->table, row));
		return buffer->text;
	}
	if (!field->stat)
		return text_of_cell(field->column, &row[field->index], buffer);
	snprintf(buffer->text, sizeof(buffer->text), "%s",
		 text_of_stat(row[field->index].hist, field->stat, field->column->unit).text);
	return buffer->text;
}

enum place {
	FIRST,
	IN_ORDER,
	LAST,
};

/* The time comes first, as in a log. */
static enum place place_of(const struct column *column)
{
	return column->type == TYPE_TIME ? FIRST : column->heading ? LAST : IN_ORDER;
}

static void add_fields(struct grid *grid, enum place place)
{
	for (size_t col = 0; col < grid->table->nr_columns; col++) {
		const struct column *column = &grid->table->columns[col];

		if (column->hidden || !column->title || place_of(column) != place)
			continue;
		if (column->type != TYPE_HIST)
			add_field(grid, col, 0);
		for (unsigned int stat = STAT_COUNT; stat <= STAT_MAX; stat <<= 1) {
			if (column->stats & stat)
				add_field(grid, col, stat);
		}
	}
}

static void measure(struct grid *grid, const struct table *table)
{
	struct cell_text buffer;

	grid->table = table;
	for (enum place place = FIRST; place <= LAST; place++)
		add_fields(grid, place);
	for (struct field *field = grid->fields; field < grid->fields + grid->nr_fields; field++) {
		field->width = printable_width(field->title);
		for (size_t row = 0; row < text_rows_shown(table); row++) {
			size_t width =
				printable_width(field_text(grid, field, table->rows[row], &buffer));

			field->width = MAX(field->width, width);
		}
	}
}

/* Narrows the widest text until the line fits. Numbers are never cut. Returns its width. */
static size_t fit(struct grid *grid, size_t limit)
{
	size_t total = 0;

	for (size_t i = 0; i < grid->nr_fields; i++)
		total += grid->fields[i].width + (i ? grid->gap : 0);
	for (; limit && total > limit; total--) {
		struct field *widest = NULL;

		for (size_t i = 0; i < grid->nr_fields; i++) {
			if (is_text(&grid->fields[i]) && !grid->fields[i].column->whole &&
			    grid->fields[i].width > (widest ? widest->width : MIN_TEXT_WIDTH))
				widest = &grid->fields[i];
		}
		if (!widest)
			break;
		widest->width--;
	}
	return total;
}

static void put_line(FILE *file, const struct grid *grid, const struct cell *row)
{
	struct cell_text buffer;
	size_t blanks = 0; /* held back, so that no line ends in them */

	for (size_t i = 0; i < grid->nr_fields; i++) {
		const struct field *field = &grid->fields[i];
		const char *text = field_text(grid, field, row, &buffer);
		size_t padding = field->width - MIN(printable_width(text), field->width);

		blanks += is_text(field) ? 0 : padding;
		if (*text) {
			fprintf(file, "%*s", (int)blanks, "");
			printable_put_cut(file, text, field->width);
			blanks = 0;
		}
		blanks += grid->gap + (is_text(field) ? padding : 0);
	}
	if (row && grid->bar_width) {
		fprintf(file, "%*s", (int)blanks, "");
		text_put_bar(file, grid->table, row, grid->bar_width);
	}
	fputc('\n', file);
}

static bool drop_widest_spare(struct grid *grid)
{
	struct field *widest = NULL, *end = grid->fields + grid->nr_fields;

	for (struct field *field = grid->fields; field < end; field++) {
		if (field->column->spare &&
		    (!widest || field->column->width > widest->column->width))
			widest = field;
	}
	if (!widest)
		return false;
	memmove(widest, widest + 1, (end - widest - 1) * sizeof(*widest));
	grid->nr_fields--;
	return true;
}

static bool can_fit(struct grid copy, size_t limit)
{
	return !limit || fit(&copy, limit) <= limit;
}

/* Takes a heading out of the lines, if they would otherwise have to be cut. */
static bool lift_heading(struct grid *grid, size_t limit, struct field *heading)
{
	if (!limit || !grid->nr_fields || !grid->fields[grid->nr_fields - 1].column->heading ||
	    fit(grid, 0) <= limit)
		return false;
	*heading = grid->fields[--grid->nr_fields];
	return true;
}

static void put_heading(FILE *file, const struct grid *grid, const struct field *heading,
			size_t row)
{
	struct cell *const *rows = grid->table->rows;
	struct cell_text buffer, before;
	const char *text = field_text(grid, heading, rows[row], &buffer);

	if (row && !strcmp(text, field_text(grid, heading, rows[row - 1], &before)))
		return;
	printable_put(file, text, "");
	fputs(":\n", file);
}

void text_put_grid(struct sink *sink, const struct table *table)
{
	struct grid grid = { .gap = GAP };
	struct field heading;
	bool has_heading;

	measure(&grid, table);
	has_heading = lift_heading(&grid, sink->width, &heading);
	while (!can_fit(grid, sink->width) && drop_widest_spare(&grid))
		;
	fit(&grid, sink->width);
	put_line(sink->file, &grid, NULL);
	for (size_t row = 0; row < text_rows_shown(table); row++) {
		if (has_heading)
			put_heading(sink->file, &grid, &heading, row);
		put_line(sink->file, &grid, table->rows[row]);
	}
	text_put_rows_left(sink, table);
	text_put_drawn_hists(sink, table);
}

void text_put_bars(struct sink *sink, const struct table *table)
{
	size_t line = MAX(sink->width ?: 80, 2 * MIN_BAR_WIDTH), used;
	struct grid grid = { .gap = TIGHT_GAP };

	measure(&grid, table);
	used = fit(&grid, sink->width ? line - BAR_FRAME - MIN_BAR_WIDTH : 0) + BAR_FRAME;
	grid.bar_width = used < line ? MIN(line - used, MAX_BAR_WIDTH) : 0;
	/* Numbers come before the bar on a terminal. Elsewhere a line may be any length. */
	if (!sink->width)
		grid.bar_width = MAX(grid.bar_width, MIN_BAR_WIDTH / 2);
	put_line(sink->file, &grid, NULL);
	for (size_t row = 0; row < text_rows_shown(table); row++)
		put_line(sink->file, &grid, table->rows[row]);
	text_put_rows_left(sink, table);
	text_put_bar_key(sink->file, table, line);
}

/* Leaves room for values to come. A @tight line has none to keep for text that is never cut. */
static size_t fit_stream(struct grid *grid, const struct text_state *state, size_t limit,
			 bool tight)
{
	grid->gap = tight ? TIGHT_GAP : GAP;
	for (struct field *field = grid->fields; field < grid->fields + grid->nr_fields; field++) {
		field->width = MAX(state->widths[field->place],
				   tight && field->column->whole ? 0 : field->column->width);
	}
	return fit(grid, limit);
}

void text_put_events(struct sink *sink, const struct table *table)
{
	struct text_state *state = sink->state;
	size_t limit = sink->width ?: SIZE_MAX, widths[TEXT_MAX_FIELDS] = {};
	struct grid grid = {};
	bool tight;

	measure(&grid, table);
	for (size_t i = 0; i < grid.nr_fields; i++)
		state->widths[i] = MAX(state->widths[i], grid.fields[i].width);
	tight = fit_stream(&grid, state, limit, false) > limit;
	while (tight && fit_stream(&grid, state, limit, true) > limit && drop_widest_spare(&grid))
		;
	for (size_t i = 0; i < grid.nr_fields; i++)
		widths[i] = grid.fields[i].width;
	/* Tight columns move, or go, as wider values come. */
	if (state->streaming != table ||
	    (tight && memcmp(widths, state->heading, sizeof(widths)) != 0))
		put_line(sink->file, &grid, NULL);
	memcpy(state->heading, widths, sizeof(widths));
	state->streaming = table;
	for (size_t row = 0; row < table->nr_rows; row++)
		put_line(sink->file, &grid, table->rows[row]);
}
