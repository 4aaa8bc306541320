// SPDX-License-Identifier: MIT
#include "model/stack.h"

#include <stdlib.h>
#include <string.h>

#include "model/hash_set.h"
#include "model/utf8.h"
#include "util.h"

#define SWEEP_BYTES (1 << 20)

#define USED (1U << 31) /* since the last sweep */

/* A text; a frame and its name; or a stack and its frames. */
struct entry {
	struct hash_node node; /* .own is the size of @bytes, and USED */
	_Alignas(void *) char bytes[];
};

struct stack_pool {
	struct hash_set strings, frames, stacks;
	size_t bytes, swept_bytes;      /* now, and after the last sweep */
	uint64_t nr_entries, nr_sweeps; /* ever */
};

bool frame_is_native(const struct frame *frame)
{
	return *frame->module == '/';
}

const char *frame_module_name(const struct frame *frame)
{
	if (frame->file && !frame_is_native(frame))
		return basename(frame->file);
	return frame->alias ?: basename(frame->module);
}

bool frame_same_function(const struct frame *a, const struct frame *b)
{
	if (a == b || !(a->file || b->file))
		return a == b;
	/* A macro or an include can spread a native function over several files. */
	return (frame_is_native(a) ? a->module == b->module : a->file == b->file) &&
	       !strcmp(a->name, b->name);
}

bool stack_has_source(const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		if (stack->frames[i]->file)
			return true;
	}
	return false;
}

static size_t size_of(const struct entry *entry)
{
	return entry->node.own & ~USED;
}

/* Takes what an entry holds, and returns it. */
static void *keep(const void *bytes)
{
	struct entry *entry = (struct entry *)((char *)bytes - offsetof(struct entry, bytes));

	entry->node.own |= USED;
	return entry->bytes;
}

/* Returns @size bytes to fill. */
static void *add(struct stack_pool *pool, struct hash_set *set, uint32_t hash, size_t size)
{
	struct entry *entry = size < USED ? malloc(sizeof(*entry) + size) : NULL;

	if (!entry || hash_set_add(set, &entry->node, hash)) {
		free(entry);
		return NULL;
	}
	entry->node.own = size | USED;
	pool->bytes += sizeof(*entry) + size;
	pool->nr_entries++;
	return entry->bytes;
}

static const char *find_text(const struct stack_pool *pool, const char *text)
{
	uint32_t hash = hash_bytes(text, strlen(text));
	struct entry *entry = NULL;

	while ((entry = hash_set_next_match(&pool->strings, entry, hash))) {
		if (!strcmp(entry->bytes, text))
			return keep(entry->bytes);
	}
	return NULL;
}

static const char *add_text(struct stack_pool *pool, const char *text)
{
	size_t length = strlen(text);
	char *copy = add(pool, &pool->strings, hash_bytes(text, length), length + 1);

	return copy ? memcpy(copy, text, length + 1) : NULL;
}

const char *stack_pool_text(struct stack_pool *pool, const char *bytes)
{
	const char *kept = find_text(pool, bytes ?: "");
	char *text;

	if (kept)
		return kept;
	text = utf8_dup(bytes ?: "");
	kept = text ? find_text(pool, text) ?: add_text(pool, text) : NULL;
	free(text);
	return kept;
}

struct stack_pool *stack_pool_new(void)
{
	return calloc(1, sizeof(struct stack_pool));
}

static void free_set(struct hash_set *set)
{
	for (struct entry *entry = hash_set_next(set, NULL), *next; entry; entry = next) {
		next = hash_set_next(set, entry);
		free(entry);
	}
	hash_set_clear(set);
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

/* In these, the texts of @key are the pool's, but for its name. */
static uint32_t hash_frame(const struct frame *key)
{
	return hash_bytes(key->name, strlen(key->name)) ^
	       hash_bits((uintptr_t)key->module + (uintptr_t)key->build_id + (uintptr_t)key->file +
				 key->line,
			 32);
}

static struct frame *find_frame(const struct stack_pool *pool, const struct frame *key)
{
	uint32_t hash = hash_frame(key);
	struct entry *entry = NULL;

	while ((entry = hash_set_next_match(&pool->frames, entry, hash))) {
		const struct frame *frame = (void *)entry->bytes;

		if (frame->module == key->module && frame->build_id == key->build_id &&
		    frame->alias == key->alias && frame->kind == key->kind &&
		    frame->file == key->file && frame->line == key->line &&
		    !strcmp(frame->name, key->name))
			return keep(frame);
	}
	return NULL;
}

/* Few frames share a name, so each holds its own. */
static struct frame *add_frame(struct stack_pool *pool, const struct frame *key)
{
	size_t name_size = strlen(key->name) + 1;
	struct frame *frame = add(pool, &pool->frames, hash_frame(key), sizeof(*frame) + name_size);

	if (!frame)
		return NULL;
	*frame = *key;
	frame->name = memcpy(frame + 1, key->name, name_size);
	frame->serial = pool->nr_entries;
	return frame;
}

const struct frame *stack_pool_frame(struct stack_pool *pool, const struct frame *frame)
{
	struct frame key = {
		.name = frame->name ?: "",
		.module = stack_pool_text(pool, frame->module),
		.build_id = stack_pool_text(pool, frame->build_id),
		.alias = frame->alias ? stack_pool_text(pool, frame->alias) : NULL,
		.file = frame->file ? stack_pool_text(pool, frame->file) : NULL,
		.line = frame->line,
		.kind = frame->kind,
	};
	struct frame *kept;

	if (!key.module || !key.build_id || (frame->alias && !key.alias) ||
	    (frame->file && !key.file))
		return NULL;
	kept = find_frame(pool, &key);
	if (!kept) {
		key.name = utf8_dup(key.name);
		kept = key.name ? find_frame(pool, &key) ?: add_frame(pool, &key) : NULL;
		free((void *)key.name);
	}
	if (kept && !kept->offset)
		kept->offset = frame->offset;
	return kept;
}

const struct frame *stack_pool_mark(struct stack_pool *pool, const char *name)
{
	return stack_pool_frame(pool, &(struct frame){ .name = name, .kind = FRAME_MARK });
}

const struct stack *stack_pool_stack(struct stack_pool *pool, const struct frame *const *frames,
				     size_t depth)
{
	size_t size = depth * sizeof(void *);
	uint32_t hash = hash_bytes(frames, size);
	struct entry *entry = NULL;
	struct stack *stack;

	while ((entry = hash_set_next_match(&pool->stacks, entry, hash))) {
		stack = (void *)entry->bytes;
		if (stack->depth == depth && (!depth || !memcmp(stack->frames, frames, size)))
			return keep(stack);
	}
	stack = add(pool, &pool->stacks, hash, sizeof(*stack) + size);
	if (!stack)
		return NULL;
	if (depth)
		memcpy(stack + 1, frames, size);
	*stack = (struct stack){ depth, (const void *)(stack + 1), pool->nr_entries };
	return stack;
}

const struct stack *stack_pool_append(struct stack_pool *pool, const struct stack *stack,
				      const char *mark)
{
	const struct frame **frames = calloc(stack->depth + 1, sizeof(void *));
	const struct stack *marked = NULL;

	if (!frames)
		return NULL;
	memcpy(frames, stack->frames, stack->depth * sizeof(void *));
	frames[stack->depth] = stack_pool_mark(pool, mark);
	if (frames[stack->depth])
		marked = stack_pool_stack(pool, frames, stack->depth + 1);
	free(frames);
	return marked;
}

void stack_keep(const struct stack *stack)
{
	if (stack && stack->serial)
		keep(stack);
}

static void keep_what_is_referred_to(struct stack_pool *pool)
{
	struct entry *entry = NULL;

	while ((entry = hash_set_next(&pool->stacks, entry))) {
		const struct stack *stack = (void *)entry->bytes;

		if (stack->depth == 1 && stack->frames[0]->kind == FRAME_MARK)
			keep(stack);
		for (size_t i = 0; entry->node.own & USED && i < stack->depth; i++)
			keep(stack->frames[i]);
	}
	while ((entry = hash_set_next(&pool->frames, entry))) {
		const struct frame *frame = (void *)entry->bytes;

		if (frame->kind == FRAME_MARK)
			keep(frame);
		if (!(entry->node.own & USED))
			continue;
		keep(frame->module);
		keep(frame->build_id);
		if (frame->alias)
			keep(frame->alias);
		if (frame->file)
			keep(frame->file);
	}
}

static void sweep_set(struct stack_pool *pool, struct hash_set *set)
{
	for (struct entry *entry = hash_set_next(set, NULL), *next; entry; entry = next) {
		next = hash_set_next(set, entry);
		if (entry->node.own & USED) {
			entry->node.own &= ~USED;
			continue;
		}
		pool->bytes -= sizeof(*entry) + size_of(entry);
		hash_set_remove(set, &entry->node);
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
