/* SPDX-License-Identifier: MIT */
/* The inside of run_load(), for the files that implement it. */
#pragma once

#include <jansson.h>

#include "recording/lines.h"
#include "recording/load.h"

/* What the file has defined so far, by number. */
struct list {
	const void **items;
	size_t nr, capacity;
};

struct reader {
	struct lines lines;
	const struct load_opts *opts;
	struct run *run;
	struct list texts, frames, stacks;
	uint64_t memory; /* an estimate of what the run takes */
};

/* Each takes over at the file's first line. */
int recording_read(struct reader *reader, char *line);
int folded_read(struct reader *reader, char *line);
bool folded_is_line(const char *line);
bool folded_is_comment(const char *line);

/* Fails if the file begins like one that is easily taken for a recording. */
int refuse_foreign(struct lines *lines);

/* Counts @bytes against the limit on memory. */
int reader_charge(struct reader *reader, size_t bytes);
/* Explains that the current line is not as the format says. */
int reader_reject(struct reader *reader, const char *flaw);

/* The "text", "frame" and "stack" lines of a recording. */
int reader_define_text(struct reader *reader, const json_t *line);
int reader_define_frame(struct reader *reader, const json_t *line);
int reader_define_stack(struct reader *reader, const json_t *line);
int reader_add_row(struct reader *reader, struct table *table, const json_t *row);
int reader_add_counts(struct reader *reader, struct counts *counts, const json_t *object);
