// SPDX-License-Identifier: MIT
/* The input is a program. Its segments stand for the memory of a process that may be Python. */
#include "interpreter.h"
#include "stack/runtime/python/lines.h"
#include "stack/runtime/python/read.h"
#include "util.h"

/* Any bytes serve as a table of lines in each format. */
static void decode_lines(const uint8_t *table, size_t size)
{
	struct line_range items[64];

	for (unsigned int minor = 9; minor <= 11; minor++) {
		struct line_ranges ranges = { items, .capacity = ARRAY_SIZE(items) };
		uint32_t start = 0;

		python_lines_decode(&ranges, minor, table, size, 1);
		for (size_t i = 0; i < ranges.count; start = items[i++].end) {
			fuzz_require(items[i].end >= start);
			fuzz_require(items[i].end == start ||
				     python_lines_find(items, ranges.count, start) ==
					     items[i].line);
		}
	}
}

int fuzz_one(const char *data, size_t size)
{
	static const struct heap_language python = { .read_layout = python_read_layout,
						     .walk = python_walk_sleeper,
						     .read_code = python_read_code,
						     .line = python_code_line };

	decode_lines((const uint8_t *)data, size);
	return fuzz_interpreter(&python, &(struct heap_walk){ .thread = FUZZ_BASE }, data, size);
}
