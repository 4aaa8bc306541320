// SPDX-License-Identifier: MIT
#include "model/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "model/large_hash.h"

/* One row. Its packed key follows the cells. */
struct table_entry {
	UT_hash_handle hh;
	size_t serial;
	double magnitude; /* while sorting: here, so that a comparison reads one cache line */
	struct cell cells[];
};

static struct table_entry *entry_of(struct cell *row)
{
	return (struct table_entry *)((char *)row - offsetof(struct table_entry, cells));
}

struct table *table_new(const struct table_def *def)
{
	size_t columns_size = def->nr_columns * sizeof(*def->columns);
	struct table *table = malloc(sizeof(*table) + columns_size);

	if (!table)
		return NULL;
	*table = (struct table){
		.name = def->name,
		.title = def->title,
		.view = def->view,
		.max_rows = def->max_rows,
		.columns = memcpy(table + 1, def->columns, columns_size),
		.nr_columns = def->nr_columns,
	};
	return table;
}

static void free_row(const struct table *table, struct cell *row)
{
	for (size_t col = 0; col < table->nr_columns; col++)
		cell_release(&table->columns[col], &row[col]);
	free(entry_of(row));
}

void table_clear(struct table *table)
{
	HASH_CLEAR(hh, table->index);
	for (size_t row = 0; row < table->nr_rows; row++)
		free_row(table, table->rows[row]);
	table->nr_rows = 0;
}

void table_free(struct table *table)
{
	if (!table)
		return;
	table_clear(table);
	free(table->rows);
	free(table);
}

/* Packs the key cells into @key, unless that is NULL, and returns their size. */
static size_t pack_key(const struct table *table, const struct cell *cells, char *key)
{
	size_t size = 0;

	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];
		const void *value = &cells[col].integer;
		size_t length = cell_is_null(&cells[col]) ? 0 : sizeof(cells[col].integer);

		if (column->hidden || column->merge != MERGE_KEY)
			continue;
		if (length && column->type == TYPE_TEXT) {
			value = cells[col].text;
			length = strlen(value) + 1;
		}
		if (key) {
			key[size] = length ? 'v' : 'n';
			memcpy(key + size + 1, value, length);
		}
		size += 1 + length;
	}
	return size;
}

static struct cell *find_or_append(struct table *table, const struct cell *cells)
{
	size_t key_size = pack_key(table, cells, NULL);
	struct table_entry *entry, *existing;

	if (array_reserve(table->rows, table->capacity, table->nr_rows + 1))
		return NULL;
	entry = calloc(1, sizeof(*entry) + table->nr_columns * sizeof(*cells) + key_size);
	if (!entry)
		return NULL;
	if (table->view != VIEW_EVENTS) {
		char *key = (char *)&entry->cells[table->nr_columns];
		unsigned int hash;

		pack_key(table, cells, key);
		HASH_VALUE(key, key_size, hash);
		HASH_FIND_BYHASHVALUE(hh, table->index, key, key_size, hash, existing);
		if (existing) {
			free(entry);
			return existing->cells;
		}
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->index, key, key_size, hash, entry);
	}
	entry->serial = table->nr_added++;
	table->rows[table->nr_rows++] = entry->cells;
	return entry->cells;
}

int table_add(struct table *table, const struct cell *cells)
{
	struct cell *row = find_or_append(table, cells);
	int err = row ? 0 : -ENOMEM;

	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		if (!table->columns[col].hidden)
			err = cell_merge(&table->columns[col], &row[col], &cells[col]);
	}
	return err;
}

void table_remove_if(struct table *table,
		     bool (*unwanted)(const struct table *table, size_t row, void *ctx), void *ctx)
{
	size_t kept = 0;

	for (size_t row = 0; row < table->nr_rows; row++) {
		struct table_entry *entry = entry_of(table->rows[row]);

		if (!unwanted(table, row, ctx)) {
			table->rows[kept++] = entry->cells;
			continue;
		}
		if (table->index) /* events have none */
			HASH_DEL(table->index, entry);
		free_row(table, entry->cells);
	}
	table->nr_rows = kept;
}

int table_column(const struct table *table, const char *name)
{
	for (size_t col = 0; col < table->nr_columns; col++) {
		if (!table->columns[col].hidden && !strcmp(table->columns[col].name, name))
			return (int)col;
	}
	return -1;
}

int table_sort_column(const struct table *table)
{
	for (size_t col = 0; col < table->nr_columns; col++) {
		if (!table->columns[col].hidden && table->columns[col].sort)
			return (int)col;
	}
	return -1;
}

static int compare_rows(const void *left, const void *right)
{
	const struct table_entry *a = entry_of(*(struct cell *const *)left);
	const struct table_entry *b = entry_of(*(struct cell *const *)right);

	if (a->magnitude != b->magnitude)
		return a->magnitude > b->magnitude ? -1 : 1;
	return a->serial < b->serial ? -1 : 1;
}

void table_sort(struct table *table)
{
	int col = table_sort_column(table);

	if (!table->nr_rows || col < 0)
		return;
	for (size_t row = 0; row < table->nr_rows; row++)
		entry_of(table->rows[row])->magnitude =
			cell_magnitude(&table->columns[col], &table->rows[row][col]);
	qsort(table->rows, table->nr_rows, sizeof(void *), compare_rows);
}

double table_total(const struct table *table, size_t column)
{
	double total = 0;

	for (size_t row = 0; row < table->nr_rows; row++)
		total += cell_magnitude(&table->columns[column], &table->rows[row][column]);
	return total;
}

struct table_def table_def_of(const struct table *table)
{
	return (struct table_def){
		.name = table->name,
		.title = table->title,
		.view = table->view,
		.columns = table->columns,
		.nr_columns = table->nr_columns,
		.max_rows = table->max_rows,
	};
}

const struct cell *table_cell(const struct table *table, size_t row, const char *name,
			      enum column_type type)
{
	int col = table_column(table, name);

	if (col < 0 || table->columns[col].type != type || cell_is_null(&table->rows[row][col]))
		return NULL;
	return &table->rows[row][col];
}

const char *table_text(const struct table *table, size_t row, const char *name)
{
	const struct cell *cell = table_cell(table, row, name, TYPE_TEXT);

	return cell ? cell->text : NULL;
}

double table_number(const struct table *table, size_t row, const char *name)
{
	int col = table_column(table, name);

	if (col < 0 || cell_is_null(&table->rows[row][col]))
		return NAN;
	return cell_magnitude(&table->columns[col], &table->rows[row][col]);
}
