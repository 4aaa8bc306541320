/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * What each interpreter's walk over a thread's frames is made of. BPF runs a walk on the current
 * thread, and asp runs the same code on threads that are asleep. The process may have put anything
 * in its memory, so every loop is a heap_loop(), with a bound.
 */
#pragma once

#include "heap_layout.h"
#include "stack.h"

#define FINGERPRINT_TEXT_WORDS 6

struct memory;

/*
 * In BPF this is in a map, where the verifier knows no values. On the stack, older verifiers would
 * remove the branches that a loop's first turn cannot take, and newer ones follow every turn.
 */
struct heap_walk {
	struct memory *memory; /* not for BPF */
	struct heap_layout layout;
	__u64 thread_pointer;
	__u64 pc, sp, fp;
	__u64 lr;        /* 0 where calls push their return address */
	__u64 opline;    /* the register in which PHP keeps its position; 0 for a sleeper */
	__u64 stack_end; /* of the part that is copied */
	__u64 thread;    /* the interpreter's state for it: at first a guess, which may be stale */
	__u64 frame; /* the next to visit; 0 after the outermost. Otherwise the walk broke off */
	union {
		struct python_cursor python;
		struct node_cursor node;
		struct php_cursor php;
		struct ruby_cursor ruby;
	};
	__u32 pid, tid;
	__u32 max_depth;
	struct heap_stack stack;
	struct heap_frame frames[STACK_HEAP_FRAMES];
};

/* One turn of a loop. */
typedef long heap_turn(__u64 index, struct heap_walk **walk);

enum {
	WALK_ON,
	WALK_STOP,
};

#ifdef __bpf__

/* A walk's function is not static, so that it is verified once, and on its own. */
#define HEAP_WALKER __noinline

/* By fingerprint. A clash only has asp read that code a little later. */
static bool code_seen[16384];

static __always_inline bool heap_code_is_new(const struct heap_frame *frame)
{
	bool *seen = &code_seen[(frame->code_hash + frame->name_hash + frame->file_hash) %
				sizeof(code_seen)];

	if (*seen)
		return false;
	*seen = true;
	return true;
}

/* If it fails, it fills @to with zeros. */
static __always_inline bool heap_read(struct memory *memory, void *to, __u32 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (void *)address);
}

static __always_inline void heap_loop(__u32 max_turns, heap_turn *turn, struct heap_walk *walk)
{
	bpf_loop(max_turns, turn, &walk, 0);
}

#else

#include "stack/runtime/memory.h"

#define HEAP_WALKER static inline
#define heap_code_is_new(frame) false
#define heap_read memory_read

static inline void heap_loop(__u32 max_turns, heap_turn *turn, struct heap_walk *walk)
{
	for (__u32 i = 0; i < max_turns && turn(i, &walk) == WALK_ON; i++)
		;
}

#endif

/* A little-endian number of @size bytes; 0 if it cannot be read. */
static __always_inline __u64 heap_number(struct memory *memory, __u64 address, __u32 size)
{
	__u64 number = 0;

	heap_read(memory, &number, size, address);
	return number;
}

static __always_inline __u64 heap_word(struct memory *memory, __u64 address)
{
	return heap_number(memory, address, sizeof(__u64));
}

static __always_inline __u64 heap_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Of the size and the end of a text, where names and paths differ most. 0 if it is unreadable. */
static __always_inline __u32 heap_hash_text(struct memory *memory, __u64 text, __u64 size)
{
	__u64 words[FINGERPRINT_TEXT_WORDS] = {}, hash = size, end = text + size;

	if (size > sizeof(words))
		size = sizeof(words);
	asm volatile("" : "+r"(size)); /* so that the verifier sees the bound on this register */
	if (!heap_read(memory, words, size, end - size))
		return 0;
	for (int i = 0; i < FINGERPRINT_TEXT_WORDS; i++)
		hash = heap_mix(hash, words[i]);
	return hash | 1;
}

/* Adds the caller of the frame that was added last. Returns whether there was room. */
static __always_inline bool heap_add_frame(struct heap_walk *walk, const struct heap_frame *frame)
{
	__u64 depth = walk->stack.depth;

	if (depth >= walk->max_depth) {
		walk->stack.flags |= STACK_HEAP_CUT;
		return false;
	}
	walk->frames[depth % STACK_HEAP_FRAMES] = *frame;
	walk->stack.depth = depth + 1;
	if (heap_code_is_new(frame))
		walk->stack.flags |= STACK_NEW_CODE;
	return true;
}

static __always_inline void heap_walk_begin(struct heap_walk *walk,
					    const struct heap_layout *layout, __u32 max_depth)
{
	walk->layout = *layout;
	walk->frame = 0;
	walk->max_depth = max_depth;
	walk->stack = (struct heap_stack){ .interpreter = layout->id };
}

/* A walk that broke off has no frames to use. */
static __always_inline struct heap_stack heap_walk_result(const struct heap_walk *walk)
{
	if (!walk->stack.depth || (walk->frame && !(walk->stack.flags & STACK_HEAP_CUT)))
		return (struct heap_stack){};
	return walk->stack;
}
