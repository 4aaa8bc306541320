/* SPDX-License-Identifier: MIT */
/* The frame and the unwind rule of each place in a file, worked out once for all processes. */
#pragma once

#include "model/stack.h"
#include "stack/rule.h"
#include "stack/space.h"

#define SITE_CACHE_BITS 15

struct site {
	uint64_t image_serial, offset;
	const struct frame *frame;
	bool named;
	bool entry;    /* a thread starts in this function, whatever its rule says */
	bool in_clone; /* where clone() returns, to its caller or to a thread that has none */
	struct rule rule;
};

/* Of fixed size: a site replaces whichever was in its slot. */
struct site_cache {
	struct stack_pool *pool;
	unsigned int nr_hostile;
	uint64_t nr_sweeps; /* of the pool, when the slots were filled */
	struct site slots[1 << SITE_CACHE_BITS];
};

/* @mapping has an image. The site is valid until the next call; NULL if out of memory. */
const struct site *site_cache_find(struct site_cache *cache, const struct mapping *mapping,
				   uint64_t addr);
void site_cache_clear(struct site_cache *cache);

/* "module+0xoffset", for an address in a file that has no name for it. */
const struct frame *site_unnamed_frame(struct stack_pool *pool, const struct mapping *mapping,
				       uint64_t addr);
