/* SPDX-License-Identifier: MIT */
/*
 * A hash set for what comes by the million: frames, stacks and rows. An item costs it some 25
 * bytes, where uthash takes over 200 to keep its chains as short.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first member of an item. */
struct hash_node {
	struct hash_node *next;
	uint32_t hash;
	uint32_t own; /* the item's to use: it would otherwise be padding */
};

/* Start with a zeroed one. */
struct hash_set {
	struct hash_node **buckets;
	size_t nr_buckets, nr_items;
};

uint32_t hash_bytes(const void *bytes, size_t size);
int hash_set_add(struct hash_set *set, struct hash_node *node, uint32_t hash);
void hash_set_remove(struct hash_set *set, struct hash_node *node);
/* Empties the set, and leaves its items to their owner. */
void hash_set_clear(struct hash_set *set);

/* The next item after @previous, or with NULL the first: of those with @hash, or of all. */
void *hash_set_next_match(const struct hash_set *set, const void *previous, uint32_t hash);
void *hash_set_next(const struct hash_set *set, const void *previous);
