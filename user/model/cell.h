/* SPDX-License-Identifier: MIT */
/* Columns, and the values that they hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/counts.h"
#include "model/hist.h"
#include "model/stack.h"

enum column_type {
	TYPE_INT,
	TYPE_REAL,
	TYPE_BOOL,
	TYPE_TIME, /* nanoseconds since 1970 */
	TYPE_TEXT,
	TYPE_HIST,
	TYPE_COUNTS,
	TYPE_STACK,
};

enum unit {
	UNIT_NONE, /* an identifier, or a plain number */
	UNIT_COUNT,
	UNIT_NS,
	UNIT_BYTES,
	UNIT_RATIO, /* 1 is all */
	UNIT_HZ,
	UNIT_PER_SECOND,
	UNIT_BYTES_PER_SECOND,
	UNIT_WATTS,
	UNIT_CELSIUS,
};

/* What becomes of two values when their rows have the same key. */
enum merge {
	MERGE_KEY,
	MERGE_SUM,
	MERGE_MAX,
	MERGE_MEAN, /* TYPE_REAL only */
	MERGE_LAST,
};

/* The figures of a histogram that a grid can show. */
enum hist_stat {
	STAT_COUNT = 1 << 0,
	STAT_SUM = 1 << 1,
	STAT_MEAN = 1 << 2,
	STAT_P50 = 1 << 3,
	STAT_P95 = 1 << 4,
	STAT_P99 = 1 << 5,
	STAT_MAX = 1 << 6,
};

/* A new field also goes in recording/schema.c, or recordings will not keep it. */
struct column {
	const char *name;  /* the JSON field; its ending names the unit */
	const char *title; /* the heading in text, which leaves out a column that has none */
	enum column_type type;
	enum unit unit;
	enum merge merge;
	unsigned int stats; /* of enum hist_stat */
	unsigned int width; /* to reserve in a stream of events */
	/* For a ratio: the column whose total, over the interval's rows, it is a share of. */
	const char *share_of;
	const char *share_within; /* a column of text: only rows that agree in it make that total */
	bool sort;                /* rows are ordered by the first such column, largest first */
	bool drawn;               /* a histogram that text also draws in full, below its grid */
	bool whole;               /* text that is of no use when cut to fit, such as an address */
	bool unit_before;         /* an earlier column names each row's unit: see cell_unit() */
	bool level_before;        /* the column before it has the row's level in a tree, from 1 */
	char glyph;               /* draws this part of the row's whole in its bar */
	bool percent;             /* text shows it as a percentage of that whole */
	bool snapshot; /* as things stood at the end: of several intervals, the last holds */
	bool spare;    /* text leaves it out if its lines do not fit */
	bool heading; /* text puts it last, or if its lines do not fit, above the rows that share it
		       */
	bool hidden;  /* not part of this run: its cells are ignored */
};

static inline enum merge column_merge_over_time(const struct column *column)
{
	return column->snapshot ? MERGE_LAST : column->merge;
}

/* A zeroed cell is null: the value was not measured. */
struct cell {
	uint32_t count; /* of the values merged into it */
	union {
		int64_t integer; /* also TYPE_BOOL and TYPE_TIME */
		double real;
		const char *text;
		const struct hist *hist;
		const struct counts *counts;
		const struct stack *stack;
	};
};

static inline bool cell_is_null(const struct cell *cell)
{
	return !cell->count;
}

static inline struct cell cell_int(int64_t value)
{
	return (struct cell){ .count = 1, .integer = value };
}

static inline struct cell cell_int_if(bool measured, int64_t value)
{
	return (struct cell){ .count = measured, .integer = value };
}

/* Null for NaN and the infinities, so a ratio needs no check of its divisor. */
static inline struct cell cell_real(double value)
{
	return (struct cell){ .count = !!__builtin_isfinite(value), .real = value };
}

/* For MERGE_MEAN: a value that counts @weight times, and at least once. */
static inline struct cell cell_weighted(double value, double weight)
{
	struct cell cell = cell_real(value);

	if (cell.count && weight > 1)
		cell.count = weight < INT32_MAX ? (uint32_t)weight : INT32_MAX;
	return cell;
}

/* These are null for NULL. A table keeps its own copy of all but a stack, which is interned. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){ .count = !!text, .text = text };
}

static inline struct cell cell_hist(const struct hist *hist)
{
	return (struct cell){ .count = !!hist, .hist = hist };
}

static inline struct cell cell_counts(const struct counts *counts)
{
	return (struct cell){ .count = !!counts, .counts = counts };
}

static inline struct cell cell_stack(const struct stack *stack)
{
	return (struct cell){ .count = !!stack, .stack = stack };
}

/* The size of a value as one number; a histogram's is its sum. 0 for null, text and stacks. */
double cell_magnitude(const struct column *column, const struct cell *cell);

/* Merges @from into @cell, which starts out null and owns what it points to until released. */
int cell_merge(const struct column *column, struct cell *cell, const struct cell *from);
void cell_release(const struct column *column, struct cell *cell);
