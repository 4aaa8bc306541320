/* SPDX-License-Identifier: MIT */
/* An array in order of time. Its items begin with a uint64_t, which is their time. */
#pragma once

#include <stdint.h>

#include "array.h"

#define TIMELINE(type)               \
	struct {                     \
		struct type *items;  \
		size_t nr, capacity; \
	}

static inline size_t timeline_search(const void *items, size_t nr, size_t size, uint64_t time_ns)
{
	size_t low = 0;

	/* Most searches are for a recent time, so they close in from the end. */
	for (size_t step = 1; step <= nr; step *= 4) {
		if (*(const uint64_t *)((const char *)items + (nr - step) * size) < time_ns) {
			low = nr - step + 1;
			break;
		}
		nr -= step;
	}
	while (low < nr) {
		size_t middle = low + (nr - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * size) < time_ns)
			low = middle + 1;
		else
			nr = middle;
	}
	return low;
}

/* How many items are earlier than @time_ns, which is also the index of the first that is not. */
#define timeline_before(line, time_ns) \
	timeline_search((line).items, (line).nr, sizeof(*(line).items), time_ns)

static inline void timeline_insert(void *items, size_t nr, size_t size, const void *item)
{
	char *end = (char *)items + nr * size, *at = end;

	/* CPUs race for the ring, so an item can be a little late. */
	while (at > (char *)items && *(uint64_t *)(at - size) > *(const uint64_t *)item)
		at -= size;
	memmove(at + size, at, end - at);
	memcpy(at, item, size);
}

#define timeline_add(line, item)                                     \
	(array_reserve((line).items, (line).capacity, (line).nr + 1) \
		 ?: (timeline_insert((line).items, (line).nr++, sizeof(*(line).items), item), 0))

/* Drops the first @count items, and gives back memory if most of it is then unused. */
#define timeline_drop(line, count)                                                        \
	do {                                                                              \
		size_t _count = (count), _size = sizeof(*(line).items);                   \
		void *_smaller;                                                           \
                                                                                          \
		if (!_count)                                                              \
			break;                                                            \
		(line).nr -= _count;                                                      \
		memmove((line).items, (line).items + _count, (line).nr * _size);          \
		_smaller = (line).nr < (line).capacity / 4                                \
				   ? reallocarray((line).items, 2 * (line).nr + 1, _size) \
				   : NULL;                                                \
		(line).capacity = _smaller ? 2 * (line).nr + 1 : (line).capacity;         \
		(line).items = _smaller ?: (line).items;                                  \
	} while (0)

#define timeline_bytes(line) ((line).capacity * sizeof(*(line).items))
