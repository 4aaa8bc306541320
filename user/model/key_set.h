/* SPDX-License-Identifier: MIT */
/*
 * A set of byte strings that the caller owns. The hashes lie in one array, so unlike with uthash's
 * chains, neither a search nor growth visits other keys: each a cache miss, once the set is large.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct key_slot {
	const void *key; /* NULL if the slot is free */
	uint32_t size;
	uint32_t hash;
};

/* All zeros is an empty set. */
struct key_set {
	struct key_slot *slots;
	size_t nr_slots;
	size_t nr_keys;
};

/* The member that equals @key, or NULL. */
const void *key_set_find(const struct key_set *set, const void *key, size_t size);
/* The same, but if there is none, @key itself becomes that member. NULL when out of memory. */
const void *key_set_add(struct key_set *set, const void *key, size_t size);
/* @key must equal a member. */
void key_set_remove(struct key_set *set, const void *key, size_t size);
void key_set_clear(struct key_set *set);
