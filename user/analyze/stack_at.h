/* SPDX-License-Identifier: MIT */
#pragma once

#include "model/table.h"

/* The frames of a row; an empty stack if it has none. */
static inline const struct stack *stack_at(const struct table *stacks, size_t row)
{
	static const struct stack empty;
	const struct cell *cell = table_cell(stacks, row, "frames", TYPE_STACK);

	return cell ? cell->stack : &empty;
}
