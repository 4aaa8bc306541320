// SPDX-License-Identifier: MIT
#include "stack/runtime/hotspot/method.h"

#include <stdlib.h>
#include <sys/param.h>

#include "stack/runtime/hotspot/unsigned5.h"
#include "util.h"

#define HAS_LINES 1
#define MAX_LINES_BYTES (64 << 10)
/* An entry is one byte with two small steps, or this byte and two numbers. */
#define LONG_STEP 0xff
#define LINE_STEP_BITS 3
/* What a hidden class has after its name, which differs from run to run. */
#define ADDRESS_SUFFIX "+0x"

/* Cut to fit. False if it is empty. */
static bool read_symbol(struct memory *memory, const struct hotspot_offsets *at, uint64_t symbol,
			char text[JAVA_MAX_TEXT])
{
	size_t length = MIN(memory_u16(memory, symbol + at->symbol_length), JAVA_MAX_TEXT - 1);

	memory_read(memory, text, length, symbol + at->symbol_body);
	text[length] = '\0';
	return length && strlen(text) == length;
}

static bool read_constant(struct memory *memory, const struct hotspot_offsets *at, uint64_t pool,
			  uint16_t index, char text[JAVA_MAX_TEXT])
{
	return index && index < memory_u32(memory, pool + at->pool_length) &&
	       read_symbol(memory, at,
			   memory_u64(memory, pool + at->sizeof_pool + index * sizeof(uint64_t)),
			   text);
}

/* Applies the next entry of a table of lines. False at its end. */
static bool next_line(struct unsigned5_stream *stream, uint32_t *bci, uint32_t *line)
{
	uint8_t step = unsigned5_byte(stream);

	if (step == LONG_STEP) {
		*bci += unsigned5_read_signed(stream);
		*line += unsigned5_read_signed(stream);
	} else {
		*bci += step >> LINE_STEP_BITS;
		*line += step & ((1 << LINE_STEP_BITS) - 1);
	}
	return step && stream->at <= stream->size;
}

/* The table has no length, so this reads on until its end has come. Returns its size, or 0. */
static size_t read_lines(struct memory *memory, uint32_t version, uint64_t address,
			 uint8_t bytes[MAX_LINES_BYTES])
{
	struct unsigned5_stream stream = { .bytes = bytes, .version = version };
	uint32_t bci = 0, line = 0;

	for (;;) {
		size_t more = MEMORY_BLOCK - (address + stream.size) % MEMORY_BLOCK, entry;

		if (stream.size + more > MAX_LINES_BYTES ||
		    !memory_read(memory, bytes + stream.size, more, address + stream.size))
			return 0;
		stream.size += more;
		do
			entry = stream.at;
		while (next_line(&stream, &bci, &line));
		if (stream.at <= stream.size)
			return stream.at;
		stream.at = entry;
	}
}

/* "com/shop/Cart" gives its package to the file, and then becomes "com.shop.Cart". */
static void qualify(char *class, const char *source, char file[JAVA_MAX_TEXT])
{
	const char *last_slash = strrchr(class, '/');

	*file = '\0';
	if (*source)
		text_append(file, JAVA_MAX_TEXT, "%.*s%s",
			    last_slash ? (int)(last_slash + 1 - class) : 0, class, source);
	*(strstr(class, ADDRESS_SUFFIX) ?: strchr(class, '\0')) = '\0';
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
}

struct java_method *java_method_read(struct memory *memory, const struct hotspot_layout *layout,
				     uint64_t address)
{
	const struct hotspot_offsets *at = &layout->at;
	uint64_t constant = memory_u64(memory, address + at->method_const);
	uint64_t pool = memory_u64(memory, constant + at->const_constants);
	uint64_t class = memory_u64(memory, pool + at->pool_holder);
	uint64_t source_index_at =
		(layout->version == 11 ? class : pool) + at->source_file_name_index;
	char name[JAVA_MAX_TEXT], own[JAVA_MAX_TEXT], source[JAVA_MAX_TEXT], file[JAVA_MAX_TEXT];
	struct java_method head = { .address = address, .bytecode = constant + at->sizeof_const };
	uint8_t lines[MAX_LINES_BYTES];
	struct java_method *method;

	/* Stray memory hardly leads back to itself. A class that was redefined has a newer pool. */
	if (memory_u64(memory, memory_u64(memory, class + at->klass_constants) + at->pool_holder) !=
	    class)
		return NULL;
	if (!read_symbol(memory, at, memory_u64(memory, class + at->klass_name), name) ||
	    !read_constant(memory, at, pool, memory_u16(memory, constant + at->const_name_index),
			   own))
		return NULL;
	if (!read_constant(memory, at, pool, memory_u16(memory, source_index_at), source))
		*source = '\0';
	qualify(name, source, file);
	text_append(name, sizeof(name), ".%s", own);

	head.bytecode_size = memory_u16(memory, constant + at->const_code_size);
	if (memory_u8(memory, constant + at->const_flags) & HAS_LINES)
		head.lines_size = read_lines(memory, layout->version,
					     head.bytecode + head.bytecode_size, lines);
	head.file_at = strlen(name) + 1;
	head.lines_at = head.file_at + strlen(file) + 1;
	head.size = roundup(sizeof(head) + head.lines_at + head.lines_size, _Alignof(typeof(head)));
	method = calloc(1, head.size);
	if (!method)
		return NULL;
	*method = head;
	memcpy(method->data, name, head.file_at);
	memcpy(method->data + head.file_at, file, head.lines_at - head.file_at);
	memcpy(method->data + head.lines_at, lines, head.lines_size);
	return method;
}

/* Each entry gives the bytecode at which a line begins. They need not be in order. */
uint32_t java_method_line(const struct java_method *method, uint32_t version, int32_t bci)
{
	struct unsigned5_stream stream = { (const uint8_t *)method->data + method->lines_at,
					   method->lines_size, 0, version };
	uint32_t start = 0, line = 0, best_start = 0, best_line = 0;

	while (bci >= 0 && next_line(&stream, &start, &line)) {
		if (start == (uint32_t)bci)
			return line;
		if (start < (uint32_t)bci && start >= best_start) {
			best_start = start;
			best_line = line;
		}
	}
	return best_line;
}
