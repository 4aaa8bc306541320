/* SPDX-License-Identifier: MIT */
/* The views of the text format, and what they share. */
#pragma once

#include "format/format.h"
#include "model/units.h"

#define TEXT_MAX_FIELDS 48

/* Events arrive in batches; their lines stay aligned under one heading. */
struct text_state {
	const struct table *streaming;   /* the table whose heading is the last one written */
	size_t widths[TEXT_MAX_FIELDS];  /* of each field's widest value so far */
	size_t heading[TEXT_MAX_FIELDS]; /* the widths that it was written with */
};

void text_put_grid(struct sink *sink, const struct table *table);
void text_put_bars(struct sink *sink, const struct table *table);
void text_put_events(struct sink *sink, const struct table *table);
void text_put_hists(struct sink *sink, const struct table *table);
void text_put_drawn_hists(struct sink *sink, const struct table *table);
void text_put_requests(struct sink *sink, const struct report *report, const struct table *table);
/* A stack whose frames are the links of a chain. The cursor is at @indent. */
void text_put_chain(struct sink *sink, const struct stack *chain, size_t indent);

struct cell_text {
	char text[256];
};

/* A cell as people read it, "-" if null. The result is either in @buffer or in the cell. */
const char *text_of_cell(const struct column *column, const struct cell *cell,
			 struct cell_text *buffer);
struct quantity text_of_stat(const struct hist *hist, enum hist_stat stat, enum unit unit);
const char *text_stat_name(enum hist_stat stat);

/* How many rows to show, and afterwards the line that owns up to the rest. */
size_t text_rows_shown(const struct table *table);
void text_put_rows_left(struct sink *sink, const struct table *table);
