/* SPDX-License-Identifier: MIT */
/*
 * How the rows of a VIEW_STACKS table are read. The columns before the first stack say whose it
 * is, and the sort column weighs it. A second stack belongs to another thread, such as a waker,
 * whose name is in the column just before it.
 */
#pragma once

#include <stdio.h>

#include "model/report.h"

struct stack_columns {
	int stack;
	int other_stack; /* -1 if there is none */
	int weight;
	int baseline; /* in a comparison, the weight "before"; else -1 */
};

struct stack_columns stack_columns_of(const struct table *table);

/*
 * Whether weights are to keep their fractions. Those of a folded file may be seconds or shares,
 * whereas what asp measures comes in units too small for a fraction to matter.
 */
bool stack_weights_are_fractional(const struct report *report, const struct table *table);

/* The name of a task, never empty. @cell may be NULL. */
const char *stack_row_task_name(const struct cell *cell);

/*
 * Writes whose stack a row holds: any keys as "name=value", then "comm", "comm-pid" or
 * "comm-pid/tid". @separator goes between the parts.
 */
void stack_row_put_owner(FILE *file, const struct table *table, const struct cell *row,
			 const char *separator);
