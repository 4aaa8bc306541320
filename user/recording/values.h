/* SPDX-License-Identifier: MIT */
/* A file being read: what it has defined so far, the values in its rows, and their limits. */
#pragma once

#include <jansson.h>

#include "model/run.h"
#include "recording/lines.h"

#define MAX_MEMORY_GIB 4
#define TABLE_OVERHEAD 1024
#define TAKE_A_PART "take a part of a recording with --from, --to or --only"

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

/* Counts @bytes against the limit on memory. */
int reader_charge(struct reader *reader, size_t bytes);
/* Explains that the current line is not as the format says. */
int reader_reject(struct reader *reader, const char *flaw);
/* Explains that nothing is left of a file that goes from @from_ns to @to_ns after its origin. */
int reader_reject_range(const struct reader *reader, uint64_t from_ns, uint64_t to_ns);

/* The "text", "frame" and "stack" lines of a recording. */
int reader_define_text(struct reader *reader, const json_t *line);
int reader_define_frame(struct reader *reader, const json_t *line);
int reader_define_stack(struct reader *reader, const json_t *line);
int reader_add_row(struct reader *reader, struct table *table, const json_t *row);
int reader_add_counts(struct reader *reader, struct counts *counts, const json_t *object);
