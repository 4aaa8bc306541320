// SPDX-License-Identifier: MIT
/* The values in a recording: its numbered texts, frames and stacks, and the cells of rows. */
#include "recording/values.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "array.h"
#include "model/units.h"
#include "recording/schema.h"

#define MAX_COUNTS 1024
#define MAX_LEVEL 64
#define MAX_REAL 1e100     /* so that no sum is infinite */
#define ENTRY_OVERHEAD 128 /* of a hash table and of malloc() */

int reader_charge(struct reader *reader, size_t bytes)
{
	reader->memory += bytes;
	if (reader->memory <= (uint64_t)MAX_MEMORY_GIB << 30)
		return 0;
	return problem_set(reader->lines.problem, -EFBIG,
			   "it needs more than the limit of %d GiB of memory; " TAKE_A_PART,
			   MAX_MEMORY_GIB);
}

int reader_reject(struct reader *reader, const char *flaw)
{
	return problem_set(
		reader->lines.problem, -EBADMSG,
		"damaged at line %zu: %s; copy it again, or keep what precedes it with zcat -f | head -n %zu",
		reader->lines.number, flaw, reader->lines.number - 1);
}

int reader_reject_range(const struct reader *reader, uint64_t from_ns, uint64_t to_ns)
{
	return problem_set(
		reader->lines.problem, -ENODATA,
		"it covers %s%s%s, and has nothing of what was asked; change --from, --to, --only or --skip",
		from_ns ? quantity_of((double)from_ns, UNIT_NS).text : "", from_ns ? " to " : "",
		quantity_of((double)to_ns, UNIT_NS).text);
}

static const void *list_get(const struct list *list, const json_t *id)
{
	uint64_t index = json_integer_value(id);

	return json_is_integer(id) && index < list->nr ? list->items[index] : NULL;
}

static int list_define(struct reader *reader, struct list *list, const json_t *line,
		       const void *item, size_t size)
{
	if (!item)
		return -ENOMEM;
	if ((size_t)json_integer_value(json_object_get(line, "id")) != list->nr)
		return reader_reject(reader, "a definition is missing before this one");
	if (array_reserve(list->items, list->capacity, list->nr + 1))
		return -ENOMEM;
	list->items[list->nr++] = item;
	return reader_charge(reader, ENTRY_OVERHEAD + size);
}

int reader_define_text(struct reader *reader, const json_t *line)
{
	const char *text = json_text(line, "text");

	if (!text)
		return reader_reject(reader, "a text is missing");
	return list_define(reader, &reader->texts, line, stack_pool_text(reader->run->pool, text),
			   strlen(text));
}

int reader_define_frame(struct reader *reader, const json_t *line)
{
	const struct frame frame = {
		.name = json_text(line, "name"),
		.module = json_text(line, "module") ?: "",
		.build_id = json_text(line, "build_id") ?: "",
		.alias = json_text(line, "alias"),
		.file = json_text(line, "file"),
		.line = json_integer_value(json_object_get(line, "line")),
		.kind = schema_frame_kind(json_text(line, "kind")),
		.offset = json_integer_value(json_object_get(line, "offset")),
	};

	if (!frame.name)
		return reader_reject(reader, "a frame has no name");
	return list_define(reader, &reader->frames, line,
			   stack_pool_frame(reader->run->pool, &frame),
			   strlen(frame.name) + strlen(frame.module) + strlen(frame.build_id) +
				   strlen(frame.alias ?: "") + strlen(frame.file ?: ""));
}

int reader_define_stack(struct reader *reader, const json_t *line)
{
	const json_t *ids = json_object_get(line, "frames");
	size_t depth = json_array_size(ids);
	const struct frame **frames = calloc(depth + 1, sizeof(void *));
	int err = frames ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < depth; i++) {
		frames[i] = list_get(&reader->frames, json_array_get(ids, i));
		if (!frames[i])
			err = reader_reject(reader, "a stack has an undefined frame");
	}
	if (!err)
		err = list_define(reader, &reader->stacks, line,
				  stack_pool_stack(reader->run->pool, frames, depth),
				  depth * sizeof(void *));
	free(frames);
	return err;
}

static bool is_count(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

int reader_add_counts(struct reader *reader, struct counts *counts, const json_t *object)
{
	const char *name;
	json_t *value;
	int err = 0;

	if (!json_is_object(object) || json_object_size(object) > MAX_COUNTS)
		return reader_reject(reader, "counts are not an object of up to 1024 fields");
	json_object_foreach((json_t *)object, name, value) {
		if (!is_count(value))
			return reader_reject(reader, "a count is not a whole number");
		err = err ?: reader_charge(reader, ENTRY_OVERHEAD + strlen(name));
		err = err ?: counts_add(counts, name, json_integer_value(value));
	}
	return err;
}

static bool decode_hist(const json_t *array, struct hist *hist)
{
	size_t size = json_array_size(array);

	*hist = (struct hist){};
	for (size_t i = 0; i < size; i += 2) {
		const json_t *first = json_array_get(array, i);
		const json_t *second = json_array_get(array, i + 1);
		uint64_t slot = json_integer_value(first), count = json_integer_value(second);

		if (!is_count(first) || !is_count(second) || (i && slot >= HIST_SLOTS))
			return false;
		if (!i) {
			hist->sum = json_integer_value(first);
			hist->max = json_integer_value(second);
			continue;
		}
		hist->slots[slot] += count;
		hist->count += count;
		hist->max = MAX(hist->max, hist_slot_low(slot));
	}
	return size;
}

static struct cell decode_real(const json_t *value)
{
	const json_t *mean = json_array_get(value, 0), *weight = json_array_get(value, 1);

	if (fabs(json_number_value(mean ?: value)) > MAX_REAL)
		return (struct cell){};
	if (json_is_number(mean) && is_count(weight))
		return cell_weighted(json_number_value(mean), json_number_value(weight));
	return json_is_number(value) ? cell_real(json_number_value(value)) : (struct cell){};
}

/* Null if @value is not of the column's type. Borrows its text. */
static struct cell decode_plain(const struct reader *reader, const struct column *column,
				const json_t *value)
{
	switch (column->type) {
	case TYPE_REAL:
		return decode_real(value);
	case TYPE_TEXT:
		return cell_text(json_string_value(value) ?: list_get(&reader->texts, value));
	case TYPE_STACK:
		return cell_stack(list_get(&reader->stacks, value));
	default:
		return cell_int_if(json_is_integer(value), json_integer_value(value));
	}
}

static bool is_compound(const struct column *column)
{
	return column->type == TYPE_HIST || column->type == TYPE_COUNTS;
}

/* As decode_plain(), but @cell then owns what it points to. */
static int decode_compound(struct reader *reader, const struct column *column, const json_t *value,
			   struct cell *cell)
{
	struct counts counts = {};
	struct cell borrowed;
	struct hist hist;
	int err;

	if (column->type == TYPE_HIST) {
		borrowed = cell_hist(decode_hist(value, &hist) ? &hist : NULL);
		err = reader_charge(reader, sizeof(hist));
	} else {
		borrowed = cell_counts(&counts);
		err = reader_add_counts(reader, &counts, value);
	}
	err = err ?: cell_merge(column, cell, &borrowed);
	counts_clear(&counts);
	return err;
}

static int decode_cell(struct reader *reader, const struct column *column, const json_t *value,
		       struct cell *cell)
{
	int err = 0;

	if (json_is_null(value))
		return 0;
	if (is_compound(column))
		err = decode_compound(reader, column, value, cell);
	else
		*cell = decode_plain(reader, column, value);
	if (err || cell_is_null(cell))
		return err ?: reader_reject(reader, "a value does not suit its column");
	/* A key is kept twice. */
	return column->type == TYPE_TEXT ? reader_charge(reader, 2 * strlen(cell->text)) : 0;
}

int reader_add_row(struct reader *reader, struct table *table, const json_t *row)
{
	struct cell cells[table->nr_columns];
	int err;

	if (json_array_size(row) != table->nr_columns)
		return reader_reject(reader, "a row does not have one value per column");
	memset(cells, 0, sizeof(cells));
	err = reader_charge(reader, ENTRY_OVERHEAD + sizeof(cells));
	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];

		err = decode_cell(reader, column, json_array_get(row, col), &cells[col]);
		if (!err && column->level_before && (uint64_t)cells[col - 1].integer > MAX_LEVEL)
			err = reader_reject(reader, "a tree is more than 64 levels deep");
	}
	err = err ?: table_add(table, cells);
	for (size_t col = 0; col < table->nr_columns; col++) {
		if (is_compound(&table->columns[col]))
			cell_release(&table->columns[col], &cells[col]);
	}
	return err;
}
