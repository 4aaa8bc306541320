/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The walk over a Ruby thread's control frames. A frame's code is its instruction sequence, and its
 * scope is the entry of the method that it is in. A method written in C has that entry for both.
 */
#pragma once

#include "heap_walk.h"

/* One for each frame, and one for each block that encloses it. */
#define RUBY_MAX_STEPS 4096
/* How far from the thread pointer its thread-local variables may lie. jemalloc's come first. */
#define RUBY_TLS_WORDS 1024
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define RUBY_TLS_STEP (-8)
#else
#define RUBY_TLS_STEP 8
#endif

/* An environment is addressed by its last word, which holds these. */
#define VM_ENV_FLAG_LOCAL 2       /* it is no block's */
#define VM_FRAME_FLAG_FINISH 0x20 /* called from C */
#define VM_FRAME_MAGIC_MASK 0x7fff0001
#define VM_FRAME_MAGIC_CFUNC 0x55550001
#define VM_FRAME_MAGIC_IFUNC 0x66660001
#define VM_FRAME_MAGIC_DUMMY 0x79990001
#define VM_ENV_OUTER(env) ((env)-8)
#define VM_ENV_METHOD(env) ((env)-16)

/* Of an object's first word. The types of the interpreter's own have a second part. */
#define RUBY_T_MASK 0x1f
#define RUBY_IMEMO_MASK 0xf01f
#define RUBY_T_CLASS 2
#define RUBY_T_MODULE 3
#define RUBY_T_STRING 5
#define RUBY_T_ARRAY 7
#define RUBY_IMEMO_SVAR 0x201a
#define RUBY_IMEMO_METHOD 0x601a
#define RUBY_IMEMO_ISEQ 0x701a
#define RUBY_STRING_ON_HEAP (1 << 13)
#define RUBY_ARRAY_EMBEDDED (1 << 13)

/* 0 for nil and the other values that are no object's address. */
static __always_inline __u64 ruby_flags(struct memory *memory, __u64 value)
{
	return value && !(value & 7) ? heap_word(memory, value) : 0;
}

struct ruby_text {
	__u64 address, size;
};

/* Empty if it is no String. */
static __always_inline struct ruby_text ruby_text_of(struct memory *memory,
						     const struct ruby_offsets *at, __u64 string)
{
	__u64 flags = ruby_flags(memory, string);
	struct ruby_text text = {};

	if ((flags & RUBY_T_MASK) != RUBY_T_STRING)
		return text;
	text.size = heap_word(memory, string + at->string_length);
	text.address = string + at->string_embedded_text;
	if (flags & RUBY_STRING_ON_HEAP)
		text.address = heap_word(memory, string + at->string_text);
	else if (at->string_embedded_length_shift)
		text.size = flags >> (at->string_embedded_length_shift & 63) & 31;
	return text;
}

static __always_inline __u32 ruby_hash_string(struct memory *memory, const struct ruby_offsets *at,
					      __u64 string)
{
	struct ruby_text text = ruby_text_of(memory, at, string);

	return text.size ? heap_hash_text(memory, text.address, text.size) : 0;
}

/* The path is a String, or the first of an Array of two, which is always embedded. */
static __always_inline __u64 ruby_path(struct memory *memory, const struct ruby_offsets *at,
				       __u64 body)
{
	__u64 path = heap_word(memory, body + at->body_path);

	if ((ruby_flags(memory, path) & RUBY_T_MASK) == RUBY_T_ARRAY)
		return heap_word(memory, path + at->array_embedded_items);
	return path;
}

/* Objects may be freed or moved, and others take their addresses, before asp comes to read them. */
static __always_inline void ruby_fingerprint(struct memory *memory, const struct ruby_offsets *at,
					     struct heap_frame *frame)
{
	__u64 hash = 0, body;

	if (frame->scope) {
		__u64 definition = heap_word(memory, frame->scope + at->method_definition);

		hash = heap_mix(heap_word(memory, definition + at->definition_serial),
				heap_word(memory, frame->scope + at->method_owner));
	}
	if (frame->code != frame->scope) {
		body = heap_word(memory, frame->code + at->iseq_body);
		hash = heap_mix(hash, body);
		hash = heap_mix(hash, heap_word(memory, body + at->body_lines));
		frame->name_hash =
			ruby_hash_string(memory, at, heap_word(memory, body + at->body_label));
		frame->file_hash = ruby_hash_string(memory, at, ruby_path(memory, at, body));
	}
	frame->code_hash = heap_mix(hash, frame->code);
}

/* Goes to the innermost frame, if the variable at @offset holds a thread's execution context. */
static __always_inline bool ruby_enter_thread(struct heap_walk *walk, __s64 offset)
{
	const struct ruby_offsets *at = &walk->layout.ruby.at;
	struct memory *memory = walk->memory;
	__u64 context = heap_word(memory, walk->thread_pointer + offset);
	__u64 thread = context ? heap_word(memory, context + at->context_thread) : 0;
	__u64 stack, size, frame;

	if (!thread || heap_word(memory, thread + at->thread_context) != context)
		return false;
	stack = heap_word(memory, context + at->context_stack);
	size = heap_word(memory, context + at->context_stack_size) * sizeof(__u64);
	frame = heap_word(memory, context + at->context_frame);
	if (frame - stack >= size || (stack + size - frame) % at->frame_size)
		return false;
	walk->frame = frame;
	walk->ruby = (struct ruby_cursor){ .end = stack + size };
	/* Fibers, and threads before 3.3, have this megabyte at the top of their native stack. */
	walk->stack.root = stack;
	return true;
}

/* From 3.3 nothing says where that variable is, and before that only the dynamic linker knows. */
static inline long ruby_search(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	__s64 offset = ((__s64)index + 1) * RUBY_TLS_STEP;

	if (!ruby_enter_thread(walk, offset))
		return WALK_ON;
	walk->layout.ruby.context_offset = offset;
	return WALK_STOP;
}

/* The entry of the method whose environment is @env; 0 in a class's body or at the top level. */
static __always_inline __u64 ruby_method(struct memory *memory, const struct ruby_offsets *at,
					 __u64 env)
{
	__u64 method = heap_word(memory, VM_ENV_METHOD(env));
	__u64 type = ruby_flags(memory, method) & RUBY_IMEMO_MASK;

	if (type == RUBY_IMEMO_SVAR) { /* $~ or $_ has taken its place */
		method = heap_word(memory, method + at->svar_method);
		type = ruby_flags(memory, method) & RUBY_IMEMO_MASK;
	}
	return type == RUBY_IMEMO_METHOD ? method : 0;
}

/* Describes a frame of Ruby code. Returns false if that is not what it holds. */
static __always_inline bool ruby_locate(const struct heap_walk *walk, __u64 flags,
					struct heap_frame *frame)
{
	const struct ruby_offsets *at = &walk->layout.ruby.at;
	struct memory *memory = walk->memory;
	__u64 code, offset;

	frame->code = heap_word(memory, walk->frame + at->frame_iseq);
	if ((ruby_flags(memory, frame->code) & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ)
		return false;
	code = heap_word(memory, heap_word(memory, frame->code + at->iseq_body) + at->body_code);
	offset = heap_word(memory, walk->frame + at->frame_pc) - code;
	frame->position = offset >> 32 ? ~0U : offset / sizeof(__u64);
	/* An instruction is the address of its code in vm_exec_core(), which may have no symbol. */
	if (flags & VM_FRAME_FLAG_FINISH)
		frame->native = heap_word(memory, code);
	return true;
}

/* Goes out by one block, or adds walk->frame and moves to its caller. */
static inline long ruby_step(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	const struct ruby_offsets *at = &walk->layout.ruby.at;
	struct memory *memory = walk->memory;
	__u64 own = heap_word(memory, walk->frame + at->frame_env), env = walk->ruby.env ?: own;
	__u64 flags = heap_word(memory, own), kind = flags & VM_FRAME_MAGIC_MASK;
	struct heap_frame frame = {};

	if (!flags)
		return WALK_STOP;
	if (kind != VM_FRAME_MAGIC_IFUNC && kind != VM_FRAME_MAGIC_DUMMY) {
		if (!(heap_word(memory, env) & VM_ENV_FLAG_LOCAL)) {
			walk->ruby.env = heap_word(memory, VM_ENV_OUTER(env)) & ~3ULL;
			return walk->ruby.env ? WALK_ON : WALK_STOP;
		}
		frame.code = frame.scope = ruby_method(memory, at, env);
		if (kind == VM_FRAME_MAGIC_CFUNC ? !frame.code : !ruby_locate(walk, flags, &frame))
			return WALK_STOP;
		ruby_fingerprint(memory, at, &frame);
		if (!heap_add_frame(walk, &frame))
			return WALK_STOP;
	}
	walk->ruby.env = 0;
	walk->frame += at->frame_size;
	if (walk->frame < walk->ruby.end)
		return WALK_ON;
	walk->frame = 0;
	return WALK_STOP;
}

HEAP_WALKER int ruby_walk(struct heap_walk *walk)
{
	if (!walk)
		return 0;
	if (walk->layout.ruby.context_offset)
		ruby_enter_thread(walk, walk->layout.ruby.context_offset);
	else
		heap_loop(RUBY_TLS_WORDS, ruby_search, walk);
	if (walk->frame)
		heap_loop(RUBY_MAX_STEPS, ruby_step, walk);
	return 0;
}
