/* SPDX-License-Identifier: MIT */
/* Names JavaScript frames. Each function, script and piece of machine code is read once. */
#pragma once

#include "stack/maps/process.h"
#include "stack/names/merge.h"
#include "stack/runtime/node/read.h"

#define NODE_MARK "[node]"
#define NODE_UNREAD_CODE_BITS 12

/* For all processes. All zeros is an empty one. */
struct node_cache {
	struct known_object *by_key;
	size_t bytes;
	uint64_t nr_sweeps; /* of the pool, when it was last trimmed */
	/* Hashes of instructions whose code was gone, or was another function's. */
	uint32_t unread_code[1 << NODE_UNREAD_CODE_BITS];
};

/* The naming of one stack. */
struct node_naming {
	struct node_cache *cache;
	struct process *process;
	const struct heap_layout *layout;
	struct stack_merge *merge;
	int err;      /* -ENOMEM once memory has run out */
	bool changed; /* a function was gone before it could be read */
};

/*
 * If @frame was running optimised code of its function, puts the functions that were inlined there,
 * and then that one. Returns whether it did.
 */
bool node_put_optimised(struct node_naming *naming, const struct node_frame *frame);
/* For any other frame. @offset_slot is where the interpreter would keep its place. */
void node_put_function(struct node_naming *naming, const struct node_frame *frame,
		       uint64_t offset_slot);
void node_put_mark(struct node_naming *naming, const char *mark);

/* Between stacks: forgets what is out of use, or everything if it takes too much memory. */
void node_cache_trim(struct node_cache *cache, const struct stack_pool *pool);
void node_cache_clear(struct node_cache *cache);
