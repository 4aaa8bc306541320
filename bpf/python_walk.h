/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The walk over a CPython thread's frames. */
#pragma once

#include "heap_walk.h"

#define PYTHON_MAX_THREADS 4096
/* On arm64, a pthread_t lies a little below the thread pointer. On x86-64 they are equal. */
#define PTHREAD_MAX_SIZE 4096
/* From 3.12, a frame with this owner or a later one only marks a call from C. */
#define FRAME_OWNED_BY_C 3
/* From 3.14, these bits of a reference say how it is counted. */
#define REFERENCE_TAGS 3ULL

/* In these, each call from C has a _PyCFrame on the native stack, which leads to its frames. */
static __always_inline bool python_has_cframes(const struct python_layout *layout)
{
	return layout->minor == 11 || layout->minor == 12;
}

/* Whether @thread is the state of the walk's thread, and has frames. If so, goes to the first. */
static __always_inline bool python_enter_thread(struct heap_walk *walk, __u64 thread)
{
	const struct python_layout *layout = &walk->layout.python;

	if (walk->thread_pointer - heap_word(walk->memory, thread + layout->at.thread_id) >=
	    PTHREAD_MAX_SIZE)
		return false;
	walk->frame = heap_word(walk->memory, thread + layout->at.thread_frame);
	if (python_has_cframes(layout)) {
		walk->python.cframe = walk->frame;
		walk->frame =
			heap_word(walk->memory, walk->python.cframe + layout->at.cframe_frame);
	}
	walk->thread = thread;
	return walk->frame;
}

/* The same for a @guess, which may have been freed: its list must still lead to it. */
static __always_inline bool python_try_thread(struct heap_walk *walk, __u64 guess)
{
	const struct python_offsets *at = &walk->layout.python.at;
	__u64 link;

	if (!guess)
		return false;
	link = heap_word(walk->memory, guess + at->thread_previous);
	if (link)
		link += at->thread_next;
	else
		link = heap_word(walk->memory, guess + at->thread_interpreter) +
		       at->interpreter_threads;
	return heap_word(walk->memory, link) == guess && python_enter_thread(walk, guess);
}

/* Looks at one thread of one of the process's interpreters. */
static inline long python_search(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	const struct python_offsets *at = &walk->layout.python.at;

	if (walk->thread) {
		if (python_enter_thread(walk, walk->thread))
			return WALK_STOP;
		walk->thread = heap_word(walk->memory, walk->thread + at->thread_next);
		return WALK_ON;
	}
	if (!walk->python.interpreter)
		return WALK_STOP;
	walk->thread = heap_word(walk->memory, walk->python.interpreter + at->interpreter_threads);
	walk->python.interpreter =
		heap_word(walk->memory, walk->python.interpreter + at->interpreter_next);
	return WALK_ON;
}

/* The state of a str has two bits for interning, three for the kind, then "compact" and "ASCII". */
#define STR_KIND(state) ((state) >> 2 & 7)
#define STR_IS_COMPACT(state) ((state) >> 5 & 1)

static __always_inline __u64 python_str_text(const struct python_offsets *at, __u64 str, __u8 state)
{
	return str + (state >> 6 & 1 ? at->str_ascii_text : at->str_other_text);
}

static __always_inline __u32 python_hash_str(struct memory *memory, const struct python_offsets *at,
					     __u64 str)
{
	__u8 state = heap_number(memory, str + at->str_state, 1);
	__u64 size = heap_word(memory, str + at->str_length) * STR_KIND(state);

	return state ? heap_hash_text(memory, python_str_text(at, str, state), size) : 0;
}

/* A code object may be freed, and another take its address, before asp comes to read it. */
static __always_inline void
python_fingerprint(struct memory *memory, const struct python_offsets *at, struct heap_frame *frame)
{
	__u64 name = heap_word(memory, frame->code + at->code_name);
	__u64 file = heap_word(memory, frame->code + at->code_file);
	__u64 hash = heap_mix(name, heap_word(memory, frame->code + at->code_lines));

	hash = heap_mix(hash, heap_number(memory, frame->code + at->code_first_line, 4));
	frame->code_hash = heap_mix(hash, file);
	frame->name_hash = python_hash_str(memory, at, name);
	frame->file_hash = python_hash_str(memory, at, file);
}

/*
 * A _PyCFrame is put to use a few instructions before it is filled in, and may then lead to frames
 * of the past. Returns whether the step from @frame to @caller agrees with the next _PyCFrame.
 */
static __always_inline bool python_leave_cframe(struct heap_walk *walk,
						const struct heap_frame *frame, __u64 caller)
{
	const struct python_offsets *at = &walk->layout.python.at;

	if (!frame->native)
		return caller;
	walk->python.cframe = heap_word(walk->memory, walk->python.cframe + at->cframe_previous);
	return caller == heap_word(walk->memory, walk->python.cframe + at->cframe_frame);
}

/* Adds walk->frame and moves to its caller. */
static inline long python_step(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	const struct python_layout *layout = &walk->layout.python;
	const struct python_offsets *at = &layout->at;
	__u64 address = walk->frame, caller;
	__u8 entry = heap_number(walk->memory, address + at->frame_entry, 1);
	struct heap_frame frame = {};

	if (layout->minor >= 12 && entry >= FRAME_OWNED_BY_C) {
		frame.native = address;
	} else {
		frame.code = heap_word(walk->memory, address + at->frame_code) & ~REFERENCE_TAGS;
		if (!frame.code)
			return WALK_STOP;
		frame.position = heap_number(walk->memory, address + at->frame_position, 4);
		python_fingerprint(walk->memory, at, &frame);
	}
	caller = heap_word(walk->memory, address + at->frame_previous);
	if (layout->minor < 11) /* each Python call is also a call in C */
		frame.native = HEAP_NEXT_EVALUATOR;
	else if (layout->minor == 11 && entry)
		frame.native = walk->python.cframe;
	if (!heap_add_frame(walk, &frame) ||
	    (python_has_cframes(layout) && !python_leave_cframe(walk, &frame, caller)))
		return WALK_STOP;
	walk->frame = caller;
	return caller ? WALK_ON : WALK_STOP;
}

HEAP_WALKER int python_walk(struct heap_walk *walk)
{
	if (!walk)
		return 0;
	if (!python_try_thread(walk, walk->thread)) {
		const struct python_layout *layout = &walk->layout.python;

		walk->thread = 0;
		walk->python.interpreter =
			heap_word(walk->memory, layout->runtime + layout->at.runtime_interpreters);
		heap_loop(PYTHON_MAX_THREADS, python_search, walk);
	}
	if (walk->frame)
		heap_loop(STACK_HEAP_FRAMES + 1, python_step, walk);
	return 0;
}
