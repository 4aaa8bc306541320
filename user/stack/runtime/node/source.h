/* SPDX-License-Identifier: MIT */
/*
 * V8 knows a function only by its offset in the source: it works out lines when asked, and does not
 * keep a method's class. So the helper reads the source for both. None of its text goes further.
 */
#pragma once

#include "stack/runtime/node/strings.h"

#define SOURCE_MAX_LENGTH (64 << 20)
#define SOURCE_MAX_LINES (1 << 20)

/* A part of a class's body that is in no further brackets. Its methods begin in such parts. */
struct class_part {
	uint32_t start, last;
	uint32_t name_at; /* in class_names */
};

/* All zeros is an empty one. The arrays are in source order, and the caller frees them. */
struct source_outline {
	uint32_t *line_starts;
	struct class_part *class_parts;
	char *class_names;
	size_t nr_lines, nr_class_parts, class_names_size;
};

/*
 * Fails if the source cannot be read. One that is past the limits has no lines, and one whose
 * brackets and quotes do not seem to match has no classes.
 */
bool source_read_outline(struct memory *memory, struct v8_chars source,
			 struct source_outline *outline);
