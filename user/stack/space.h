/* SPDX-License-Identifier: MIT */
/* The code mapped in one process, now and in the recent past. All zeros is an empty space. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct image;
struct mapped_file;

struct mapping {
	uint64_t start, end, offset;
	uint64_t since_ns, until_ns;
	uint64_t seen_ns;         /* a moment at which the file held what was mapped */
	struct mapped_file *file; /* counted; NULL for anonymous memory */
	struct image *image;      /* counted; NULL until bound, or if the file cannot be used */
	bool bound;
};

struct mappings {
	struct mapping *items;
	size_t count, capacity;
};

struct space {
	struct mappings live; /* by address, with no overlaps */
	struct mappings past; /* in the order in which they ended */
};

/* Maps over whatever was there, from mapping->since_ns on. Takes references of its own. */
int space_map(struct space *space, const struct mapping *mapping);
/* Adds the parts of a mapping where nothing is mapped. */
int space_fill(struct space *space, const struct mapping *mapping);
int space_unmap_all(struct space *space, uint64_t time_ns);
/* Gives an empty space what @parent has mapped. */
int space_inherit(struct space *space, const struct space *parent, uint64_t time_ns);

/* Valid until the space changes. */
struct mapping *space_find(struct space *space, uint64_t addr, uint64_t time_ns);

size_t space_bytes(const struct space *space);
void space_forget_before(struct space *space, uint64_t time_ns);
void space_clear(struct space *space);
