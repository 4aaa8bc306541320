/* SPDX-License-Identifier: MIT */
/* Names an interpreter's frames. A function's code is read once for a process and its forks. */
#pragma once

#include "model/stack.h"
#include "stack/maps/process.h"
#include "stack/runtime/heap/language.h"

#define HEAP_NAME_CACHE_BITS 12

struct code_key {
	uint64_t address, scope, file;
	uint32_t interpreter, code_hash, name_hash, file_hash;
};

/* With only its language set, it is empty. */
struct heap_codes {
	const struct heap_language *language;
	struct known_code *by_key;
	size_t bytes;
	uint64_t nr_sweeps; /* of the pool, when the slots were filled */
	struct name_slot {
		struct code_key key;
		uint32_t position;
		const struct frame *frame;
	} slots[1 << HEAP_NAME_CACHE_BITS];
};

/* Stands for a function whose name is not known. NULL if out of memory. */
const struct frame *heap_unnamed_frame(const struct heap_language *language,
				       struct stack_pool *pool);

/*
 * Gives each of @depth @frames its entry in @named, which is NULL if it runs no function. Returns
 * how many had to stay unnamed, or -ENOMEM.
 */
int heap_codes_resolve(struct heap_codes *codes, struct stack_pool *pool, struct process *process,
		       const struct heap_object *object, const struct heap_frame *frames,
		       size_t depth, const struct frame **named);
void heap_codes_clear(struct heap_codes *codes);
