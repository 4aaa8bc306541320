// SPDX-License-Identifier: MIT
#include "stack/runtime/php/read.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "php_walk.h"
#include "util.h"

#define HASH_TABLE_BUCKETS 16
#define GC_TYPE_MASK 15
#define IS_STRING 6
#define IS_STR_INTERNED (1 << 6)

static const struct php_offsets known_offsets[] = {
#include "stack/runtime/php/layouts.def"
};

int php_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout)
{
	uint64_t modules = memory_find_export(memory, base, "module_registry");
	uint64_t globals = memory_find_export(memory, base, "executor_globals");
	struct {
		uint32_t size, api;
		uint8_t debug;
	} core;

	if (!modules || !memory_find_export(memory, base, PHP_EVALUATOR))
		return -ENOENT;
	if (!globals) /* a thread-safe build has them for each thread */
		return -ENOTSUP;
	/* Until PHP has started, there is no first module. */
	if (!memory_read(memory, &core, sizeof(core),
			 heap_word(memory, heap_word(memory, modules + HASH_TABLE_BUCKETS))))
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(known_offsets); i++) {
		if (known_offsets[i].api == core.api && !core.debug) {
			layout->walker = WALK_PHP;
			layout->php = (struct php_layout){ globals, known_offsets[i] };
			return 0;
		}
	}
	return core.size == 0 || core.size > 4096 ? -ENOENT : -ENOTSUP;
}

void php_walk_sleeper(struct heap_walk *walk)
{
	php_walk(walk);
}

/* Cuts what does not fit. If BPF could not hash it, it must be interned, as names are. */
static bool read_string(struct memory *memory, const struct php_offsets *at, uint64_t string,
			uint32_t hash, char text[HEAP_MAX_TEXT])
{
	uint32_t type = heap_number(memory, string + at->string_type, 4);
	uint64_t length = heap_word(memory, string + at->string_length);

	length = MIN(length, HEAP_MAX_TEXT - 1);
	text[length] = '\0';
	if (!length || !memory_read(memory, text, length, string + at->string_text))
		return false;
	if (!(hash & 1))
		return (type & GC_TYPE_MASK) == IS_STRING && type & IS_STR_INTERNED;
	/* The process runs on. A string that it has freed still serves, until it is overwritten. */
	if (php_hash_string(memory, at, string) != hash)
		return false;
	memory_forget(memory);
	return php_hash_string(memory, at, string) == hash;
}

struct heap_code *php_read_code(struct memory *memory, const struct heap_layout *layout,
				const struct heap_frame *frame)
{
	const struct php_offsets *at = &layout->php.at;
	char class[HEAP_MAX_TEXT] = "", function[HEAP_MAX_TEXT], file[HEAP_MAX_TEXT] = "";
	char name[2 * HEAP_MAX_TEXT + 1];

	if (frame->file && !read_string(memory, at, frame->file, frame->file_hash, file))
		return NULL;
	/* The code outside functions has no name but its file's. */
	if (frame->code == frame->file)
		return heap_code_new(basename(file), file, 0);
	if (!read_string(memory, at, frame->code, frame->name_hash, function) ||
	    (frame->scope && !read_string(memory, at, php_class_name(memory, at, frame->scope),
					  frame->code_hash, class)))
		return NULL;
	/* A closure that stands for __call() is like a built-in, but is named from the caller's
	 * data. */
	if (!frame->file &&
	    !(heap_number(memory, frame->code + at->string_type, 4) & IS_STR_INTERNED))
		return heap_code_new("", "", 0);
	/* From 8.4, a closure's name tells where it is. */
	if (!*class || !strncmp(function, "{closure:", strlen("{closure:")))
		return heap_code_new(function, file, 0);
	snprintf(name, sizeof(name), "%s::%s", class, strchr(function, '{') ?: function);
	return heap_code_new(name, file, 0);
}

uint32_t php_code_line(const struct heap_code *code, const struct heap_layout *layout,
		       const struct heap_frame *frame)
{
	return frame->position;
}
