// SPDX-License-Identifier: MIT
#include "collect/use/history.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "hash.h"

/* Its key follows the counters. */
struct history_entry {
	UT_hash_handle hh;
	bool used;
	size_t nr;
	double counters[];
};

static struct history_entry *add_entry(struct history *history, const char *key, size_t nr)
{
	size_t length = strlen(key);
	struct history_entry *entry = malloc(sizeof(*entry) + nr * sizeof(double) + length + 1);

	if (!entry)
		return NULL;
	entry->nr = nr;
	for (size_t i = 0; i < nr; i++)
		entry->counters[i] = NAN;
	key = memcpy(&entry->counters[nr], key, length + 1);
	HASH_ADD_KEYPTR(hh, history->entries, key, length, entry);
	return entry;
}

double *history_values(struct history *history, const char *key, size_t nr)
{
	struct history_entry *entry;

	HASH_FIND_STR(history->entries, key, entry);
	if (entry && entry->nr != nr) {
		HASH_DEL(history->entries, entry);
		free(entry);
		entry = NULL;
	}
	entry = entry ?: add_entry(history, key, nr);
	if (!entry)
		return NULL;
	entry->used = true;
	return entry->counters;
}

int history_subtract(struct history *history, const char *key, double *counters, size_t nr)
{
	double *kept = history_values(history, key, nr);

	for (size_t i = 0; kept && i < nr; i++) {
		double before = kept[i];

		kept[i] = counters[i];
		counters[i] -= before;
	}
	return kept ? 0 : -ENOMEM;
}

void history_sweep(struct history *history)
{
	struct history_entry *entry, *next;

	HASH_ITER(hh, history->entries, entry, next) {
		if (entry->used) {
			entry->used = false;
			continue;
		}
		HASH_DEL(history->entries, entry);
		free(entry);
	}
}

void history_clear(struct history *history)
{
	hash_free_all(history->entries);
}
