/* SPDX-License-Identifier: MIT */
/*
 * Maglev, V8's quicker optimiser, leaves no table of positions. But each call has an exit by which
 * its frame can be deoptimised, and the code's relocations give the position of each exit.
 */
#pragma once

#include "stack/runtime/node/object.h"

/* Fills @calls with struct node_call. The table of @safepoints follows the instructions. */
bool maglev_read_calls(struct memory *memory, const struct node_layout *layout, uint64_t safepoints,
		       const struct helper_output *relocations, struct helper_output *calls);
