// SPDX-License-Identifier: MIT
#include "stack/runtime/python/read.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "python_walk.h"
#include "stack/runtime/python/lines.h"
#include "model/utf8.h"
#include "util.h"

#define FIRST_SELF_DESCRIBING 13
#define FINAL_RELEASE 0xf0
#define MAX_LINE_TABLE (256 << 10)
#define MAX_LINE_RANGES (MAX_LINE_TABLE / sizeof(struct line_range))

static const struct python_offsets known_offsets[] = {
#include "stack/runtime/python/layouts.def"
};

/* As PY_VERSION_HEX. Before 3.11 nothing holds it, but each version exported a new function. */
static uint32_t read_version(struct memory *memory, uint64_t base)
{
	uint64_t address = memory_find_export(memory, base, "Py_Version");
	uint32_t version = 0;

	if (address)
		memory_read(memory, &version, sizeof(version), address);
	else if (memory_find_export(memory, base, "PyIter_Send"))
		version = 0x030a0000 | FINAL_RELEASE;
	else if (memory_find_export(memory, base, "PyFrame_GetCode"))
		version = 0x03090000 | FINAL_RELEASE;
	return version;
}

/* Turns offsets into _Py_DebugOffsets, with which _PyRuntime begins, into what is stored there. */
static int read_description(struct memory *memory, struct python_layout *layout)
{
	uint16_t offsets[sizeof(layout->at) / sizeof(uint16_t)];
	uint16_t str_other_text = layout->at.str_other_text;
	struct {
		char cookie[8];
		uint64_t version, free_threaded;
	} header;

	memory_read(memory, &header, sizeof(header), layout->runtime);
	if (memcmp(header.cookie, "xdebugpy", sizeof(header.cookie)) != 0 || header.free_threaded)
		return -ENOTSUP;
	layout->at.str_other_text = 0;
	memcpy(offsets, &layout->at, sizeof(offsets));
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint64_t value = 0;

		if (offsets[i])
			memory_read(memory, &value, sizeof(value), layout->runtime + offsets[i]);
		if (value > UINT16_MAX)
			return -ENOTSUP;
		offsets[i] = value;
	}
	memcpy(&layout->at, offsets, sizeof(offsets));
	layout->at.str_other_text = str_other_text;
	return 0;
}

int python_read_layout(struct memory *memory, uint64_t base, struct heap_layout *result)
{
	struct python_layout *layout = &result->python;
	uint32_t version;
	uint8_t minor;
	int err;

	if (!memory_find_export(memory, base, PYTHON_EVALUATOR))
		return -ENOENT;
	version = read_version(memory, base);
	minor = version >> 16;
	/* Layouts change up to the final release. */
	if (version >> 24 != 3 || (uint8_t)version != FINAL_RELEASE ||
	    minor >= ARRAY_SIZE(known_offsets) || !known_offsets[minor].code_name)
		return -ENOTSUP;
	result->walker = WALK_PYTHON;
	*layout = (struct python_layout){ .runtime = memory_find_export(memory, base, "_PyRuntime"),
					  .minor = minor,
					  .at = known_offsets[minor] };
	if (!layout->runtime)
		return -ENOTSUP;
	if (minor >= FIRST_SELF_DESCRIBING)
		err = read_description(memory, layout);
	else /* a build that traces references gives each object a longer header */
		err = memory_find_export(memory, base, "_Py_ForgetReference") ? -ENOTSUP : 0;
	layout->at.str_other_text += layout->at.str_ascii_text;
	return err;
}

void python_walk_sleeper(struct heap_walk *walk)
{
	python_walk(walk);
	/* The list has the newest thread first. */
	if (walk->stack.depth)
		walk->thread = heap_word(walk->memory,
					 walk->thread + walk->layout.python.at.thread_previous);
}

/* By name, since a program that embeds Python may have its own copy of the type's object. */
static bool has_type(struct memory *memory, const struct python_offsets *at, uint64_t object,
		     const char *name)
{
	uint64_t type = heap_word(memory, object + at->object_type);

	return memory_has_text(memory, heap_word(memory, type + at->type_name), name);
}

/* Cuts what does not fit. */
static bool read_str(struct memory *memory, const struct python_offsets *at, uint64_t str,
		     char text[HEAP_MAX_TEXT])
{
	uint8_t state = heap_number(memory, str + at->str_state, 1);
	uint64_t length = heap_word(memory, str + at->str_length), kind = STR_KIND(state);
	char *end = text;

	if (!has_type(memory, at, str, "str") || !STR_IS_COMPACT(state) ||
	    (kind != 1 && kind != 2 && kind != 4))
		return false;
	for (size_t i = 0; i < length && end + sizeof(uint32_t) < text + HEAP_MAX_TEXT; i++) {
		uint32_t point = 0;

		if (!memory_read(memory, &point, kind, python_str_text(at, str, state) + i * kind))
			return false;
		end = utf8_put(end, point && point <= 0x10ffff ? point : '?');
	}
	*end = '\0';
	return true;
}

static bool is_unchanged(struct memory *memory, const struct python_offsets *at,
			 const struct heap_frame *then)
{
	struct heap_frame now = { .code = then->code };

	python_fingerprint(memory, at, &now);
	return heap_frame_matches(then, &now);
}

static bool is_still_unchanged(struct memory *memory, const struct python_offsets *at,
			       const struct heap_frame *then)
{
	memory_forget(memory);
	return is_unchanged(memory, at, then);
}

/* A table that is too large gives no lines: a part of it could give wrong ones. */
static bool read_lines(struct memory *memory, const struct python_layout *layout, uint64_t code,
		       uint32_t first_line, struct line_ranges *ranges)
{
	const struct python_offsets *at = &layout->at;
	uint64_t lines = heap_word(memory, code + at->code_lines);
	uint64_t size = heap_word(memory, lines + at->bytes_size);
	uint8_t *table;
	bool done;

	if (!has_type(memory, at, lines, "bytes") || size > MAX_LINE_TABLE)
		return true;
	ranges->capacity = MIN(size + 1, MAX_LINE_RANGES);
	ranges->items = calloc(ranges->capacity, sizeof(*ranges->items));
	table = malloc(size + 1);
	done = ranges->items && table && memory_read(memory, table, size, lines + at->bytes_data);
	if (done)
		python_lines_decode(ranges, layout->minor, table, size, first_line);
	free(table);
	return done;
}

struct heap_code *python_read_code(struct memory *memory, const struct heap_layout *layout,
				   const struct heap_frame *frame)
{
	const struct python_offsets *at = &layout->python.at;
	uint32_t first_line = heap_number(memory, frame->code + at->code_first_line, 4);
	char name[HEAP_MAX_TEXT], file[HEAP_MAX_TEXT];
	struct line_ranges ranges = {};
	struct heap_code *code = NULL;

	if (!has_type(memory, at, frame->code, "code") || !is_unchanged(memory, at, frame) ||
	    !read_str(memory, at, heap_word(memory, frame->code + at->code_name), name) ||
	    !read_str(memory, at, heap_word(memory, frame->code + at->code_file), file))
		return NULL;
	/* From 3.13, the interpreter runs __init__() from a frame that checks the result. */
	if (!strcmp(name, "__init__") && !strcmp(file, "__init__"))
		*name = '\0';
	/* The process runs on, and may have freed the object while it was being read. */
	if (read_lines(memory, &layout->python, frame->code, first_line, &ranges) &&
	    is_still_unchanged(memory, at, frame))
		code = heap_code_new(name, file, ranges.count * sizeof(*ranges.items));
	if (code)
		code->first_line = first_line;
	if (code && ranges.count)
		memcpy(code->data + code->lines_at, ranges.items, code->lines_size);
	free(ranges.items);
	return code;
}

uint32_t python_code_line(const struct heap_code *code, const struct heap_layout *described,
			  const struct heap_frame *frame)
{
	const struct python_layout *layout = &described->python;
	uint32_t offset = frame->position;

	/* It is an offset in 3.9, an index in 3.10, and later the low half of an address. */
	if (layout->minor == 10)
		offset *= sizeof(uint16_t);
	else if (layout->minor > 10)
		offset -= frame->code + layout->at.code_instructions;
	if (offset > INT32_MAX)
		return code->first_line; /* it has yet to start */
	return python_lines_find((const void *)(code->data + code->lines_at),
				 code->lines_size / sizeof(struct line_range), offset);
}
