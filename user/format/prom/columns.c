// SPDX-License-Identifier: MIT
#include "format/prom/columns.h"

#include <string.h>

enum role prom_column_role(const struct table *table, size_t col)
{
	const struct column *column = &table->columns[col];
	bool is_key = column->merge == MERGE_KEY;
	bool names_a_unit =
		col + 1 < table->nr_columns && column[1].unit_before && !column->unit_before;
	bool is_identifier = column->type == TYPE_INT && !column->unit && !column->unit_before;

	if (column->hidden || column->type == TYPE_STACK || column->type == TYPE_TIME)
		return ROLE_NONE;
	if (column->type == TYPE_TEXT && (names_a_unit || (!is_key && column->whole)))
		return ROLE_NONE;
	/* An event's sector or sequence number would give it a series of its own. */
	if (is_identifier && table->view == VIEW_EVENTS)
		return ROLE_NONE;
	if (is_key && (column->type == TYPE_TEXT || column->type == TYPE_BOOL || is_identifier))
		return ROLE_KEY;
	if (column->type == TYPE_TEXT || (is_identifier && column->merge == MERGE_LAST))
		return ROLE_DESCRIPTION;
	return ROLE_VALUE;
}

enum prom_type prom_column_type(const struct table *table, const struct column *column)
{
	bool of_events = table->view == VIEW_EVENTS && column->type == TYPE_INT;

	if (column->type == TYPE_HIST || (of_events && column->unit == UNIT_NS))
		return PROM_HISTOGRAM;
	if (column->type == TYPE_COUNTS || of_events)
		return PROM_COUNTER;
	/* Growth adds up too, but may be negative. */
	if (column->type == TYPE_INT && column_merge_over_time(column) == MERGE_SUM &&
	    !strstr(column->name, "growth"))
		return PROM_COUNTER;
	return PROM_GAUGE;
}
