// SPDX-License-Identifier: MIT
#include "model/cell.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "model/utf8.h"

double cell_magnitude(const struct column *column, const struct cell *cell)
{
	if (cell_is_null(cell))
		return 0;
	switch (column->type) {
	case TYPE_REAL:
		return cell->real;
	case TYPE_HIST:
		return (double)cell->hist->sum;
	case TYPE_COUNTS:
		return (double)counts_total(cell->counts);
	case TYPE_TEXT:
	case TYPE_STACK:
		return 0;
	default:
		return (double)cell->integer;
	}
}

static int64_t merge_integers(enum merge merge, const struct cell *cell, const struct cell *from)
{
	int64_t sum;

	if (merge == MERGE_SUM && __builtin_add_overflow(cell->integer, from->integer, &sum))
		return from->integer < 0 ? INT64_MIN : INT64_MAX;
	if (merge == MERGE_SUM)
		return sum;
	if (merge == MERGE_MAX && cell->count)
		return MAX(cell->integer, from->integer);
	return from->integer;
}

static double merge_reals(enum merge merge, const struct cell *cell, const struct cell *from)
{
	if (merge == MERGE_SUM)
		return cell->real + from->real;
	if (merge == MERGE_MAX && cell->count)
		return MAX(cell->real, from->real);
	if (merge == MERGE_MEAN && cell->count)
		return (cell->real * cell->count + from->real * from->count) /
		       (cell->count + from->count);
	return from->real;
}

static int merge_text(struct cell *cell, const struct cell *from)
{
	char *text;

	if (cell->text && !strcmp(cell->text, from->text))
		return 0;
	text = utf8_dup(from->text);
	if (!text)
		return -ENOMEM;
	free((void *)cell->text);
	cell->text = text;
	return 0;
}

static int merge_hist(struct cell *cell, const struct cell *from)
{
	struct hist *hist = (struct hist *)cell->hist;
	int err = hist_grow(&hist, from->hist);

	cell->hist = hist;
	return err;
}

static int merge_counts(struct cell *cell, const struct cell *from)
{
	struct counts *counts = (struct counts *)cell->counts ?: calloc(1, sizeof(*counts));

	if (!counts)
		return -ENOMEM;
	cell->counts = counts;
	return counts_merge(counts, from->counts);
}

int cell_merge(const struct column *column, struct cell *cell, const struct cell *from)
{
	int err = 0;

	if (cell_is_null(from) || (column->merge == MERGE_KEY && !cell_is_null(cell)))
		return 0;
	switch (column->type) {
	case TYPE_REAL:
		cell->real = merge_reals(column->merge, cell, from);
		break;
	case TYPE_TEXT:
		err = merge_text(cell, from);
		break;
	case TYPE_HIST:
		err = merge_hist(cell, from);
		break;
	case TYPE_COUNTS:
		err = merge_counts(cell, from);
		break;
	case TYPE_STACK:
		cell->stack = from->stack;
		break;
	default:
		cell->integer = merge_integers(column->merge, cell, from);
	}
	if (!err)
		cell->count = MIN((uint64_t)cell->count + from->count, INT32_MAX);
	return err;
}

void cell_release(const struct column *column, struct cell *cell)
{
	if (column->type == TYPE_TEXT) {
		free((void *)cell->text);
	} else if (column->type == TYPE_HIST) {
		free((void *)cell->hist);
	} else if (column->type == TYPE_COUNTS && cell->counts) {
		counts_clear((struct counts *)cell->counts);
		free((void *)cell->counts);
	}
	*cell = (struct cell){};
}
