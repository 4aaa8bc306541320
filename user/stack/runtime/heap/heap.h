/* SPDX-License-Identifier: MIT */
/*
 * An interpreter keeps its frames on the heap, which has changed by the time asp sees a stack. So
 * asp finds each interpreter's layout and gives it to BPF, which walks the frames as it captures
 * the stack. Here those frames are named, and put between the native frames that ran them.
 *
 * A language needs a struct heap_language, a struct runtime made with HEAP_RUNTIME(), and a walk in
 * bpf/ that heap_layout.h and heap.bpf.h know.
 */
#pragma once

#include "stack/runtime.h"
#include "stack/runtime/heap/codes.h"

/* A language's state for all processes. */
struct heap_shared {
	struct interpreter *by_key;
	struct heap_codes codes;
	/* Of the stack being merged. */
	struct heap_frame sleeper[STACK_HEAP_FRAMES];
	const struct frame *named[STACK_HEAP_FRAMES];
};

struct heap_process {
	const struct heap_language *language;
	struct process *process;
	struct heap_shared *all;
	struct interpreter *interpreter;
	int err; /* why there is none */
	uint64_t tried_ns;
	bool has_run;         /* a stack has shown an evaluator */
	uint64_t next_thread; /* a guess for the next walk of a sleeper */
};

int heap_attach(const struct heap_language *language, struct heap_process *heap,
		struct heap_shared *all, struct process *process, const struct mapping *mapping);
void heap_detach(void *state);
void heap_release(void *shared);
int heap_merge(void *state, struct stack_merge *merge);

/* The steps of heap_merge(), for a language that places and names its frames itself. */

struct heap_sample {
	const struct heap_object *object; /* NULL if the interpreter has not been found */
	struct heap_stack stack;          /* all zeros if there are no frames to use */
	const struct heap_frame *frames;
};

const struct heap_object *heap_object_of(const struct heap_process *heap);
/* Those that BPF took, or of a sleeping thread those that it has now. Returns 0 or -ENOMEM. */
int heap_take_frames(struct heap_process *heap, const struct stack_merge *merge,
		     struct heap_sample *taken);
/* Gives the hint that says why the interpreter has not been found. */
void heap_explain(const struct heap_process *heap, const struct stack_merge *merge);

/* Members of a struct runtime. @attach_language passes its language on to heap_attach(). */
#define HEAP_RUNTIME(attach_language)                                                         \
	.state_size = sizeof(struct heap_process), .shared_size = sizeof(struct heap_shared), \
	.attach = (attach_language), .detach = heap_detach, .release = heap_release,          \
	.merge = heap_merge
