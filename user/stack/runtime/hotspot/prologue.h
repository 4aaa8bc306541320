/* SPDX-License-Identifier: MIT */
/*
 * HotSpot writes no unwind tables. Its frames have a known shape, except while they are being built
 * or taken down, so this finds those instructions and makes a table of them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The return address is on top of the stack or in the link register, unless these say otherwise. */
enum frame_state {
	FRAME_BUILT,
	/* Of compiled code. */
	FRAME_ABSENT,
	FRAME_RECORD_ONLY, /* the frame pointer and return address are on top of the stack */
	FRAME_UNSAVED, /* it has its full size, but the frame pointer is still in its register */
	/* Of the interpreter. The caller's stack pointer is in sp_reg. */
	FRAME_ENTERING,
	FRAME_LINKED, /* the frame pointer is set */
	FRAME_LEAVING,
};

/* Holds from its offset in the code up to that of the next row. Before the first, it is built. */
struct frame_row {
	uint32_t offset;
	uint8_t state;
	uint8_t sp_reg;
	uint8_t return_reg; /* has the return address once that has been popped */
};

struct code_scan {
	const uint8_t *code;
	size_t size;
	uint32_t version;
	/* The result, to be freed. */
	struct frame_row *rows;
	size_t nr_rows, capacity;
	int err;
};

/* A compiled method whose frames have @frame_size bytes, with the return address. */
void scan_compiled(struct code_scan *scan, uint32_t frame_size);
/* The piece of the interpreter from @start to @end. Pieces are given in order. */
void scan_codelet(struct code_scan *scan, size_t start, size_t end, bool is_method_entry);
