// SPDX-License-Identifier: MIT
#include "stack/runtime/node/maglev.h"

#include <stdlib.h>

#define MAX_EXITS 16384
#define MAX_SAFEPOINTS 8192
#define SAFEPOINTS_LENGTH 4
#define SAFEPOINTS_SIZES 8
#define SAFEPOINTS_ENTRIES 16
#define LONG_RECORD 3 /* in the low bits of a relocation; the others are one byte long */

/* Modes of relocations, counted from that of the offset. */
enum {
	CONST_POOL = -2,
	SCRIPT_OFFSET = 0,
	INLINING_ID,
	REASON,
	EXIT_ID,
	NODE_ID,
	PC_JUMP,
};

/* Relocations are read from their end. */
struct relocations {
	const uint8_t *bytes;
	size_t left;
};

static uint32_t take(struct relocations *from, size_t size)
{
	uint32_t value = 0;

	for (size_t i = 0; i < size && from->left; i++)
		value |= (uint32_t)from->bytes[--from->left] << 8 * i;
	return value;
}

/* An exit that is not listed keeps an offset of 0, where no call can be. */
static void read_exits(const struct node_offsets *at, struct relocations from,
		       struct node_position exits[MAX_EXITS])
{
	struct node_position position = {};

	while (from.left) {
		uint32_t first = take(&from, 1), value = 0;
		int mode = (int)(first >> 2) - at->deopt_relocation;

		if ((first & 3) != LONG_RECORD)
			continue;
		if (mode == PC_JUMP) {
			while (take(&from, 1) & 0x80)
				;
			continue;
		}
		take(&from, 1); /* the step in the code */
		if (mode >= CONST_POOL && mode <= NODE_ID)
			value = take(&from, mode == REASON ? 1 : sizeof(value));
		if (mode == SCRIPT_OFFSET)
			position.offset = value;
		else if (mode == INLINING_ID)
			position.inlining = value + 1;
		else if (mode == EXIT_ID && value < MAX_EXITS)
			exits[value] = position;
	}
}

/* An entry has a return address, an exit's ID plus one, the exit's address, and what GC needs. */
static bool match_calls(struct memory *memory, uint64_t safepoints,
			const struct node_position exits[MAX_EXITS], struct helper_output *table)
{
	uint32_t nr = heap_number(memory, safepoints + SAFEPOINTS_LENGTH, sizeof(nr));
	uint32_t sizes = heap_number(memory, safepoints + SAFEPOINTS_SIZES, sizeof(sizes));
	uint32_t registers_size = sizes >> 1 & 7, pc_size = sizes >> 4 & 7,
		 id_size = sizes >> 7 & 7;
	uint64_t entry = safepoints + SAFEPOINTS_ENTRIES;
	bool has_exits = sizes & 1;
	struct node_call *call;

	if (!has_exits || !nr || nr > MAX_SAFEPOINTS)
		return true;
	table->bytes = call = calloc(nr, sizeof(*call));
	for (uint32_t i = 0; call && i < nr; i++) {
		uint64_t id = heap_number(memory, entry + pc_size, id_size) - 1;

		if (id < MAX_EXITS && exits[id].offset) {
			*call++ = (struct node_call){ heap_number(memory, entry, pc_size) - 1,
						      exits[id] };
			table->size += sizeof(*call);
		}
		entry += 2 * pc_size + id_size + 1 + registers_size;
	}
	return call;
}

bool maglev_read_calls(struct memory *memory, const struct node_layout *layout, uint64_t safepoints,
		       const struct helper_output *relocations, struct helper_output *calls)
{
	struct node_position *exits = calloc(MAX_EXITS, sizeof(*exits));
	bool whole;

	if (!exits)
		return false;
	read_exits(&layout->at, (struct relocations){ relocations->bytes, relocations->size },
		   exits);
	whole = match_calls(memory, safepoints, exits, calls);
	free(exits);
	return whole;
}
