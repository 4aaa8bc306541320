// SPDX-License-Identifier: MIT
#include "format/stack_rows.h"

#include <inttypes.h>

#include "format/printable.h"
#include "util.h"

struct stack_columns stack_columns_of(const struct table *table)
{
	struct stack_columns found = { -1, -1, table_sort_column(table),
				       table_column(table, "before") };

	for (size_t col = 0; col < table->nr_columns; col++) {
		if (table->columns[col].type == TYPE_STACK && !table->columns[col].hidden)
			*(found.stack < 0 ? &found.stack : &found.other_stack) = (int)col;
	}
	return found;
}

bool stack_weights_are_fractional(const struct report *report, const struct table *table)
{
	const struct column *weight = &table->columns[table_sort_column(table)];

	return !report->duration_ns && weight->type == TYPE_REAL && weight->unit == UNIT_COUNT;
}

const char *stack_row_task_name(const struct cell *cell)
{
	return cell && !cell_is_null(cell) && *cell->text ? cell->text : "[unnamed]";
}

static const struct cell *find_value(const struct table *table, const struct cell *row,
				     const char *name)
{
	int col = table_column(table, name);

	return col < 0 || cell_is_null(&row[col]) ? NULL : &row[col];
}

void stack_row_put_owner(FILE *file, const struct table *table, const struct cell *row,
			 const char *separator)
{
	const struct cell *comm = find_value(table, row, "comm");
	const struct cell *pid = find_value(table, row, "pid");
	const struct cell *tid = find_value(table, row, "tid");

	for (size_t col = 0; table->columns[col].type != TYPE_STACK; col++) {
		const struct column *column = &table->columns[col];

		if (column->hidden || column->merge != MERGE_KEY || cell_is_null(&row[col]) ||
		    list_has("comm,pid,tid", column->name))
			continue;
		fprintf(file, "%s=", column->name);
		if (column->type == TYPE_TEXT)
			printable_put(file, row[col].text, ";");
		else
			fprintf(file, "%" PRId64, row[col].integer);
		fputs(separator, file);
	}
	printable_put(file, stack_row_task_name(comm), ";");
	if (pid)
		fprintf(file, "-%" PRId64, pid->integer);
	if (tid)
		fprintf(file, "/%" PRId64, tid->integer);
}
