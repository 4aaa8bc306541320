/* SPDX-License-Identifier: MIT */
/* Reads V8's objects out of a process. It may hold anything, so all is checked. */
#pragma once

#include "stack/runtime/node/object.h"

/* As in struct heap_language. */
int node_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout);

/* Each fails if the object is gone, or is another. Either way the caller frees its tables. */
typedef bool node_reader(struct memory *memory, const struct node_layout *layout,
			 struct node_object *object);
node_reader node_read_function, node_read_script, node_read_code;
