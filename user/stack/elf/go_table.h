/* SPDX-License-Identifier: MIT */
/*
 * The table of functions of Go 1.18 and later, the pclntab. Go's own runtime needs it, so stripping
 * keeps it. It is a third of the program, and stacks need little of it: blocks are read on demand.
 */
#pragma once

#include <gelf.h>

#include "stack/elf/kept_file.h"
#include "stack/elf/source.h"

struct go_table {
	struct kept_file file;
	bool since_1_20;
	uint8_t instruction_size;
	uint64_t text, text_size; /* the addresses of Go's own code */
	uint64_t nr_functions;
	/* Where its parts are in the file. The last is 0 if it was not found. */
	uint64_t names, units, files, pc_tables, functions, function_data;
	struct go_block *blocks; /* NULL until the first read */
	uint64_t overrun_ns;     /* of its look-ups; see overrun_charge() */
};

enum go_function_flags {
	GO_TOP_FRAME = 1 << 0, /* Go's own tracebacks end here */
	GO_WRITES_SP = 1 << 1, /* it moves the stack pointer in ways that the table does not tell */
};

/* A function, as of one instruction. */
struct go_frame {
	char name[32]; /* the start of it */
	int32_t size;  /* without the return address that a call has pushed */
	uint8_t flags;
};

/* In the helper. @elf is of @fd. NULL if there is no table, or finding it takes over @room. */
struct go_table *go_table_load(int fd, Elf *elf, size_t room);
/* These accept NULL. */
size_t go_table_bytes(const struct go_table *table);
void go_table_free(struct go_table *table);

/* These return -ENOENT if the table has no answer, and otherwise as kept_file_read() does. */
int go_table_frame(struct go_table *table, struct ratelimit *limit, uint64_t addr,
		   struct go_frame *frame);
int go_table_source(struct go_table *table, struct ratelimit *limit, uint64_t addr,
		    struct source *source);
