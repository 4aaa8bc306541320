// SPDX-License-Identifier: MIT
#include "stack/maps/addr_space.h"

#include <sys/param.h>

#include "array.h"
#include "stack/elf/image.h"

#define MAX_LIVE 16384
#define MAX_PAST 4096

static void mapping_release(struct mapping *mapping)
{
	mapped_file_put(mapping->file);
	mapped_file_put(mapping->origin);
	image_put(mapping->image);
}

static int mappings_insert(struct mappings *list, size_t at, const struct mapping *mapping)
{
	struct mapping copy = *mapping; /* it may be in the list, which may move */

	if (array_reserve(list->items, list->capacity, list->count + 1))
		return -ENOMEM;
	memmove(list->items + at + 1, list->items + at, (list->count - at) * sizeof(copy));
	list->items[at] = copy;
	list->count++;
	mapped_file_get(copy.file);
	mapped_file_get(copy.origin);
	image_get(copy.image);
	return 0;
}

static void mappings_remove(struct mappings *list, size_t at, size_t count)
{
	if (!count)
		return;
	for (size_t i = at; i < at + count; i++)
		mapping_release(&list->items[i]);
	list->count -= count;
	memmove(list->items + at, list->items + at + count,
		(list->count - at) * sizeof(*list->items));
}

static size_t first_ending_after(const struct mappings *live, uint64_t addr)
{
	size_t low = 0, high = live->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (live->items[middle].end <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct mapping clipped(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	struct mapping part = *mapping;

	part.start = MAX(mapping->start, start);
	part.end = MIN(mapping->end, end);
	part.offset += part.start - mapping->start;
	return part;
}

static int retire(struct addr_space *space, struct mapping mapping, uint64_t time_ns)
{
	if (space->past.count >= MAX_PAST)
		mappings_remove(&space->past, 0, MAX_PAST / 2);
	mapping.until_ns = time_ns;
	return mappings_insert(&space->past, space->past.count, &mapping);
}

/* Makes @addr a boundary between mappings. */
static int split_at(struct mappings *live, uint64_t addr)
{
	size_t at = first_ending_after(live, addr);
	struct mapping upper;

	if (at == live->count || live->items[at].start >= addr)
		return 0;
	upper = clipped(&live->items[at], addr, UINT64_MAX);
	live->items[at].end = addr;
	return mappings_insert(live, at + 1, &upper);
}

static int unmap(struct addr_space *space, uint64_t start, uint64_t end, uint64_t time_ns)
{
	struct mappings *live = &space->live;
	int err = split_at(live, start) ?: split_at(live, end);
	size_t first = first_ending_after(live, start), at;

	for (at = first; !err && at < live->count && live->items[at].start < end; at++)
		err = retire(space, live->items[at], time_ns);
	mappings_remove(live, first, at - first);
	return err;
}

int addr_space_unmap_all(struct addr_space *space, uint64_t time_ns)
{
	return unmap(space, 0, UINT64_MAX, time_ns);
}

static int add_live(struct addr_space *space, struct mapping mapping)
{
	mapping.until_ns = UINT64_MAX;
	if (space->live.count >= MAX_LIVE || mapping.start >= mapping.end)
		return 0;
	return mappings_insert(&space->live, first_ending_after(&space->live, mapping.start),
			       &mapping);
}

/* What is mapped over a file's code may be a copy of it. */
static struct mapping with_origin(const struct mappings *live, struct mapping mapping)
{
	for (size_t at = first_ending_after(live, mapping.start);
	     !mapping.origin && at < live->count && live->items[at].start < mapping.end; at++) {
		const struct mapping *old = &live->items[at];

		if (old->origin && !old->image) {
			mapping.origin = old->origin;
			mapping.origin_base = old->origin_base;
		} else if (!mapping_is_generated(old) && old->file != mapping.file) {
			mapping.origin = old->file;
			mapping.origin_base = old->start - old->offset;
		}
		if (*old->comm)
			memcpy(mapping.comm, old->comm, sizeof(mapping.comm));
	}
	return mapping;
}

int addr_space_map(struct addr_space *space, const struct mapping *mapping)
{
	const struct mapping *old = addr_space_find(space, mapping->start, UINT64_MAX - 1);
	struct mapping added;

	/* JIT compilers make the same pages writable and executable by turns, without end. */
	if (old && !old->file && !mapping->file && old->end >= mapping->end)
		return 0;
	/* The kernel reports no unmapping, so a full space is mostly stale: start it afresh. */
	if (space->live.count >= MAX_LIVE && addr_space_unmap_all(space, mapping->since_ns))
		return -ENOMEM;
	added = with_origin(&space->live, *mapping);
	return unmap(space, added.start, added.end, added.since_ns) ?: add_live(space, added);
}

int addr_space_restore_origin(struct addr_space *space, const struct code_range *copy)
{
	struct mappings *live = &space->live;
	int err = split_at(live, copy->start) ?: split_at(live, copy->end);
	struct mapping *mapping = &live->items[first_ending_after(live, copy->start)];

	if (err)
		return err;
	mapped_file_put(mapping->file);
	image_put(mapping->image);
	mapping->file = mapping->origin;
	mapping->offset = copy->offset;
	mapping->seen_ns = clock_ns(CLOCK_MONOTONIC);
	mapping->origin = NULL;
	mapping->image = NULL;
	mapping->alias = NULL;
	mapping->load_tried = mapping->alias_sought = false;
	return 0;
}

int addr_space_fill(struct addr_space *space, const struct mapping *mapping)
{
	uint64_t addr = mapping->start;
	int err = 0;

	while (!err && addr < mapping->end) {
		size_t at = first_ending_after(&space->live, addr);
		bool last = at == space->live.count;
		struct mapping hole =
			clipped(mapping, addr, last ? UINT64_MAX : space->live.items[at].start);

		addr = last ? UINT64_MAX : space->live.items[at].end;
		err = add_live(space, hole);
	}
	return err;
}

int addr_space_inherit(struct addr_space *space, const struct addr_space *parent, uint64_t time_ns)
{
	int err = 0;

	for (size_t i = 0; !err && i < parent->live.count; i++) {
		struct mapping mapping = parent->live.items[i];

		mapping.since_ns = time_ns;
		err = add_live(space, mapping);
	}
	return err;
}

static bool covers(const struct mapping *mapping, uint64_t addr, uint64_t time_ns)
{
	return mapping->start <= addr && addr < mapping->end && mapping->since_ns <= time_ns &&
	       time_ns < mapping->until_ns;
}

struct mapping *addr_space_find(struct addr_space *space, uint64_t addr, uint64_t time_ns)
{
	size_t at = first_ending_after(&space->live, addr);

	if (at < space->live.count && covers(&space->live.items[at], addr, time_ns))
		return &space->live.items[at];
	for (at = space->past.count; at-- > 0;) {
		if (covers(&space->past.items[at], addr, time_ns))
			return &space->past.items[at];
	}
	return NULL;
}

size_t addr_space_bytes(const struct addr_space *space)
{
	return (space->live.capacity + space->past.capacity) * sizeof(struct mapping);
}

void addr_space_forget_before(struct addr_space *space, uint64_t time_ns)
{
	size_t count = 0;

	while (count < space->past.count && space->past.items[count].until_ns < time_ns)
		count++;
	mappings_remove(&space->past, 0, count);
}

void addr_space_clear(struct addr_space *space)
{
	mappings_remove(&space->live, 0, space->live.count);
	mappings_remove(&space->past, 0, space->past.count);
	free(space->live.items);
	free(space->past.items);
	*space = (struct addr_space){};
}
