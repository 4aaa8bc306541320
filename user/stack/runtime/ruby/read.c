// SPDX-License-Identifier: MIT
#include "stack/runtime/ruby/read.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ruby_walk.h"
#include "stack/runtime/ruby/object.h"
#include "util.h"

/* How far from the library's end its variables lie, and from the start of the VM its shapes. */
#define MAX_DATA_SIZE (512 << 10)
#define MAX_VM_SIZE 1024
#define METHOD_TYPE_MASK 15 /* of a definition's first byte */
#define METHOD_TYPE_ISEQ 0
#define MAX_CODE_WORDS (64 << 10)

static const struct ruby_offsets known_offsets[] = {
#include "stack/runtime/ruby/layouts.def"
};

/* No version exports ruby_global_symbols. An operator's ID is its character, which reveals it. */
static bool find_symbols(struct memory *memory, uint64_t base, struct ruby_layout *ruby)
{
	uint64_t end = memory_object_end(memory, base) & ~7ULL;
	char text[HEAP_MAX_TEXT];

	for (size_t back = 8; back <= MIN(end - base, MAX_DATA_SIZE); back += 8) {
		uint64_t value = heap_word(memory, end - back);

		if (value < MEMORY_BLOCK || value % 8)
			continue;
		ruby->symbols = end - back;
		if (ruby_read_id(memory, ruby, '+', text) && !strcmp(text, "+"))
			return true;
	}
	return false;
}

static bool names_object(struct memory *memory, const struct ruby_layout *ruby, uint64_t object)
{
	char name[HEAP_MAX_TEXT];

	return ruby_read_class_name(memory, ruby, object, name) && !strcmp(name, "Object");
}

/* Their place in the VM depends on the C library's mutexes. */
static void find_shapes(struct memory *memory, uint64_t base, struct ruby_layout *ruby,
			uint64_t object)
{
	uint64_t vm = heap_word(memory, memory_find_export(memory, base, "ruby_current_vm_ptr"));

	for (size_t at = 0; at < MAX_VM_SIZE && !names_object(memory, ruby, object); at += 8)
		ruby->shapes = heap_word(memory, vm + at);
}

static const struct ruby_offsets *offsets_of(struct memory *memory, uint64_t base, uint64_t version)
{
	uint64_t number =
		heap_number(memory, version, 4) * 100 + heap_number(memory, version + 4, 4);
	char description[32] = "";

	/* Layouts change up to the release: "ruby 3.4.0dev", "preview1" or "rc1". */
	memory_read(memory, description, sizeof(description) - 1,
		    memory_find_export(memory, base, "ruby_description"));
	if (strstr(description, "dev") || strstr(description, "preview") ||
	    strstr(description, "rc"))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(known_offsets); i++) {
		if (known_offsets[i].version == number)
			return &known_offsets[i];
	}
	return NULL;
}

int ruby_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout)
{
	uint64_t version = memory_find_export(memory, base, "ruby_api_version"), object;
	const struct ruby_offsets *at = version ? offsets_of(memory, base, version) : NULL;
	struct ruby_layout *ruby = &layout->ruby;

	if (!at)
		return version ? -ENOTSUP : -ENOENT;
	/* Ruby is still starting until it has made this class, which comes well after Object. */
	if (!heap_word(memory, memory_find_export(memory, base, "rb_cThread")))
		return -ENOENT;
	object = heap_word(memory, memory_find_export(memory, base, "rb_cObject"));
	layout->walker = WALK_RUBY;
	*ruby = (struct ruby_layout){ .at = *at };
	if (!find_symbols(memory, base, ruby))
		return -ENOTSUP;
	if (at->shape_size)
		find_shapes(memory, base, ruby, object);
	return names_object(memory, ruby, object) ? 0 : -ENOTSUP;
}

void ruby_walk_sleeper(struct heap_walk *walk)
{
	walk->layout.ruby.context_offset = (int64_t)walk->thread;
	ruby_walk(walk);
	walk->thread = walk->layout.ruby.context_offset;
}

/* "Cart#" for a method of its instances, "Cart." for one of its own, or else nothing. */
static void read_owner(struct memory *memory, const struct ruby_layout *ruby, uint64_t method,
		       char text[HEAP_MAX_TEXT + 1])
{
	uint64_t owner = heap_word(memory, method + ruby->at.method_owner);
	uint64_t attached = ruby_attached_object(memory, ruby, owner);

	if (ruby_read_class_name(memory, ruby, attached ?: owner, text))
		memcpy(text + strlen(text), attached ? "." : "#", 2);
	else
		*text = '\0';
}

static struct heap_code *read_c_method(struct memory *memory, const struct ruby_layout *ruby,
				       uint64_t method)
{
	uint64_t definition = heap_word(memory, method + ruby->at.method_definition);
	char name[2 * HEAP_MAX_TEXT];

	read_owner(memory, ruby, method, name);
	if (!ruby_read_id(memory, ruby, heap_word(memory, definition + ruby->at.definition_id),
			  name + strlen(name)))
		return NULL;
	return heap_code_new(name, "", 0);
}

/*
 * An index says at which words of the code a new entry of lines begins. For the first 54 it has the
 * count so far, in 7 bits each. For the rest it has blocks of 512 bits, each after two counts.
 */
static uint64_t entries_up_to(struct memory *memory, uint64_t index, size_t word, uint64_t before)
{
	enum {
		PER_WORD = 9,
		COUNTED = 6 * PER_WORD,
		BLOCK_WORDS = 2 + 512 / 64
	};
	size_t bit = word - COUNTED, at = COUNTED / PER_WORD + bit / 512 * BLOCK_WORDS + 2;

	if (word < COUNTED)
		return heap_word(memory, index + word / PER_WORD * 8) >> word % PER_WORD * 7 & 0x7f;
	return before + (heap_word(memory, index + (at + bit % 512 / 64) * 8) >> bit % 64 & 1);
}

/* Fills in the line of each word of the code. */
static void read_lines(struct memory *memory, const struct ruby_offsets *at, uint64_t body,
		       struct heap_code *code)
{
	uint64_t entries = heap_word(memory, body + at->body_lines), count = 1;
	uint64_t nr_entries = heap_number(memory, body + at->body_nr_lines, 4);
	uint64_t index = heap_word(memory, body + at->body_line_index);

	for (size_t word = 0; word < code->lines_size / sizeof(int32_t); word++) {
		int32_t line = 0;

		if (nr_entries > 1)
			count = entries_up_to(memory, index, word, count);
		if (count - 1 < nr_entries)
			memory_read(memory, &line, sizeof(line),
				    entries + (count - 1) * at->line_size);
		line = MAX(line, 0);
		memcpy(code->data + code->lines_at + word * sizeof(line), &line, sizeof(line));
	}
}

/* The label "block in total" ends with the base label, "total", and the owner goes before that. */
static struct heap_code *read_iseq(struct memory *memory, const struct ruby_layout *ruby,
				   const struct heap_frame *frame)
{
	const struct ruby_offsets *at = &ruby->at;
	uint64_t body = heap_word(memory, frame->code + at->iseq_body);
	uint64_t definition = heap_word(memory, frame->scope + at->method_definition);
	uint64_t nr_words = heap_number(memory, body + at->body_size, 4);
	char label[HEAP_MAX_TEXT], base[HEAP_MAX_TEXT], file[HEAP_MAX_TEXT];
	char owner[HEAP_MAX_TEXT + 1] = "", name[3 * HEAP_MAX_TEXT];
	struct heap_code *code;
	size_t start = 0;

	if ((ruby_flags(memory, frame->code) & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ ||
	    !ruby_read_string(memory, ruby, heap_word(memory, body + at->body_label), label))
		return NULL;
	if (!ruby_read_string(memory, ruby, ruby_path(memory, at, body), file))
		*file = '\0';
	if (frame->scope &&
	    (heap_number(memory, definition, 1) & METHOD_TYPE_MASK) == METHOD_TYPE_ISEQ &&
	    ruby_read_string(memory, ruby, heap_word(memory, body + at->body_base_label), base) &&
	    strlen(base) <= strlen(label)) {
		start = strlen(label) - strlen(base);
		read_owner(memory, ruby, frame->scope, owner);
	}
	snprintf(name, sizeof(name), "%.*s%s%s", (int)start, label, owner, label + start);
	code = heap_code_new(name, file, MIN(nr_words, MAX_CODE_WORDS) * sizeof(int32_t));
	if (code)
		read_lines(memory, at, body, code);
	return code;
}

static bool is_unchanged(struct memory *memory, const struct ruby_offsets *at,
			 const struct heap_frame *then)
{
	struct heap_frame now = { .code = then->code, .scope = then->scope };

	if (now.scope && (ruby_flags(memory, now.scope) & RUBY_IMEMO_MASK) != RUBY_IMEMO_METHOD)
		return false;
	ruby_fingerprint(memory, at, &now);
	return heap_frame_matches(then, &now);
}

struct heap_code *ruby_read_code(struct memory *memory, const struct heap_layout *layout,
				 const struct heap_frame *frame)
{
	const struct ruby_layout *ruby = &layout->ruby;
	struct heap_code *code;

	if (!is_unchanged(memory, &ruby->at, frame))
		return NULL;
	code = frame->code == frame->scope ? read_c_method(memory, ruby, frame->scope)
					   : read_iseq(memory, ruby, frame);
	/* The process runs on, and may have freed it while it was being read. */
	memory_forget(memory);
	if (is_unchanged(memory, &ruby->at, frame))
		return code;
	free(code);
	return NULL;
}

/* The position is just past the instruction that is running. */
uint32_t ruby_code_line(const struct heap_code *code, const struct heap_layout *layout,
			const struct heap_frame *frame)
{
	size_t word = frame->position ? frame->position - 1 : 0;
	uint32_t line = 0;

	if (word < code->lines_size / sizeof(line))
		memcpy(&line, code->data + code->lines_at + word * sizeof(line), sizeof(line));
	return line;
}
