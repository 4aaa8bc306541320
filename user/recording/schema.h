/* SPDX-License-Identifier: MIT */
/* How a recording describes its tables. docs/internals/recording-format.md specifies it. */
#pragma once

#include <jansson.h>

#include "model/table.h"

#define RECORDING_MAGIC "asp-recording"
#define RECORDING_VERSION 2
#define RECORDING_MAX_COLUMNS 128

struct schema {
	struct table_def def;
	struct column columns[RECORDING_MAX_COLUMNS];
};

/* The "table" line, without hidden columns. NULL when out of memory. */
json_t *schema_encode(const char *command, const struct table *table);
/* Returns NULL if every format can draw the table, or else its flaw. Borrows @line's strings. */
const char *schema_decode(const json_t *line, struct schema *schema);

const char *schema_frame_kind_name(enum frame_kind kind);
enum frame_kind schema_frame_kind(const char *name);

/* NULL unless @object has a string called @field. */
static inline const char *json_text(const json_t *object, const char *field)
{
	return json_string_value(json_object_get(object, field));
}
