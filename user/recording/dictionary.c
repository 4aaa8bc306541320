// SPDX-License-Identifier: MIT
#include "recording/dictionary.h"

#include <errno.h>
#include <stdlib.h>

#include "hash.h"
#include "recording/schema.h"

#define TRIM_ENTRIES 8192

/* Everything here is interned, so an address and a serial are an identity. */
struct key {
	const void *address;
	uint64_t serial;
};

struct entry {
	UT_hash_handle hh;
	struct key key;
	long id;
	bool used;           /* since the last trim */
	struct table *shape; /* for a table: an empty one, as last defined */
};

struct set {
	struct entry *entries;
	long next_id;
};

struct dictionary {
	FILE *file;
	struct stack_pool *pool; /* of texts, swept in step with the sets */
	struct set texts, frames, stacks, tables;
	size_t nr_trimmed; /* entries left by the last trim */
};

int json_put(FILE *file, json_t *value, const char *after)
{
	if (!value)
		return -ENOMEM;
	json_dumpf(value, file, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
	fputs(after, file);
	return 0;
}

struct dictionary *dictionary_new(FILE *file)
{
	struct dictionary *dictionary = calloc(1, sizeof(*dictionary));

	if (!dictionary)
		return NULL;
	dictionary->file = file;
	dictionary->pool = stack_pool_new();
	if (dictionary->pool)
		return dictionary;
	free(dictionary);
	return NULL;
}

static void trim_set(struct set *set, bool all)
{
	struct entry *entry, *next;

	HASH_ITER(hh, set->entries, entry, next) {
		if (entry->used && !all) {
			entry->used = false;
			continue;
		}
		HASH_DEL(set->entries, entry);
		table_free(entry->shape);
		free(entry);
	}
}

static void trim_sets(struct dictionary *dictionary, bool all)
{
	trim_set(&dictionary->texts, all);
	trim_set(&dictionary->frames, all);
	trim_set(&dictionary->stacks, all);
	trim_set(&dictionary->tables, all);
}

void dictionary_free(struct dictionary *dictionary)
{
	if (!dictionary)
		return;
	trim_sets(dictionary, true);
	stack_pool_free(dictionary->pool);
	free(dictionary);
}

static size_t nr_entries(const struct dictionary *dictionary)
{
	return HASH_COUNT(dictionary->texts.entries) + HASH_COUNT(dictionary->frames.entries) +
	       HASH_COUNT(dictionary->stacks.entries);
}

void dictionary_trim(struct dictionary *dictionary)
{
	if (nr_entries(dictionary) - dictionary->nr_trimmed <
	    TRIM_ENTRIES + dictionary->nr_trimmed / 4)
		return;
	trim_sets(dictionary, false);
	stack_pool_sweep(dictionary->pool);
	dictionary->nr_trimmed = nr_entries(dictionary);
}

static struct entry *find(const struct set *set, struct key key)
{
	struct entry *entry;

	HASH_FIND(hh, set->entries, &key, sizeof(key), entry);
	if (entry)
		entry->used = true;
	return entry;
}

static struct entry *add(struct set *set, struct key key)
{
	struct entry *entry = key.address ? malloc(sizeof(*entry)) : NULL;

	if (!entry)
		return NULL;
	*entry = (struct entry){ .key = key, .id = set->next_id++, .used = true };
	HASH_ADD(hh, set->entries, key, sizeof(key), entry);
	return entry;
}

/* Gives @key the next number of @set, and writes its line, which ends in @fields. */
static long define(struct dictionary *dictionary, struct set *set, struct key key, const char *type,
		   json_t *fields)
{
	struct entry *entry = fields ? add(set, key) : NULL;
	json_t *line =
		entry ? json_pack("{ss sI}", "type", type, "id", (json_int_t)entry->id) : NULL;
	int err = json_object_update(line, fields) ? -ENOMEM : 0;

	json_decref(fields);
	return json_put(dictionary->file, line, "\n") ?: err ?: entry->id;
}

long dictionary_text(struct dictionary *dictionary, const char *text)
{
	struct key key = { .address = stack_pool_text(dictionary->pool, text) };
	const struct entry *entry = find(&dictionary->texts, key);

	if (entry)
		return entry->id;
	return define(dictionary, &dictionary->texts, key, "text",
		      json_pack("{ss}", "text", key.address));
}

static long dictionary_frame(struct dictionary *dictionary, const struct frame *frame)
{
	struct key key = { frame, frame->serial };
	const struct entry *entry = find(&dictionary->frames, key);
	json_t *offset, *line;

	if (entry)
		return entry->id;
	offset = frame->offset ? json_integer((json_int_t)frame->offset) : NULL;
	line = frame->line ? json_integer(frame->line) : NULL;
	return define(dictionary, &dictionary->frames, key, "frame",
		      json_pack("{ss ss ss* ss ss so* ss* so*}", "name", frame->name, "module",
				frame->module, "alias", frame->alias, "build_id", frame->build_id,
				"kind", schema_frame_kind_name(frame->kind), "offset", offset,
				"file", frame->file, "line", line));
}

long dictionary_stack(struct dictionary *dictionary, const struct stack *stack)
{
	struct key key = { stack, stack->serial };
	const struct entry *entry = find(&dictionary->stacks, key);
	json_t *frames;

	if (entry)
		return entry->id;
	frames = json_array();
	for (size_t i = 0; i < stack->depth; i++) {
		long id = dictionary_frame(dictionary, stack->frames[i]);

		if (id < 0 || json_array_append_new(frames, json_integer(id))) {
			json_decref(frames);
			return -ENOMEM;
		}
	}
	return define(dictionary, &dictionary->stacks, key, "stack",
		      json_pack("{so}", "frames", frames));
}

/* Compares addresses, and even padding: a false alarm costs only a repeated definition. */
static bool is_unchanged(const struct table *shape, const struct table *table)
{
	return shape && shape->title == table->title && shape->view == table->view &&
	       shape->nr_columns == table->nr_columns &&
	       !memcmp((const void *)shape->columns, (const void *)table->columns,
		       table->nr_columns * sizeof(*table->columns));
}

int dictionary_table(struct dictionary *dictionary, const char *command, const struct table *table)
{
	struct table_def def = table_def_of(table);
	struct entry *entry;
	struct key key = {};
	char name[160];

	snprintf(name, sizeof(name), "%s %s", command, table->name);
	key.address = stack_pool_text(dictionary->pool, name);
	entry = find(&dictionary->tables, key) ?: add(&dictionary->tables, key);
	if (!entry)
		return -ENOMEM;
	if (is_unchanged(entry->shape, table))
		return 0;
	table_free(entry->shape);
	entry->shape = table_new(&def);
	return json_put(dictionary->file, schema_encode(command, table), "\n");
}
