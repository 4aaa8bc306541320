/* SPDX-License-Identifier: MIT */
/* How a collector's tables are drawn on the page. A table that no card names is drawn plainly. */
#pragma once

#include <stdbool.h>

struct card {
	/*
	 * "grid", "chart", "charts", "heat", "latency", "flame", "wall", or another of VIEWS in
	 * format/html/layout.js; NULL ends a list
	 */
	const char *view;
	const char *section; /* one of those in format/html/layout.js */
	const char *table;
	const char *title;
	const char *columns; /* to chart, separated by spaces */
	const char *id;      /* for links */
	int order;           /* among the section's cards from all collectors, lowest first */

	/* Charts and heat maps */
	const char *label; /* a column that adds to the names of series */
	const char *each;  /* the column that tells one chart's rows from another's */
	const char *unit;  /* in place of the columns' own */
	int top;           /* the least that the axis reaches */
	int min_series;
	bool stacked;
	bool unless_zero; /* leaves out series that stay at zero */
	bool sparse;      /* a costly source: it skips intervals, which its next reading covers */
	bool from_least;  /* colours start at the least value, not at zero */

	/* Grids */
	const char *sort_by;
	int first_rows;
	bool large; /* decoded only once it is needed */

	/* Flame graphs */
	bool waiting;            /* the stacks are of threads off the CPU */
	const char *timed_title; /* if the stacks are weighed in time */
	const char *waits;       /* "command.table" of the off-CPU stacks to add */
	const char *run_times;   /* and of the CPU time that samples of a counter stand for */
};

struct layout {
	const char *section; /* where its other tables go; with NULL, it gets one of its own */
	const struct card *cards;
};
