// SPDX-License-Identifier: MIT
#include "stack/runtime/ruby/object.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "ruby_walk.h"

#define ARRAY_EMBEDDED_LENGTH_SHIFT 15
#define ID_SCOPE_SHIFT 4
#define IDS_PER_BLOCK 512 /* each has its String, and then its Symbol */
#define MAX_CLASS_VARIABLES 256

bool ruby_read_string(struct memory *memory, const struct ruby_layout *ruby, uint64_t string,
		      char text[HEAP_MAX_TEXT])
{
	struct ruby_text found = ruby_text_of(memory, &ruby->at, string);
	size_t size = MIN(found.size, HEAP_MAX_TEXT - 1);

	text[size] = '\0';
	return memory_read(memory, text, size, found.address) && *text;
}

/* 0 if there is none. */
static uint64_t array_item(struct memory *memory, const struct ruby_offsets *at, uint64_t array,
			   uint64_t index)
{
	uint64_t flags = ruby_flags(memory, array), items = array + at->array_embedded_items;
	uint64_t length = flags >> ARRAY_EMBEDDED_LENGTH_SHIFT & at->array_embedded_length_mask;

	if ((flags & RUBY_T_MASK) != RUBY_T_ARRAY)
		return 0;
	if (!(flags & RUBY_ARRAY_EMBEDDED)) {
		items = heap_word(memory, array + at->array_items);
		length = heap_word(memory, array + at->array_length);
	}
	return index < length ? heap_word(memory, items + index * sizeof(uint64_t)) : 0;
}

bool ruby_read_id(struct memory *memory, const struct ruby_layout *ruby, uint64_t id,
		  char text[HEAP_MAX_TEXT])
{
	const struct ruby_offsets *at = &ruby->at;
	uint64_t serial = id > at->last_operator_id ? id >> ID_SCOPE_SHIFT : id;
	uint64_t block =
		array_item(memory, at, heap_word(memory, ruby->symbols), serial / IDS_PER_BLOCK);

	return ruby_read_string(memory, ruby,
				array_item(memory, at, block, serial % IDS_PER_BLOCK * 2), text);
}

static bool id_is(struct memory *memory, const struct ruby_layout *ruby, uint64_t id,
		  const char *name)
{
	char text[HEAP_MAX_TEXT];

	return ruby_read_id(memory, ruby, id, text) && !strcmp(text, name);
}

static uint64_t variable_in_table(struct memory *memory, const struct ruby_layout *ruby,
				  uint64_t class, const char *name)
{
	const struct ruby_offsets *at = &ruby->at;
	uint64_t extension = heap_word(memory, class + at->class_extension);
	uint64_t table = heap_word(memory, extension + at->class_variables);
	uint64_t entries = heap_word(memory, table + at->table_entries);
	uint64_t count = heap_word(memory, table + at->table_nr_entries);
	struct {
		uint64_t hash, id, value;
	} entry;

	for (size_t i = 0; i < MIN(count, MAX_CLASS_VARIABLES); i++) {
		memory_read(memory, &entry, sizeof(entry), entries + i * sizeof(entry));
		if (entry.hash != UINT64_MAX /* deleted */ && id_is(memory, ruby, entry.id, name))
			return entry.value;
	}
	return 0;
}

/* A shape adds one variable to its parent's. The first is the root. */
static uint64_t variable_by_shape(struct memory *memory, const struct ruby_layout *ruby,
				  uint64_t class, const char *name)
{
	const struct ruby_offsets *at = &ruby->at;
	uint64_t values = heap_word(memory, class + at->class_variables);
	uint64_t number = ruby_flags(memory, class) >> 32;

	for (size_t i = 0; number && i < MAX_CLASS_VARIABLES; i++) {
		uint64_t shape = ruby->shapes + number * at->shape_size;
		uint64_t index = heap_number(memory, shape + at->shape_next_index, 4) - 1;

		if (id_is(memory, ruby, heap_word(memory, shape + at->shape_name), name))
			return heap_word(memory, values + index * sizeof(uint64_t));
		number = heap_number(memory, shape + at->shape_parent, 4);
	}
	return 0;
}

/* What is a member at @offset from 3.3 was a hidden instance variable before. */
static uint64_t class_member(struct memory *memory, const struct ruby_layout *ruby, uint64_t class,
			     size_t offset, const char *variable)
{
	uint64_t type = ruby_flags(memory, class) & RUBY_T_MASK;

	if (type != RUBY_T_CLASS && type != RUBY_T_MODULE)
		return 0;
	if (offset)
		return heap_word(memory, class + offset);
	return ruby->at.shape_size ? variable_by_shape(memory, ruby, class, variable)
				   : variable_in_table(memory, ruby, class, variable);
}

/* A class that no constant holds has its address for a name, or any text that it was given. */
static bool is_constant(const char *text)
{
	for (const unsigned char *at = (const void *)text; *at; at++) {
		if (isascii(*at) && !isalnum(*at) && !strchr("_:", *at))
			return false;
	}
	return !isascii(*text) || isupper(*text);
}

bool ruby_read_class_name(struct memory *memory, const struct ruby_layout *ruby, uint64_t class,
			  char text[HEAP_MAX_TEXT])
{
	uint64_t path = class_member(memory, ruby, class, ruby->at.class_path, "__classpath__");

	return ruby_read_string(memory, ruby, path, text) && is_constant(text);
}

uint64_t ruby_attached_object(struct memory *memory, const struct ruby_layout *ruby, uint64_t class)
{
	uint64_t flags = ruby_flags(memory, class);

	if ((flags & RUBY_T_MASK) != RUBY_T_CLASS || !(flags & ruby->at.class_singleton_flag))
		return 0;
	return class_member(memory, ruby, class, ruby->at.class_attached, "__attached__");
}
