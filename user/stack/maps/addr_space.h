/* SPDX-License-Identifier: MIT */
/* The code mapped in one process, now and in the recent past. All zeros is an empty one. */
#pragma once

#include "stack/maps/mapped_file.h"

struct mappings {
	struct mapping *items;
	size_t count, capacity;
};

struct addr_space {
	struct mappings live; /* by address, with no overlaps */
	struct mappings past; /* in the order in which they ended */
};

/* Maps over whatever was there, from mapping->since_ns on. Takes references of its own. */
int addr_space_map(struct addr_space *space, const struct mapping *mapping);
/* Adds the parts of a mapping where nothing is mapped. */
int addr_space_fill(struct addr_space *space, const struct mapping *mapping);
/* Gives the part of a live mapping that is a @copy of its origin's code to that file. */
int addr_space_restore_origin(struct addr_space *space, const struct code_range *copy);
int addr_space_unmap_all(struct addr_space *space, uint64_t time_ns);
/* Gives an empty space what @parent has mapped. */
int addr_space_inherit(struct addr_space *space, const struct addr_space *parent, uint64_t time_ns);

/* Valid until the space changes. */
struct mapping *addr_space_find(struct addr_space *space, uint64_t addr, uint64_t time_ns);

size_t addr_space_bytes(const struct addr_space *space);
void addr_space_forget_before(struct addr_space *space, uint64_t time_ns);
void addr_space_clear(struct addr_space *space);
