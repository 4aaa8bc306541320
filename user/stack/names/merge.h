/* SPDX-License-Identifier: MIT */
/* The third step: a runtime puts the frames that it keeps on the heap among the native ones. */
#pragma once

#include "model/stack.h"
#include "stack/unwind/unwind.h"

struct stack_merge {
	const struct stack_sample *sample;
	const struct heap_frame *heap_frames;
	struct unwinder *unwinder; /* has the location of each native frame */
	struct stack_pool *pool;
	bool keep_plumbing; /* the interpreter's own native frames */
	enum step last;     /* how the stack ends; the runtime may change it */
	/* Both are root first, and end at these pointers. */
	const struct frame *const *native_end;
	const struct frame **merged_end;
	size_t depth, merged_depth;
};

/* Counted from the leaf, as locations are. */
static inline const struct frame *merge_native(const struct stack_merge *merge, size_t index)
{
	return *(merge->native_end - 1 - index);
}

/* Adds the caller of the frame that was put last. */
static inline void merge_put(struct stack_merge *merge, const struct frame *frame)
{
	if (merge->merged_depth < merge->unwinder->max_depth)
		*(merge->merged_end - ++merge->merged_depth) = frame;
	else
		merge->last = STEP_CUT;
}
