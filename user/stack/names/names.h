/* SPDX-License-Identifier: MIT */
/*
 * The second step: a location in, an interned frame out. Each offset in an image is looked up and
 * demangled once, for all the processes that map it.
 */
#pragma once

#include "model/stack.h"
#include "stack/unwind/unwind.h"

#define NAME_CACHE_BITS 15

/* Of fixed size: a name replaces whichever was in its slot. */
struct names {
	struct stack_pool *pool;
	unsigned int nr_hostile;             /* images whose names were too slow to demangle */
	struct file_loader *loader;          /* for hints */
	struct ratelimit reads, dwarf_reads; /* of what is kept in its file */
	uint64_t nr_sweeps;                  /* of the pool, when the slots were filled */
	struct cached_name {
		uint64_t image_serial : 63, is_thread_root : 1;
		uint64_t offset;
		const char *alias;
		const struct frame *frame;
		const struct stack *inlined; /* in that frame, or NULL */
	} slots[1 << NAME_CACHE_BITS];
	/* Of the stack that was named last, in order. */
	struct inlined_calls {
		size_t location;
		const struct stack *calls;
	} * inlined;
	size_t nr_inlined, inlined_capacity;
	struct source source;
};

/*
 * Fills the frames before @end, root first. If it meets a function known by name to start threads,
 * it stops there and sets @reached_root. Returns how many, or -ENOMEM.
 */
int names_resolve(struct names *names, const struct location *locations, size_t depth,
		  const struct frame **end, bool *reached_root);
/*
 * Gives each call that was inlined in those @depth frames a frame and a location of its own, as far
 * as the unwinder's depth allows. Returns the depth that all would take.
 */
size_t names_add_inlined(struct names *names, struct unwinder *unwinder, const struct frame **end,
			 size_t depth);
void names_clear(struct names *names);
