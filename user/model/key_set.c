// SPDX-License-Identifier: MIT
#include "model/key_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#define MIN_SLOTS 16

static struct key_slot describe(const void *key, size_t size)
{
	struct key_slot slot = { .key = key, .size = size };

	HASH_VALUE(key, size, slot.hash);
	return slot;
}

/* The slot that has the key of @wanted, or else the free one where that belongs. */
static struct key_slot *probe(const struct key_set *set, const struct key_slot *wanted)
{
	for (size_t i = wanted->hash;; i++) {
		struct key_slot *slot = &set->slots[i & (set->nr_slots - 1)];

		if (!slot->key || (slot->hash == wanted->hash && slot->size == wanted->size &&
				   !memcmp(slot->key, wanted->key, wanted->size)))
			return slot;
	}
}

static int grow(struct key_set *set)
{
	struct key_set grown = { .nr_slots = 2 * set->nr_slots ?: MIN_SLOTS,
				 .nr_keys = set->nr_keys };

	grown.slots = calloc(grown.nr_slots, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	for (size_t i = 0; i < set->nr_slots; i++) {
		if (set->slots[i].key)
			*probe(&grown, &set->slots[i]) = set->slots[i];
	}
	free(set->slots);
	*set = grown;
	return 0;
}

const void *key_set_find(const struct key_set *set, const void *key, size_t size)
{
	struct key_slot wanted = describe(key, size);

	return set->nr_keys ? probe(set, &wanted)->key : NULL;
}

const void *key_set_add(struct key_set *set, const void *key, size_t size)
{
	struct key_slot wanted = describe(key, size), *slot;

	if (set->nr_keys >= set->nr_slots / 4 * 3 && grow(set))
		return NULL;
	slot = probe(set, &wanted);
	if (!slot->key) {
		*slot = wanted;
		set->nr_keys++;
	}
	return slot->key;
}

void key_set_remove(struct key_set *set, const void *key, size_t size)
{
	struct key_slot wanted = describe(key, size);
	size_t mask = set->nr_slots - 1, hole = probe(set, &wanted) - set->slots;

	/* A search stops at a free slot, so each key that had to pass over the hole moves back. */
	for (size_t i = (hole + 1) & mask; set->slots[i].key; i = (i + 1) & mask) {
		if (((i - set->slots[i].hash) & mask) >= ((i - hole) & mask)) {
			set->slots[hole] = set->slots[i];
			hole = i;
		}
	}
	set->slots[hole].key = NULL;
	set->nr_keys--;
}

void key_set_clear(struct key_set *set)
{
	free(set->slots);
	*set = (struct key_set){};
}
