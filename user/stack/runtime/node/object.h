/* SPDX-License-Identifier: MIT */
/* What asp keeps of one of V8's objects, and the look-ups in it. */
#pragma once

#include <linux/types.h>

#include "node_walk.h"
#include "stack/runtime/node/source.h"
#include "sys/helper.h"

#define NODE_NO_POSITION UINT32_MAX
#define NODE_MAX_TABLE (256 << 10)

/* What each kind of object has in its tables. */
enum node_table {
	FUNCTION_NAME = 0,      /* a string, which may be empty */
	FUNCTION_POSITIONS = 1, /* of its bytecode, if V8 has worked them out */

	SCRIPT_FILE = 0, /* a string */
	SCRIPT_LINE_STARTS = 1,
	SCRIPT_CLASS_PARTS = 2,
	SCRIPT_CLASS_NAMES = 3,

	CODE_HASHES = 0, /* of each NODE_HASHED_BYTES of its instructions */
	CODE_POSITIONS = 1,
	CODE_INLININGS = 2,
	CODE_CALLS = 3, /* in place of positions, if Maglev compiled it */

	NODE_TABLES = 4,
};

/* A place in the source of a function, or of one that was inlined in it. */
struct node_position {
	uint32_t offset;
	uint32_t inlining; /* its index plus one; 0 for the function itself */
};

struct node_call {
	uint32_t last_byte; /* of the instruction, from the start of the code */
	struct node_position position;
};

struct node_inlining {
	uint64_t shared;
	struct node_identity identity;
	struct node_position call;
};

/* A function, a script, or the machine code of a function. */
struct node_object {
	/* What to read: its address, or for code one in its instructions, and whose it must be. */
	uint64_t address;
	struct node_identity identity;
	union {
		struct {
			uint64_t script; /* 0 if it is built in */
			struct node_identity script_identity;
			uint32_t start; /* its offset in the source */
			uint32_t bytecode_size;
		} function;
		struct {
			int32_t line_offset;
		} script;
		struct {
			uint64_t start;
			bool optimised; /* if not, it has only hashes, and may be any function's */
		} code;
	};
	struct helper_output tables[NODE_TABLES];
};

void node_object_clear(struct node_object *object);
/* Its arrays become the script's tables. */
void node_script_take_outline(struct node_object *script, const struct source_outline *outline);

/* From V8's SourcePosition. */
struct node_position node_decode_position(uint64_t bits);
/* @offset_slot is from the function's frame, and only an interpreted one has an offset there. */
struct node_position node_find_in_bytecode(const struct node_object *function,
					   const struct node_layout *layout, uint64_t offset_slot);
struct node_position node_find_in_code(const struct node_object *code, uint64_t addr);
/* 0 if it is not known. */
uint32_t node_find_line(const struct node_object *script, uint32_t offset);
/* Of a method that starts at @offset; NULL if it is none. */
const char *node_find_class(const struct node_object *script, uint32_t offset);
