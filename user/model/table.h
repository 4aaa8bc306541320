/* SPDX-License-Identifier: MIT */
/* What collectors fill and formats read: rows of typed cells, merged by their key columns. */
#pragma once

#include "model/cell.h"
#include "model/hash_set.h"

/* How the text format draws a table. */
enum view {
	VIEW_GRID,
	VIEW_BARS,     /* a grid in which each row has a bar, made of the columns with a glyph */
	VIEW_HIST,     /* per row, a heading and its histograms */
	VIEW_STACKS,   /* a top list; the folded format takes these too */
	VIEW_EVENTS,   /* a line per row: rows never merge, and are written as they come */
	VIEW_LINES,    /* per row, a heading and then a line for each column that is "whole" */
	VIEW_REQUESTS, /* per service, where its requests' time went: see format/text_requests.c */
	VIEW_NONE,     /* for programs only */
};

struct table_def {
	const char *name;
	const char *title; /* printed above it in text; may be NULL */
	enum view view;
	const struct column *columns;
	size_t nr_columns;
	size_t max_rows; /* that text shows; 0 for all */
};

#define TABLE_COLUMNS(array) .columns = (array), .nr_columns = sizeof(array) / sizeof((array)[0])

struct table {
	const char *name;
	const char *title;
	enum view view;
	size_t max_rows;
	struct column *columns; /* a copy, to adjust before the first row is added */
	size_t nr_columns;
	struct cell **rows;
	size_t nr_rows;

	size_t capacity;
	size_t nr_added;       /* ever */
	struct hash_set index; /* empty for events */
};

/* The strings in @def must outlive the table. NULL when out of memory. */
struct table *table_new(const struct table_def *def);
void table_free(struct table *table);
void table_clear(struct table *table);

/* Adds one cell per column as a row, or merges them into the row that has the same key. */
int table_add(struct table *table, const struct cell *cells);
/* The other rows keep their order. */
void table_remove_if(struct table *table,
		     bool (*unwanted)(const struct table *table, size_t row, void *ctx), void *ctx);
/* Orders the rows by the sort column, if there is one. Ties keep their order. */
void table_sort(struct table *table);

/* The index of a column that is not hidden, or -1. */
int table_column(const struct table *table, const char *name);
int table_sort_column(const struct table *table);
/* The sum of cell_magnitude() over a column. */
double table_total(const struct table *table, size_t column);
/* Fills the column @share with each row's part of the total of @amount, a column of integers. */
void table_set_shares(struct table *table, size_t share, size_t amount);

/* What makes an empty table like @table. */
struct table_def table_def_of(const struct table *table);

/* A cell by its column's name; NULL if it is null, or if no column has that name and @type. */
const struct cell *table_cell(const struct table *table, size_t row, const char *name,
			      enum column_type type);
const char *table_text(const struct table *table, size_t row, const char *name);
/* cell_magnitude(), whatever the type; NaN where table_cell() would be NULL. */
double table_number(const struct table *table, size_t row, const char *name);

/* The frames of a row; an empty stack if it has none. */
static inline const struct stack *stack_at(const struct table *stacks, size_t row)
{
	static const struct stack empty;
	const struct cell *cell = table_cell(stacks, row, "frames", TYPE_STACK);

	return cell ? cell->stack : &empty;
}
