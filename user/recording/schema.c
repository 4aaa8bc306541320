// SPDX-License-Identifier: MIT
#include "recording/schema.h"

#include <ctype.h>
#include <sys/param.h>

#include "model/units.h"
#include "util.h"

#define MAX_NAME_LENGTH 64
#define MAX_WIDTH 256

/* Files hold these names, not the numbers, so the enums are free to change. */
static const char *const views[] = {
	[VIEW_GRID] = "grid",     [VIEW_HIST] = "hist",         [VIEW_STACKS] = "stacks",
	[VIEW_EVENTS] = "events", [VIEW_LINES] = "lines",       [VIEW_NONE] = "none",
	[VIEW_BARS] = "bars",     [VIEW_REQUESTS] = "requests",
};

static const char *const types[] = {
	[TYPE_INT] = "int",       [TYPE_REAL] = "real",   [TYPE_BOOL] = "bool",
	[TYPE_TIME] = "time",     [TYPE_TEXT] = "text",   [TYPE_HIST] = "hist",
	[TYPE_COUNTS] = "counts", [TYPE_STACK] = "stack",
};

static const char *const merges[] = {
	[MERGE_KEY] = "key",   [MERGE_SUM] = "sum",   [MERGE_MAX] = "max",
	[MERGE_MEAN] = "mean", [MERGE_LAST] = "last",
};

static const char *const frame_kinds[] = {
	[FRAME_USER] = "user",
	[FRAME_KERNEL] = "kernel",
	[FRAME_MARK] = "mark",
};

static const struct {
	const char *name;
	size_t offset;
} flags[] = {
	{ "sort", offsetof(struct column, sort) },
	{ "drawn", offsetof(struct column, drawn) },
	{ "whole", offsetof(struct column, whole) },
	{ "spare", offsetof(struct column, spare) },
	{ "heading", offsetof(struct column, heading) },
	{ "percent", offsetof(struct column, percent) },
	{ "unit_before", offsetof(struct column, unit_before) },
	{ "level_before", offsetof(struct column, level_before) },
};

#define number_of(names, name, otherwise) find_name(names, ARRAY_SIZE(names), name, otherwise)

static int find_name(const char *const *names, size_t nr, const char *name, int otherwise)
{
	for (size_t i = 0; name && i < nr; i++) {
		if (names[i] && !strcmp(names[i], name))
			return (int)i;
	}
	return otherwise;
}

const char *schema_frame_kind_name(enum frame_kind kind)
{
	return frame_kinds[kind];
}

enum frame_kind schema_frame_kind(const char *name)
{
	return number_of(frame_kinds, name, FRAME_USER);
}

static json_t *unless_zero(unsigned int value)
{
	return value ? json_integer(value) : NULL;
}

static json_t *encode_column(const struct column *column)
{
	json_t *object = json_pack(
		"{ss ss* ss ss* ss ss* so* so*}", "name", column->name, "title", column->title,
		"type", types[column->type], "unit", unit_name(column->unit), "merge",
		merges[column_merge_over_time(column)], "share_of", column->share_of, "stats",
		unless_zero(column->stats), "width", unless_zero(column->width));

	if (column->share_within)
		json_object_set_new(object, "share_within", json_string(column->share_within));
	if (column->glyph)
		json_object_set_new(object, "glyph", json_stringn(&column->glyph, 1));
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (*(const bool *)((const void *)column + flags[i].offset))
			json_object_set_new(object, flags[i].name, json_true());
	}
	return object;
}

json_t *schema_encode(const char *command, const struct table *table)
{
	json_t *columns = json_array();

	for (size_t col = 0; col < table->nr_columns; col++) {
		if (!table->columns[col].hidden &&
		    json_array_append_new(columns, encode_column(&table->columns[col]))) {
			json_decref(columns);
			return NULL;
		}
	}
	return json_pack("{ss ss ss ss* ss sI so}", "type", "table", "command", command, "table",
			 table->name, "title", table->title, "view", views[table->view], "max_rows",
			 (json_int_t)table->max_rows, "columns", columns);
}

static unsigned int number_up_to(const json_t *object, const char *field, unsigned int max)
{
	json_int_t value = json_integer_value(json_object_get(object, field));

	return MIN(MAX(value, 0), max);
}

/* Formats write the names of tables and columns as they are, since asp chose them. */
static bool is_plain(const char *name)
{
	size_t length = 0;

	while (name && isprint((unsigned char)name[length]))
		length++;
	return name && !name[length] && length <= MAX_NAME_LENGTH;
}

static bool is_identifier(const char *name)
{
	return is_plain(name) && *name &&
	       !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

static const char *decode_column(const json_t *object, struct column *column)
{
	int type = number_of(types, json_text(object, "type"), -1);
	int merge = number_of(merges, json_text(object, "merge"), -1);
	const char *glyph = json_text(object, "glyph");

	if (type < 0 || merge < 0)
		return "a column has no known type or way to merge";
	*column = (struct column){
		.name = json_text(object, "name"),
		.title = json_text(object, "title"),
		.type = type,
		.unit = unit_by_name(json_text(object, "unit")),
		.merge = merge,
		.stats = number_up_to(object, "stats", 2 * STAT_MAX - 1),
		.width = number_up_to(object, "width", MAX_WIDTH),
		.share_of = json_text(object, "share_of"),
		.share_within = json_text(object, "share_within"),
		.glyph = *(is_plain(glyph) ? glyph : ""),
	};
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		*(bool *)((void *)column + flags[i].offset) =
			json_is_true(json_object_get(object, flags[i].name));
	if (!is_identifier(column->name) || (column->title && !is_plain(column->title)))
		return "a column's name or title is not plain text";
	return NULL;
}

static bool follows(const struct column *previous, enum column_type type)
{
	return previous && previous->type == type;
}

static bool is_drawable(const struct column *column, const struct column *previous)
{
	if ((column->stats || column->drawn) && column->type != TYPE_HIST)
		return false;
	if (column->unit_before && !follows(previous, TYPE_TEXT) &&
	    !(previous && previous->unit_before))
		return false;
	if (column->level_before && !(column->type == TYPE_TEXT && follows(previous, TYPE_INT)))
		return false;
	return column->type == TYPE_TEXT || strcmp(column->name, "comm") != 0;
}

/* As format/stack_rows.h lays them out. */
static bool holds_stacks(const struct table_def *def)
{
	bool weighed = false;
	int nr_stacks = 0;

	for (size_t col = 0; col < def->nr_columns; col++) {
		const struct column *column = &def->columns[col];

		weighed |= column->sort;
		if (column->type == TYPE_STACK && nr_stacks++ &&
		    !(column->title && follows(column - 1, TYPE_TEXT)))
			return false;
	}
	return weighed && nr_stacks;
}

const char *schema_decode(const json_t *line, struct schema *schema)
{
	const json_t *columns = json_object_get(line, "columns");
	struct table_def *def = &schema->def;
	const char *flaw;

	*def = (struct table_def){
		.name = json_text(line, "table"),
		.title = json_text(line, "title"),
		.view = number_of(views, json_text(line, "view"), VIEW_NONE),
		.columns = schema->columns,
		.nr_columns = json_array_size(columns),
		.max_rows = number_up_to(line, "max_rows", INT32_MAX),
	};
	if (!is_identifier(def->name) || !is_identifier(json_text(line, "command")))
		return "a table or its command has no plain name";
	if (!def->nr_columns || def->nr_columns > RECORDING_MAX_COLUMNS)
		return "a table has no columns, or more than 128";
	for (size_t col = 0; col < def->nr_columns; col++) {
		struct column *column = &schema->columns[col];

		flaw = decode_column(json_array_get(columns, col), column);
		if (flaw)
			return flaw;
		if (!is_drawable(column, col ? column - 1 : NULL))
			return "a column's type does not suit its use";
	}
	if (def->view == VIEW_STACKS && !holds_stacks(def))
		return "a table of stacks lacks a stack or a weight";
	return NULL;
}
