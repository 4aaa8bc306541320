/* SPDX-License-Identifier: MIT */
/* A function's line table, turned from each version's own format into one that can be searched. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Packed, since these follow text in a struct heap_code. */
struct line_range {
	uint32_t end;  /* in bytes of the code; it begins where the range before it ends */
	uint32_t line; /* 0 for none */
} __attribute__((packed));

struct line_ranges {
	struct line_range *items;
	size_t count, capacity;
};

/* Decodes as much as there is room for. @table is one of Python 3.@minor, and may hold anything. */
void python_lines_decode(struct line_ranges *ranges, unsigned int minor, const uint8_t *table,
			 size_t size, uint32_t first_line);
/* 0 if the code at @offset has no line. */
uint32_t python_lines_find(const struct line_range *ranges, size_t count, uint32_t offset);
