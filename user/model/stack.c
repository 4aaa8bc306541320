// SPDX-License-Identifier: MIT
#include "model/stack.h"

#include <stdlib.h>
#include <string.h>

#include "model/large_hash.h"
#include "model/utf8.h"

#define SWEEP_BYTES (1 << 20)

#define entry_of(pointer, member) \
	((struct entry *)((char *)(pointer)-offsetof(struct entry, member)))

/* A run of bytes stored once, and the object that describes it. */
struct entry {
	UT_hash_handle hh;
	bool used; /* since the last sweep */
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
	size_t bytes, swept_bytes;      /* now, and after the last sweep */
	uint64_t nr_entries, nr_sweeps; /* ever */
};

static struct entry *find(struct entry *set, const void *bytes, size_t size)
{
	struct entry *entry;

	HASH_FIND(hh, set, bytes, size, entry);
	if (entry)
		entry->used = true;
	return entry;
}

static struct entry *intern(struct stack_pool *pool, struct entry **set, const void *bytes,
			    size_t size)
{
	struct entry *entry = find(*set, bytes, size);

	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry) + size);
	if (!entry)
		return NULL;
	entry->used = true;
	memcpy(entry->bytes, bytes, size);
	HASH_ADD_KEYPTR(hh, *set, entry->bytes, size, entry);
	pool->bytes += sizeof(*entry) + size;
	pool->nr_entries++;
	return entry;
}

const char *stack_pool_text(struct stack_pool *pool, const char *bytes)
{
	struct entry *entry;
	char *text;

	bytes = bytes ?: "";
	entry = find(pool->strings, bytes, strlen(bytes) + 1);
	if (entry)
		return entry->bytes;
	text = utf8_dup(bytes);
	entry = text ? intern(pool, &pool->strings, text, strlen(text) + 1) : NULL;
	free(text);
	return entry ? entry->bytes : NULL;
}

struct stack_pool *stack_pool_new(void)
{
	return calloc(1, sizeof(struct stack_pool));
}

void stack_pool_free(struct stack_pool *pool)
{
	if (!pool)
		return;
	hash_free_all(pool->stacks);
	hash_free_all(pool->frames);
	hash_free_all(pool->strings);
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
	entry = intern(pool, &pool->frames, &key, offsetof(struct frame, offset));
	if (!entry)
		return NULL;
	key.offset = entry->frame.offset ?: frame->offset;
	key.serial = entry->frame.serial ?: pool->nr_entries;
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
	struct entry *entry = intern(pool, &pool->stacks, frames, depth * sizeof(void *));

	if (!entry)
		return NULL;
	entry->stack = (struct stack){ depth, (const void *)entry->bytes,
				       entry->stack.serial ?: pool->nr_entries };
	return &entry->stack;
}

void stack_keep(const struct stack *stack)
{
	if (stack && stack->serial)
		entry_of(stack, stack)->used = true;
}

static void keep_what_is_referred_to(struct stack_pool *pool)
{
	for (struct entry *entry = pool->stacks; entry; entry = entry->hh.next) {
		const struct stack *stack = &entry->stack;

		entry->used |= stack->depth == 1 && stack->frames[0]->kind == FRAME_MARK;
		for (size_t i = 0; entry->used && i < stack->depth; i++)
			entry_of(stack->frames[i], frame)->used = true;
	}
	for (struct entry *entry = pool->frames; entry; entry = entry->hh.next) {
		entry->used |= entry->frame.kind == FRAME_MARK;
		if (!entry->used)
			continue;
		entry_of(entry->frame.name, bytes)->used = true;
		entry_of(entry->frame.module, bytes)->used = true;
		entry_of(entry->frame.build_id, bytes)->used = true;
	}
}

static void sweep_set(struct stack_pool *pool, struct entry **set)
{
	struct entry *entry, *next;

	HASH_ITER(hh, *set, entry, next) {
		if (entry->used) {
			entry->used = false;
			continue;
		}
		pool->bytes -= sizeof(*entry) + entry->hh.keylen;
		HASH_DEL(*set, entry);
		free(entry);
	}
}

void stack_pool_sweep(struct stack_pool *pool)
{
	keep_what_is_referred_to(pool);
	sweep_set(pool, &pool->stacks);
	sweep_set(pool, &pool->frames);
	sweep_set(pool, &pool->strings);
	pool->swept_bytes = pool->bytes;
	pool->nr_sweeps++;
}

bool stack_pool_sweep_is_due(const struct stack_pool *pool)
{
	return pool->bytes - pool->swept_bytes >= SWEEP_BYTES + pool->swept_bytes / 4;
}

uint64_t stack_pool_nr_sweeps(const struct stack_pool *pool)
{
	return pool->nr_sweeps;
}

size_t stack_pool_bytes(const struct stack_pool *pool)
{
	return pool->bytes;
}
