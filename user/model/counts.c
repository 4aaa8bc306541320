// SPDX-License-Identifier: MIT
#include "model/counts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "model/utf8.h"

struct count *counts_find(const struct counts *counts, const char *name)
{
	for (size_t i = 0; i < counts->nr; i++) {
		if (!strcmp(counts->items[i].name, name))
			return &counts->items[i];
	}
	return NULL;
}

/* The count that @name has once it is UTF-8, at 0 if it is new. NULL if out of memory. */
static struct count *find_or_append(struct counts *counts, const char *name)
{
	char *text = utf8_dup(name);
	struct count *count, *items;

	if (!text)
		return NULL;
	count = counts_find(counts, text);
	items = count ? NULL : reallocarray(counts->items, counts->nr + 1, sizeof(*items));
	if (!items) {
		free(text);
		return count;
	}
	counts->items = items;
	items[counts->nr] = (struct count){ .name = text };
	return &items[counts->nr++];
}

int counts_add(struct counts *counts, const char *name, uint64_t value)
{
	struct count *count = counts_find(counts, name) ?: find_or_append(counts, name);

	if (!count)
		return -ENOMEM;
	count->value += value;
	return 0;
}

int counts_merge(struct counts *counts, const struct counts *other)
{
	int err = 0;

	for (size_t i = 0; !err && i < other->nr; i++)
		err = counts_add(counts, other->items[i].name, other->items[i].value);
	return err;
}

uint64_t counts_total(const struct counts *counts)
{
	uint64_t total = 0;

	for (size_t i = 0; i < counts->nr; i++)
		total += counts->items[i].value;
	return total;
}

void counts_clear(struct counts *counts)
{
	for (size_t i = 0; i < counts->nr; i++)
		free(counts->items[i].name);
	free(counts->items);
	*counts = (struct counts){};
}
