/* SPDX-License-Identifier: MIT */
/* For the targets of languages whose frames are on the heap. Link with --wrap=process_vm_readv. */
#pragma once

#include <string.h>

#include "fuzz.h"
#include "stack/runtime/heap/language.h"

static bool name_frame(const struct heap_language *language, struct heap_walk *walk,
		       struct heap_frame frame)
{
	struct heap_code *code = language->read_code(walk->memory, &walk->layout, &frame);

	if (!code)
		return false;
	fuzz_require(strlen(code->data) + 1 == code->file_at && code->file_at <= 3 * HEAP_MAX_TEXT);
	language->line(code, &walk->layout, &frame);
	free(code);
	/* With another fingerprint, it is another function's. */
	frame.code_hash = (frame.code_hash + 2) | 1;
	frame.name_hash = (frame.name_hash + 2) | 1;
	frame.file_hash = (frame.file_hash + 2) | 1;
	fuzz_require(!language->read_code(walk->memory, &walk->layout, &frame));
	return true;
}

/* The input is a program, whose segments stand for the memory of a process. */
static int fuzz_interpreter(const struct heap_language *language, struct heap_walk *walk,
			    const char *data, size_t size)
{
	struct heap_layout layout = { .id = 1 };
	struct memory memory = {};
	struct heap_stack heap;
	bool named = false;

	fuzz_load_program(data, size);
	if (language->read_layout(&memory, FUZZ_BASE, &layout))
		return -1;
	walk->memory = &memory;
	heap_walk_begin(walk, &layout, STACK_HEAP_FRAMES);
	language->walk(walk);
	heap = heap_walk_result(walk);
	fuzz_require(heap.depth <= STACK_HEAP_FRAMES);
	for (size_t i = 0; i < heap.depth && (fuzz_thorough || i < 8); i++)
		named |= name_frame(language, walk, walk->frames[i]);
	walk->memory = NULL;
	return named ? 0 : -1;
}
