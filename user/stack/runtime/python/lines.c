// SPDX-License-Identifier: MIT
#include "stack/runtime/python/lines.h"

#include <stdbool.h>

/* A place in a table of lines. Sums of lines wrap around, whatever the table holds. */
struct line_reader {
	const uint8_t *next, *end;
	uint32_t line;
};

/* Returns whether there was room. */
static bool add_range(struct line_ranges *ranges, uint32_t end, uint32_t line)
{
	if (!ranges->count || ranges->items[ranges->count - 1].line != line) {
		if (ranges->count == ranges->capacity)
			return false;
		ranges->count++;
	}
	ranges->items[ranges->count - 1] = (struct line_range){ end, line };
	return true;
}

/* 3.9 has pairs of steps, in the code and then in the lines, that lead to the start of a range. */
static void decode_lnotab(struct line_reader *reader, struct line_ranges *ranges)
{
	for (uint32_t start = 0; reader->end - reader->next >= 2; reader->next += 2) {
		start += reader->next[0];
		if (!add_range(ranges, start, reader->line))
			return;
		reader->line += (int8_t)reader->next[1];
	}
	add_range(ranges, UINT32_MAX, reader->line);
}

/* In 3.10 each pair is a range's length, and the step to its line. */
static void decode_linetable(struct line_reader *reader, struct line_ranges *ranges)
{
	for (uint32_t end = 0; reader->end - reader->next >= 2; reader->next += 2) {
		bool has_line = (int8_t)reader->next[1] != INT8_MIN;

		end += reader->next[0];
		reader->line += has_line ? (int8_t)reader->next[1] : 0;
		if (!add_range(ranges, end, has_line ? reader->line : 0))
			return;
	}
}

/* Six bits to a byte, lowest first. The lowest of all is the sign. */
static uint32_t read_signed_varint(struct line_reader *reader)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32 && reader->next < reader->end; shift += 6) {
		value |= (uint32_t)(*reader->next & 0x3f) << shift;
		if (!(*reader->next++ & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11, only an entry's first byte has the top bit. It also holds a form and a length. */
static void decode_locations(struct line_reader *reader, struct line_ranges *ranges)
{
	enum {
		ONE_LINE = 10,
		NO_COLUMNS = 13,
		LONG = 14,
		NO_LINE = 15
	};

	for (uint32_t end = 0; reader->next < reader->end;) {
		uint8_t first = *reader->next++, form = first >> 3 & 15;

		if (!(first & 0x80))
			continue;
		end += ((first & 7) + 1) * sizeof(uint16_t);
		if (form == NO_COLUMNS || form == LONG)
			reader->line += read_signed_varint(reader);
		else if (form >= ONE_LINE && form != NO_LINE)
			reader->line += form - ONE_LINE;
		if (!add_range(ranges, end, form == NO_LINE ? 0 : reader->line))
			return;
	}
}

void python_lines_decode(struct line_ranges *ranges, unsigned int minor, const uint8_t *table,
			 size_t size, uint32_t first_line)
{
	struct line_reader reader = { table, table + size, first_line };

	if (minor == 9)
		decode_lnotab(&reader, ranges);
	else if (minor == 10)
		decode_linetable(&reader, ranges);
	else
		decode_locations(&reader, ranges);
}

uint32_t python_lines_find(const struct line_range *ranges, size_t count, uint32_t offset)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ranges[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? ranges[low].line : 0;
}
