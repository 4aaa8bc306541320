// SPDX-License-Identifier: MIT
#include "stack/runtime/node/strings.h"

#include <string.h>

#include "model/utf8.h"
#include "node_walk.h"

/* A string's type has these bits. */
#define NOT_STRING 0xff80
#define UNCACHED 0x10
#define ONE_BYTE 0x08
#define REPRESENTATION 0x07

enum representation {
	SEQUENTIAL = 0,
	CONS = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
};

/* Of a string's members after its length. */
#define FIRST 16
#define SECOND 24

#define MAX_INDIRECTIONS 4
#define MAX_PARTS 128

bool v8_is_string(struct memory *memory, uint64_t value)
{
	return v8_is_object(value) && !(v8_type(memory, value) & NOT_STRING);
}

static uint32_t length_of(struct memory *memory, uint64_t string)
{
	return v8_int(memory, string, V8_STRING_LENGTH);
}

bool v8_find_chars(struct memory *memory, uint64_t string, struct v8_chars *chars)
{
	uint64_t skipped = 0;

	chars->length = length_of(memory, string);
	for (int i = 0; i < MAX_INDIRECTIONS && v8_is_string(memory, string); i++) {
		uint16_t type = v8_type(memory, string);

		if (skipped + chars->length > length_of(memory, string))
			return false;
		chars->width = type & ONE_BYTE ? 1 : 2;
		switch (type & REPRESENTATION) {
		case SEQUENTIAL:
			chars->address = string - 1 + FIRST + skipped * chars->width;
			return true;
		case EXTERNAL:
			chars->address = v8_member(memory, string, SECOND) + skipped * chars->width;
			return !(type & UNCACHED);
		case SLICED:
			skipped += (uint32_t)v8_smi(memory, string, SECOND);
			break;
		case CONS: /* once it has been joined, its first part is all of it */
		case THIN:
			break;
		default:
			return false;
		}
		string = v8_member(memory, string, FIRST);
	}
	return false;
}

static bool is_surrogate(uint32_t unit, uint32_t first)
{
	return unit - first < 0x400;
}

static bool append_chars(struct memory *memory, struct v8_chars chars, char text[HEAP_MAX_TEXT])
{
	char *end = text + strlen(text);

	for (size_t i = 0; i < chars.length && end - text < HEAP_MAX_TEXT - UTF8_MAX_BYTES; i++) {
		uint32_t point = 0;

		if (!memory_read(memory, &point, chars.width, chars.address + i * chars.width))
			return false;
		if (is_surrogate(point, 0xd800) && i + 1 < chars.length) {
			uint32_t low = heap_number(memory, chars.address + ++i * 2, 2);

			point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
		}
		end = utf8_put(end, point ?: '?');
		*end = '\0';
	}
	return true;
}

bool v8_read_chars(struct memory *memory, struct v8_chars chars, char text[HEAP_MAX_TEXT])
{
	*text = '\0';
	return append_chars(memory, chars, text);
}

bool v8_read_string(struct memory *memory, uint64_t string, char text[HEAP_MAX_TEXT])
{
	uint64_t parts[MAX_PARTS + 1] = { string }; /* still to be read, from the end */
	size_t nr = 1;

	*text = '\0';
	for (int i = 0; nr && i < MAX_PARTS; i++) {
		uint64_t part = parts[--nr];
		struct v8_chars chars;

		if (v8_is_string(memory, part) &&
		    (v8_type(memory, part) & REPRESENTATION) == CONS) {
			parts[nr++] = v8_member(memory, part, SECOND);
			parts[nr++] = v8_member(memory, part, FIRST);
		} else if (!v8_find_chars(memory, part, &chars) ||
			   !append_chars(memory, chars, text)) {
			return false;
		}
	}
	return !nr;
}
