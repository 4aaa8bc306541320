// SPDX-License-Identifier: MIT
#include "recording/dictionary.h"

#include <errno.h>
#include <stdlib.h>
#include <uthash.h>

#include "recording/schema.h"

/* Everything here is interned, so its address is its identity. */
struct entry {
	UT_hash_handle hh;
	const void *key;
	long id;
	struct table *shape; /* for a table: an empty one, as last defined */
};

struct dictionary {
	FILE *file;
	struct stack_pool *pool;
	struct entry *texts, *frames, *stacks, *tables;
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

static void free_set(struct entry *set)
{
	struct entry *entry = set, *next;

	HASH_CLEAR(hh, set);
	for (; entry; entry = next) {
		next = entry->hh.next;
		table_free(entry->shape);
		free(entry);
	}
}

void dictionary_free(struct dictionary *dictionary)
{
	if (!dictionary)
		return;
	free_set(dictionary->texts);
	free_set(dictionary->frames);
	free_set(dictionary->stacks);
	free_set(dictionary->tables);
	stack_pool_free(dictionary->pool);
	free(dictionary);
}

static struct entry *find(struct entry *set, const void *key)
{
	struct entry *entry;

	HASH_FIND_PTR(set, &key, entry);
	return entry;
}

static struct entry *add(struct entry **set, const void *key)
{
	struct entry *entry = key ? calloc(1, sizeof(*entry)) : NULL;

	if (!entry)
		return NULL;
	entry->key = key;
	entry->id = HASH_COUNT(*set);
	HASH_ADD_PTR(*set, key, entry);
	return entry;
}

/* Gives @key the next number of @set, and writes its line, which ends in @fields. */
static long define(struct dictionary *dictionary, struct entry **set, const void *key,
		   const char *type, json_t *fields)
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
	const char *key = stack_pool_text(dictionary->pool, text);
	const struct entry *entry = find(dictionary->texts, key);

	if (entry)
		return entry->id;
	return define(dictionary, &dictionary->texts, key, "text", json_pack("{ss}", "text", key));
}

static long dictionary_frame(struct dictionary *dictionary, const struct frame *frame)
{
	const struct entry *entry = find(dictionary->frames, frame);
	json_t *offset;

	if (entry)
		return entry->id;
	offset = frame->offset ? json_integer((json_int_t)frame->offset) : NULL;
	return define(dictionary, &dictionary->frames, frame, "frame",
		      json_pack("{ss ss ss ss so*}", "name", frame->name, "module", frame->module,
				"build_id", frame->build_id, "kind",
				schema_frame_kind_name(frame->kind), "offset", offset));
}

long dictionary_stack(struct dictionary *dictionary, const struct stack *stack)
{
	const struct entry *entry = find(dictionary->stacks, stack);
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
	return define(dictionary, &dictionary->stacks, stack, "stack",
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
	const char *key;
	char name[160];

	snprintf(name, sizeof(name), "%s %s", command, table->name);
	key = stack_pool_text(dictionary->pool, name);
	entry = find(dictionary->tables, key) ?: add(&dictionary->tables, key);
	if (!entry)
		return -ENOMEM;
	if (is_unchanged(entry->shape, table))
		return 0;
	table_free(entry->shape);
	entry->shape = table_new(&def);
	return json_put(dictionary->file, schema_encode(command, table), "\n");
}
