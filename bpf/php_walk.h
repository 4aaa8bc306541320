/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The walk over PHP's frames. A closure or a script is a function only until its request ends, but
 * opcache keeps their strings. So a frame's code is the string of its name, or else of its file.
 */
#pragma once

#include "heap_walk.h"

/* A chain of n generators takes n * n / 2. */
#define PHP_MAX_STEPS 8192
#define ZEND_INTERNAL_FUNCTION 1
#define ZEND_CALL_TOP (1 << 17) /* called from C */
#define ZEND_ACC_CALL_VIA_TRAMPOLINE (1 << 18)

/* 0 if there is none, or if it cannot be read. */
static __always_inline __u32 php_hash_string(struct memory *memory, const struct php_offsets *at,
					     __u64 string)
{
	__u64 length = string ? heap_word(memory, string + at->string_length) : 0;

	return length ? heap_hash_text(memory, string + at->string_text, length) : 0;
}

/*
 * A worker has only those pages of opcache's memory that it has touched, until asp reads them. A
 * hash is odd. For want of one, the frame is set apart from those of later workers, which may find
 * another name there after a reset.
 */
static __always_inline __u32 php_fingerprint(const struct heap_walk *walk, __u64 string)
{
	return php_hash_string(walk->memory, &walk->layout.php.at, string) ?: walk->pid << 1;
}

static __always_inline __u64 php_class_name(struct memory *memory, const struct php_offsets *at,
					    __u64 class)
{
	return class ? heap_word(memory, class + at->class_name) : 0;
}

/* A frame's position is saved only before a call, and until then is that of an earlier frame. */
static __always_inline __u32 php_line(const struct heap_walk *walk, __u64 address, __u64 function)
{
	const struct php_offsets *at = &walk->layout.php.at;
	__u64 first = heap_word(walk->memory, function + at->function_oplines);
	__u64 size =
		heap_number(walk->memory, function + at->function_nr_oplines, 4) * at->opline_size;
	__u64 opline = walk->opline;

	if (walk->stack.depth || opline - first >= size || (opline - first) % at->opline_size)
		opline = heap_word(walk->memory, address + at->frame_opline);
	return opline - first < size ? heap_number(walk->memory, opline + at->opline_line, 4) : 0;
}

/* Adds the frame at @address, if it runs a function. Returns whether there was room. */
static __always_inline bool php_add_frame(struct heap_walk *walk, __u64 address, __u64 function)
{
	const struct php_offsets *at = &walk->layout.php.at;
	struct memory *memory = walk->memory;
	struct heap_frame frame = { .code = heap_word(memory, function + at->function_name) };

	/* It stands in for __call(), and is named by the caller, perhaps from its data. */
	if (heap_number(memory, function + at->function_flags, 4) & ZEND_ACC_CALL_VIA_TRAMPOLINE)
		return true;
	if (frame.code)
		frame.scope = heap_word(memory, function + at->function_class);
	if (heap_number(memory, function, 1) > ZEND_INTERNAL_FUNCTION) {
		frame.file = heap_word(memory, function + at->function_file);
		frame.code = frame.code ?: frame.file;
		frame.position = php_line(walk, address, function);
		/* A generator that delegates is suspended, and has no native frame. */
		if (address == walk->frame &&
		    heap_number(memory, address + at->frame_flags, 4) & ZEND_CALL_TOP)
			frame.native = HEAP_NEXT_EVALUATOR;
	}
	if (!frame.code)
		return true;
	if (frame.scope)
		frame.code_hash = php_fingerprint(walk, php_class_name(memory, at, frame.scope));
	if (frame.file)
		frame.file_hash = php_fingerprint(walk, frame.file);
	frame.name_hash = php_fingerprint(walk, frame.code);
	return heap_add_frame(walk, &frame);
}

/*
 * One placeholder stands for all the generators that are in a `yield from`. It is part of the
 * outermost, and each leads to the next one in. Returns the frame that called the callee once this
 * has come to it, and else 0. When they are all done, moves on from the placeholder.
 */
static __always_inline __u64 php_search_generators(struct heap_walk *walk)
{
	const struct php_offsets *at = &walk->layout.php.at;
	__u64 outermost = heap_word(walk->memory, walk->frame + at->frame_this);
	__u64 generator = walk->php.generator ?: outermost, delegate = 0;

	if (outermost + at->generator_placeholder == walk->frame)
		delegate = heap_word(walk->memory, generator + at->generator_delegate);
	walk->php.generator = 0;
	if (delegate &&
	    heap_word(walk->memory, delegate + at->generator_frame) != walk->php.callee) {
		walk->php.generator = delegate;
		return 0;
	}
	if (!delegate || generator == outermost)
		walk->frame = heap_word(walk->memory, walk->frame + at->frame_previous);
	return delegate ? heap_word(walk->memory, generator + at->generator_frame) : 0;
}

static inline long php_step(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	const struct php_offsets *at = &walk->layout.php.at;
	__u64 address = walk->frame, function;

	if (!heap_read(walk->memory, &function, sizeof(function), address + at->frame_function))
		return WALK_STOP;
	if (!function) {
		address = php_search_generators(walk);
		if (!address)
			return walk->frame ? WALK_ON : WALK_STOP;
		function = heap_word(walk->memory, address + at->frame_function);
	}
	if (!php_add_frame(walk, address, function))
		return WALK_STOP;
	walk->php.callee = address;
	if (address == walk->frame)
		walk->frame = heap_word(walk->memory, address + at->frame_previous);
	return walk->frame ? WALK_ON : WALK_STOP;
}

HEAP_WALKER int php_walk(struct heap_walk *walk)
{
	/* Any other thread is a library's, and runs no PHP. */
	if (!walk || walk->tid != walk->pid)
		return 0;
	walk->php = (struct php_cursor){};
	walk->frame = heap_word(walk->memory,
				walk->layout.php.globals + walk->layout.php.at.globals_frame);
	if (walk->frame)
		heap_loop(PHP_MAX_STEPS, php_step, walk);
	return 0;
}
