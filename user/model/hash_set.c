// SPDX-License-Identifier: MIT
#include "model/hash_set.h"

#include <errno.h>

#include "hash.h"

#define MIN_BUCKETS 8

uint32_t hash_bytes(const void *bytes, size_t size)
{
	unsigned int hash;

	HASH_VALUE(bytes, size, hash);
	return hash;
}

static size_t bucket_of(const struct hash_set *set, uint32_t hash)
{
	return hash & (set->nr_buckets - 1);
}

static void push(struct hash_set *set, struct hash_node *node)
{
	struct hash_node **bucket = &set->buckets[bucket_of(set, node->hash)];

	node->next = *bucket;
	*bucket = node;
	set->nr_items++;
}

static int grow(struct hash_set *set)
{
	struct hash_set grown = { .nr_buckets = 2 * set->nr_buckets ?: MIN_BUCKETS };

	grown.buckets = calloc(grown.nr_buckets, sizeof(void *));
	if (!grown.buckets)
		return -ENOMEM;
	for (size_t i = 0; i < set->nr_buckets; i++) {
		for (struct hash_node *node = set->buckets[i], *next; node; node = next) {
			next = node->next;
			push(&grown, node);
		}
	}
	free(set->buckets);
	*set = grown;
	return 0;
}

int hash_set_add(struct hash_set *set, struct hash_node *node, uint32_t hash)
{
	if (set->nr_items == set->nr_buckets && grow(set))
		return -ENOMEM;
	node->hash = hash;
	push(set, node);
	return 0;
}

void hash_set_remove(struct hash_set *set, struct hash_node *node)
{
	struct hash_node **link = &set->buckets[bucket_of(set, node->hash)];

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	set->nr_items--;
}

void hash_set_clear(struct hash_set *set)
{
	free(set->buckets);
	*set = (struct hash_set){};
}

void *hash_set_next_match(const struct hash_set *set, const void *previous, uint32_t hash)
{
	struct hash_node *node;

	if (!set->nr_items)
		return NULL;
	node = previous ? ((const struct hash_node *)previous)->next
			: set->buckets[bucket_of(set, hash)];
	while (node && node->hash != hash)
		node = node->next;
	return node;
}

void *hash_set_next(const struct hash_set *set, const void *previous)
{
	const struct hash_node *node = previous;

	if (node && node->next)
		return node->next;
	for (size_t i = node ? bucket_of(set, node->hash) + 1 : 0; i < set->nr_buckets; i++) {
		if (set->buckets[i])
			return set->buckets[i];
	}
	return NULL;
}
