/* SPDX-License-Identifier: MIT */
/* Interned frames and stacks: equal ones are the same pointer, valid until their pool is swept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum frame_kind {
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_MARK, /* not code: "[truncated]", "[unsampled]", "-" */
};

struct frame {
	const char *name;     /* the function, else "module+0xoffset" */
	const char *module;   /* path of the mapped file, "[kernel]", "[jit]"; "" for marks */
	const char *build_id; /* hex; "" if there is none */
	const char *alias;    /* the link by which that file was started as a program, or NULL */
	const char *file;     /* of its source, or NULL */
	uint32_t line;        /* in that file, which was running; 0 if unknown */
	enum frame_kind kind;
	/* Where in the file the function starts, or 0. Frames that differ only here are one. */
	uint64_t offset;
	uint64_t serial; /* from its pool: unlike its address, never used again */
};

struct stack {
	size_t depth;
	const struct frame *const *frames; /* root first */
	uint64_t serial;
};

/* Whether its code is that of a program or library, rather than a runtime's or the kernel's. */
bool frame_is_native(const struct frame *frame);
/* What people call the frame's module: a script's name, a program's alias, or its file. */
const char *frame_module_name(const struct frame *frame);
/* Whether two frames of one pool are in the same function, on whichever lines. */
bool frame_same_function(const struct frame *a, const struct frame *b);
bool stack_has_source(const struct stack *stack);

struct stack_pool;

struct stack_pool *stack_pool_new(void);
void stack_pool_free(struct stack_pool *pool);

/* These copy their arguments, and return NULL when out of memory. NULL strings read as "". */
const char *stack_pool_text(struct stack_pool *pool, const char *bytes);
const struct frame *stack_pool_frame(struct stack_pool *pool, const struct frame *frame);
const struct frame *stack_pool_mark(struct stack_pool *pool, const char *name);
const struct stack *stack_pool_stack(struct stack_pool *pool, const struct frame *const *frames,
				     size_t depth);
/* @stack, with a mark as its new leaf. */
const struct stack *stack_pool_append(struct stack_pool *pool, const struct stack *stack,
				      const char *mark);

/*
 * Frees what has been neither asked for nor kept since the last sweep. Marks stay, as does a stack
 * of just one. A sweep is due when enough is new to be worth the time.
 */
void stack_pool_sweep(struct stack_pool *pool);
bool stack_pool_sweep_is_due(const struct stack_pool *pool);
/* Lets a stack outlive the next sweep. Accepts NULL, and a stack of no pool. */
void stack_keep(const struct stack *stack);
/* When this changes, a cache of frames is void. */
uint64_t stack_pool_nr_sweeps(const struct stack_pool *pool);
size_t stack_pool_bytes(const struct stack_pool *pool);
