// SPDX-License-Identifier: MIT
#include "model/stack.h"

#include <stdlib.h>
#include <string.h>

#include "model/key_set.h"
#include "model/utf8.h"

#define SWEEP_BYTES (1 << 20)

#define entry_of(pointer, member) \
	((struct entry *)((char *)(pointer)-offsetof(struct entry, member)))

/* A run of bytes stored once, and the object that describes it. */
struct entry {
	struct entry *next;
	uint32_t size;
	bool used; /* since the last sweep */
	union {
		struct frame frame;
		struct stack stack;
	};
	_Alignas(void *) char bytes[];
};

struct entry_set {
	struct entry *newest;
	struct key_set keys; /* the bytes of each */
};

struct stack_pool {
	struct entry_set strings;
	struct entry_set frames;
	struct entry_set stacks;
	size_t bytes, swept_bytes;      /* now, and after the last sweep */
	uint64_t nr_entries, nr_sweeps; /* ever */
};

/* A key set is about half full. */
static size_t cost_of(const struct entry *entry)
{
	return sizeof(*entry) + entry->size + 2 * sizeof(struct key_slot);
}

static struct entry *find(const struct entry_set *set, const void *bytes, size_t size)
{
	const void *key = key_set_find(&set->keys, bytes, size);

	if (!key)
		return NULL;
	entry_of(key, bytes)->used = true;
	return entry_of(key, bytes);
}

static struct entry *intern(struct stack_pool *pool, struct entry_set *set, const void *bytes,
			    size_t size)
{
	struct entry *entry = find(set, bytes, size);

	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry) + size);
	if (!entry)
		return NULL;
	memcpy(entry->bytes, bytes, size);
	if (!key_set_add(&set->keys, entry->bytes, size)) {
		free(entry);
		return NULL;
	}
	entry->size = size;
	entry->used = true;
	entry->next = set->newest;
	set->newest = entry;
	pool->bytes += cost_of(entry);
	pool->nr_entries++;
	return entry;
}

const char *stack_pool_text(struct stack_pool *pool, const char *bytes)
{
	struct entry *entry;
	char *text;

	bytes = bytes ?: "";
	entry = find(&pool->strings, bytes, strlen(bytes) + 1);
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

static void free_set(struct entry_set *set)
{
	for (struct entry *entry = set->newest, *next; entry; entry = next) {
		next = entry->next;
		free(entry);
	}
	key_set_clear(&set->keys);
}

void stack_pool_free(struct stack_pool *pool)
{
	if (!pool)
		return;
	free_set(&pool->stacks);
	free_set(&pool->frames);
	free_set(&pool->strings);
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
	for (struct entry *entry = pool->stacks.newest; entry; entry = entry->next) {
		const struct stack *stack = &entry->stack;

		entry->used |= stack->depth == 1 && stack->frames[0]->kind == FRAME_MARK;
		for (size_t i = 0; entry->used && i < stack->depth; i++)
			entry_of(stack->frames[i], frame)->used = true;
	}
	for (struct entry *entry = pool->frames.newest; entry; entry = entry->next) {
		entry->used |= entry->frame.kind == FRAME_MARK;
		if (!entry->used)
			continue;
		entry_of(entry->frame.name, bytes)->used = true;
		entry_of(entry->frame.module, bytes)->used = true;
		entry_of(entry->frame.build_id, bytes)->used = true;
	}
}

static void sweep_set(struct stack_pool *pool, struct entry_set *set)
{
	for (struct entry **link = &set->newest, *entry; (entry = *link);) {
		if (entry->used) {
			entry->used = false;
			link = &entry->next;
			continue;
		}
		*link = entry->next;
		pool->bytes -= cost_of(entry);
		key_set_remove(&set->keys, entry->bytes, entry->size);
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
