// SPDX-License-Identifier: MIT
#include "stack/runtime/node/object.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const struct node_position unknown = { .offset = NODE_NO_POSITION };

void node_object_clear(struct node_object *object)
{
	for (size_t i = 0; i < NODE_TABLES; i++)
		free(object->tables[i].bytes);
	memset(object->tables, 0, sizeof(object->tables));
}

void node_script_take_outline(struct node_object *script, const struct source_outline *outline)
{
	script->tables[SCRIPT_LINE_STARTS] =
		(struct helper_output){ outline->line_starts,
					outline->nr_lines * sizeof(uint32_t) };
	script->tables[SCRIPT_CLASS_PARTS] =
		(struct helper_output){ outline->class_parts,
					outline->nr_class_parts * sizeof(struct class_part) };
	script->tables[SCRIPT_CLASS_NAMES] =
		(struct helper_output){ outline->class_names, outline->class_names_size };
}

struct node_position node_decode_position(uint64_t bits)
{
	/* The lowest bit marks a position in V8's own source. */
	return bits & 1 ? unknown
			: (struct node_position){ (bits >> 1 & 0x3fffffff) - 1,
						  bits >> 31 & 0xffff };
}

/* Seven bits to a byte, with the sign in the lowest. */
static int64_t take_number(const uint8_t **next, const uint8_t *end)
{
	uint64_t bits = 0;

	for (int shift = 0; *next < end && shift < 64; shift += 7) {
		bits |= (uint64_t)(**next & 0x7f) << shift;
		if (!(*(*next)++ & 0x80))
			break;
	}
	return (int64_t)(bits >> 1 ^ -(bits & 1));
}

/* Each entry has the steps from the one before. Returns whether one comes after @offset. */
static bool find_position(const struct helper_output *positions, uint64_t offset,
			  struct node_position *position)
{
	const uint8_t *next = positions->bytes, *end = next ? next + positions->size : NULL;
	uint64_t start = 0, bits = 0;

	offset++; /* the table counts from -1, which stands for the function's entry */
	while (next != end) {
		int64_t step = take_number(&next, end);

		start +=
			step < 0 ? ~step : step; /* the sign tells a statement from an expression */
		if (start > offset)
			break;
		bits += take_number(&next, end);
	}
	*position = node_decode_position(bits);
	return start > offset;
}

struct node_position node_find_in_bytecode(const struct node_object *function,
					   const struct node_layout *layout, uint64_t offset_slot)
{
	/* It is a small integer, and counts from the pointer to the bytecode's object. */
	uint64_t offset = (offset_slot >> 32) + 1 - layout->at.bytecode_start;
	struct node_position position = unknown;

	if (!(uint32_t)offset_slot && offset < function->function.bytecode_size)
		find_position(&function->tables[FUNCTION_POSITIONS], offset, &position);
	return position;
}

/* How many items of a sorted table, each of which begins with an offset, are at or before it. */
static size_t count_up_to(const struct helper_output *table, size_t item_size, uint32_t offset)
{
	size_t low = 0, high = table->size / item_size;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (((const uint32_t *)table->bytes)[middle * item_size / sizeof(offset)] <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct node_position node_find_in_code(const struct node_object *code, uint64_t addr)
{
	const struct node_call *calls = code->tables[CODE_CALLS].bytes;
	uint32_t offset = addr - code->code.start;
	size_t nr = count_up_to(&code->tables[CODE_CALLS], sizeof(*calls), offset);
	struct node_position position;

	if (nr && calls[nr - 1].last_byte == offset)
		position = calls[nr - 1].position;
	/* After the last entry come slow paths from all over the function. */
	else if (!find_position(&code->tables[CODE_POSITIONS], offset, &position))
		return unknown;
	return position.inlining <= code->tables[CODE_INLININGS].size / sizeof(struct node_inlining)
		       ? position
		       : unknown;
}

uint32_t node_find_line(const struct node_object *script, uint32_t offset)
{
	int64_t line =
		(int64_t)count_up_to(&script->tables[SCRIPT_LINE_STARTS], sizeof(uint32_t), offset);

	return line ? MAX(line + script->script.line_offset, 0) : 0;
}

const char *node_find_class(const struct node_object *script, uint32_t offset)
{
	const struct class_part *parts = script->tables[SCRIPT_CLASS_PARTS].bytes;
	size_t nr = count_up_to(&script->tables[SCRIPT_CLASS_PARTS], sizeof(*parts), offset);

	if (!nr || offset > parts[nr - 1].last)
		return NULL;
	return (const char *)script->tables[SCRIPT_CLASS_NAMES].bytes + parts[nr - 1].name_at;
}
