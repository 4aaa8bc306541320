// SPDX-License-Identifier: MIT
/* One object per line. Rows are encoded one at a time, so memory does not grow with a table. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "format/format.h"
#include "model/units.h"

#define SCHEMA_VERSION 1

static json_t *encode_unsigned(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

/* Appends @item. If that fails, as it does when either is NULL, drops both and returns NULL. */
static json_t *append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

/* Likewise for a field. */
static json_t *set(json_t *object, const char *name, json_t *value)
{
	if (!json_object_set_new(object, name, value))
		return object;
	json_decref(object);
	return NULL;
}

static json_t *encode_percentile(const struct hist *hist, double percent)
{
	return hist->count ? encode_unsigned(hist_percentile(hist, percent)) : json_null();
}

static json_t *encode_hist(const struct hist *hist)
{
	json_t *object = json_object(), *buckets = json_array();

	for (size_t slot = 0; slot < HIST_SLOTS; slot++) {
		if (hist_at(hist, slot))
			buckets = append(buckets,
					 json_pack("[ooo]", encode_unsigned(hist_slot_low(slot)),
						   encode_unsigned(hist_slot_high(hist, slot)),
						   encode_unsigned(hist_at(hist, slot))));
	}
	object = set(object, "count", encode_unsigned(hist->count));
	object = set(object, "sum", encode_unsigned(hist->sum));
	object = set(object, "mean",
		     hist->count ? encode_unsigned(hist->sum / hist->count) : json_null());
	object = set(object, "max", encode_percentile(hist, 100));
	object = set(object, "p50", encode_percentile(hist, 50));
	object = set(object, "p95", encode_percentile(hist, 95));
	object = set(object, "p99", encode_percentile(hist, 99));
	return set(object, "buckets", buckets);
}

static json_t *encode_counts(const struct counts *counts)
{
	json_t *object = json_object();

	for (size_t i = 0; i < counts->nr; i++)
		object =
			set(object, counts->items[i].name, encode_unsigned(counts->items[i].value));
	return object;
}

static json_t *encode_stack(const struct stack *stack)
{
	json_t *frames = json_array();

	for (size_t i = 0; i < stack->depth; i++)
		frames = append(frames, json_string(stack->frames[i]->name));
	return frames;
}

static json_t *encode_source(const struct frame *frame)
{
	if (!frame->file)
		return json_null();
	return json_pack("{ss so}", "file", frame->file, "line",
			 frame->line ? json_integer(frame->line) : json_null());
}

/* Beside a stack of which any frame has a source, a second array with an item for each frame. */
static json_t *set_sources(json_t *object, const struct column *column, const struct stack *stack)
{
	json_t *sources;
	char name[128];

	if (!stack_has_source(stack))
		return object;
	sources = json_array();
	for (size_t i = 0; i < stack->depth; i++)
		sources = append(sources, encode_source(stack->frames[i]));
	snprintf(name, sizeof(name), "%s_source", column->name);
	return set(object, name, sources);
}

static json_t *encode_cell(const struct column *column, const struct cell *cell)
{
	if (cell_is_null(cell))
		return json_null();
	switch (column->type) {
	case TYPE_INT:
		return json_integer(cell->integer);
	case TYPE_REAL:
		return json_real(cell->real);
	case TYPE_BOOL:
		return json_boolean(cell->integer);
	case TYPE_TIME:
		return json_string(quantity_utc(cell->integer, 6).text);
	case TYPE_TEXT:
		return json_string(cell->text);
	case TYPE_HIST:
		return encode_hist(cell->hist);
	case TYPE_COUNTS:
		return encode_counts(cell->counts);
	case TYPE_STACK:
		return encode_stack(cell->stack);
	}
	return NULL;
}

static json_t *encode_row(const struct table *table, const struct cell *row)
{
	json_t *object = json_object();

	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];

		if (column->hidden)
			continue;
		object = set(object, column->name, encode_cell(column, &row[col]));
		if (column->type == TYPE_STACK && !cell_is_null(&row[col]))
			object = set_sources(object, column, row[col].stack);
	}
	return object;
}

/* Writes @value after @before, and drops it. */
static int put(FILE *file, const char *before, json_t *value)
{
	if (!value)
		return -ENOMEM;
	fputs(before, file);
	json_dumpf(value, file, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
	json_decref(value);
	return 0;
}

static int put_table(FILE *file, const char *before, const struct table *table)
{
	int err = put(file, before, json_string(table->name));

	fputs(":[", file);
	for (size_t row = 0; !err && row < table->nr_rows; row++)
		err = put(file, row ? "," : "", encode_row(table, table->rows[row]));
	fputc(']', file);
	return err;
}

static int json_write(struct sink *sink, const struct report *report)
{
	FILE *file = sink->file;
	int err;

	fprintf(file, "{\"schema\":%d", SCHEMA_VERSION);
	err = put(file, ",\"command\":", json_string(report->command));
	fprintf(file, ",\"start\":\"%s\",\"duration_ns\":%" PRIu64,
		quantity_utc(report->start_ns, 3).text, report->duration_ns);
	err = err ?: put(file, ",\"lost\":", encode_counts(report->lost));
	if (!err && report->shared_lost && report->shared_lost->nr)
		err = put(file, ",\"shared_lost\":", encode_counts(report->shared_lost));
	fputs(",\"tables\":{", file);
	for (size_t i = 0; !err && i < report->nr_tables; i++)
		err = put_table(file, i ? "," : "", report->tables[i]);
	fputs("}}\n", file);
	return err;
}

const struct format json_format = {
	.name = "json",
	.endings = ".json,.jsonl,.ndjson",
	.write = json_write,
};
