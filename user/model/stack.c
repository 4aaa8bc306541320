// SPDX-License-Identifier: MIT
#include "model/stack.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "model/utf8.h"

/* A run of bytes stored once, and the object that describes it. */
struct entry {
	UT_hash_handle hh;
	union {
		struct frame frame;
		struct stack stack;
	};
	_Alignas(void *) char bytes[];
};

struct stack_pool {
	struct entry *strings;
	struct entry *frames;
	struct entry *stacks;
};

static struct entry *intern(struct entry **set, const void *bytes, size_t size)
{
	struct entry *entry;

	HASH_FIND(hh, *set, bytes, size, entry);
	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry) + size);
	if (!entry)
		return NULL;
	memcpy(entry->bytes, bytes, size);
	HASH_ADD_KEYPTR(hh, *set, entry->bytes, size, entry);
	return entry;
}

const char *stack_pool_text(struct stack_pool *pool, const char *bytes)
{
	struct entry *entry;
	char *text;

	bytes = bytes ?: "";
	HASH_FIND(hh, pool->strings, bytes, strlen(bytes) + 1, entry);
	if (entry)
		return entry->bytes;
	text = utf8_dup(bytes);
	entry = text ? intern(&pool->strings, text, strlen(text) + 1) : NULL;
	free(text);
	return entry ? entry->bytes : NULL;
}

static void free_set(struct entry *set)
{
	struct entry *entry = set, *next;

	HASH_CLEAR(hh, set);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry);
	}
}

struct stack_pool *stack_pool_new(void)
{
	return calloc(1, sizeof(struct stack_pool));
}

void stack_pool_free(struct stack_pool *pool)
{
	if (!pool)
		return;
	free_set(pool->stacks);
	free_set(pool->frames);
	free_set(pool->strings);
	free(pool);
}

const struct frame *stack_pool_frame(struct stack_pool *pool, const struct frame *frame)
{
	struct entry *entry;
	struct frame key;

	memset(&key, 0, sizeof(key)); /* the padding is hashed too */
	key.name = stack_pool_text(pool, frame->name);
	key.module = stack_pool_text(pool, frame->module);
	key.build_id = stack_pool_text(pool, frame->build_id);
	key.kind = frame->kind;
	if (!key.name || !key.module || !key.build_id)
		return NULL;
	entry = intern(&pool->frames, &key, offsetof(struct frame, offset));
	if (!entry)
		return NULL;
	key.offset = entry->frame.offset ?: frame->offset;
	entry->frame = key;
	return &entry->frame;
}

const struct frame *stack_pool_mark(struct stack_pool *pool, const char *name)
{
	return stack_pool_frame(pool, &(struct frame){ .name = name, .kind = FRAME_MARK });
}

const struct stack *stack_pool_stack(struct stack_pool *pool, const struct frame *const *frames,
				     size_t depth)
{
	struct entry *entry = intern(&pool->stacks, frames, depth * sizeof(void *));

	if (!entry)
		return NULL;
	entry->stack = (struct stack){ depth, (const void *)entry->bytes };
	return &entry->stack;
}
