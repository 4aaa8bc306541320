// SPDX-License-Identifier: MIT
#include "model/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"

/* One row. Its packed key follows the cells. */
struct table_entry {
	struct hash_node node; /* .own is the size of the key */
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
	hash_set_clear(&table->index);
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

static char *key_of(const struct table *table, struct table_entry *entry)
{
	return (char *)&entry->cells[table->nr_columns];
}

/* Returns the entry with the key of @entry, which is that one if the key is new; or NULL. */
static struct table_entry *index_entry(struct table *table, struct table_entry *entry)
{
	uint32_t size = entry->node.own, hash = hash_bytes(key_of(table, entry), size);
	struct table_entry *other = NULL;

	while ((other = hash_set_next_match(&table->index, other, hash))) {
		if (other->node.own == size &&
		    !memcmp(key_of(table, other), key_of(table, entry), size))
			return other;
	}
	return hash_set_add(&table->index, &entry->node, hash) ? NULL : entry;
}

static struct cell *find_or_append(struct table *table, const struct cell *cells)
{
	size_t key_size = pack_key(table, cells, NULL);
	struct table_entry *entry, *indexed;

	if (array_reserve(table->rows, table->capacity, table->nr_rows + 1))
		return NULL;
	entry = calloc(1, sizeof(*entry) + table->nr_columns * sizeof(*cells) + key_size);
	if (!entry)
		return NULL;
	if (table->view != VIEW_EVENTS) {
		entry->node.own = pack_key(table, cells, key_of(table, entry));
		indexed = index_entry(table, entry);
		if (indexed != entry) {
			free(entry);
			return indexed ? indexed->cells : NULL;
		}
	}
	entry->serial = table->nr_added++;
	table->rows[table->nr_rows++] = entry->cells;
	return entry->cells;
}

static void remove_row(struct table *table, struct cell *row)
{
	if (table->index.nr_items)
		hash_set_remove(&table->index, &entry_of(row)->node);
	free_row(table, row);
}

int table_add(struct table *table, const struct cell *cells)
{
	size_t known = table->nr_rows;
	struct cell *row = find_or_append(table, cells);
	int err = row ? 0 : -ENOMEM;

	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		if (!table->columns[col].hidden)
			err = cell_merge(&table->columns[col], &row[col], &cells[col]);
	}
	/* Whoever reads the table later must not meet half a row. */
	if (err && table->nr_rows > known)
		remove_row(table, table->rows[--table->nr_rows]);
	return err;
}

void table_remove_if(struct table *table,
		     bool (*unwanted)(const struct table *table, size_t row, void *ctx), void *ctx)
{
	size_t kept = 0;

	for (size_t row = 0; row < table->nr_rows; row++) {
		if (unwanted(table, row, ctx))
			remove_row(table, table->rows[row]);
		else
			table->rows[kept++] = table->rows[row];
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

void table_set_shares(struct table *table, size_t share, size_t amount)
{
	double total = table_total(table, amount);

	for (size_t i = 0; i < table->nr_rows; i++)
		table->rows[i][share] = cell_real((double)table->rows[i][amount].integer / total);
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
