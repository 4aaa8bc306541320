/* SPDX-License-Identifier: MIT */
/*
 * How a language runtime plugs into the unwinding and naming of stacks. It recognizes a mapping,
 * is attached to the process that has it, and from then on is offered each frame of that process's
 * stacks. A frame that it steps over is also its to name. One that keeps its frames on the heap
 * merges them in afterwards. Every member is optional.
 *
 * To add one, write it in runtime/ and list it in runtime/runtimes.c. It may use all the other
 * folders; they know it only through this file.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct frame;
struct location;
struct mapping;
struct process;
struct stack_merge;
struct stack_pool;
struct unwinder;

struct runtime {
	const char *language; /* if it has a garbage-collected heap */

	/*
	 * Whether a mapping shows that its process uses this runtime. It is asked when the mapping
	 * appears, and again when a stack has had its image loaded. It must not read anything.
	 */
	bool (*recognize)(const struct mapping *mapping);

	/* Each attached process has this much @state, zeroed at first, until it execs or ends. */
	size_t state_size;
	/* All of them have this much @shared, from the first to be attached until asp ends. */
	size_t shared_size;
	/* Called for each mapping that was recognized. Fails only for lack of memory. */
	int (*attach)(void *state, void *shared, struct process *process,
		      const struct mapping *mapping);
	void (*detach)(void *state);
	void (*release)(void *shared);

	/* Moves the cursor to the caller of the frame @at. Returns an enum step, or -ENOMEM. */
	int (*step)(void *state, struct unwinder *unwinder, const struct location *at);
	/* Unless those frames are named from their file, as native ones are. NULL for no memory. */
	const struct frame *(*name)(void *state, struct stack_pool *pool,
				    const struct location *at);
	/* Rewrites a named stack, or leaves it by putting no frame. Returns 0 or -ENOMEM. */
	int (*merge)(void *state, struct stack_merge *merge);
	/* What to tell the user when its generated code has no names. */
	const char *jit_hint;

	/* Whether a function of that name has no caller. It applies to every file. */
	bool (*is_thread_root)(const char *function);
};

/* In the order in which they are offered a frame, and ending with NULL. */
extern const struct runtime *const runtimes[];
