/* SPDX-License-Identifier: MIT */
/*
 * Finds the instructions by which functions return. It follows their code from the entry, through
 * branches and tail calls, so each place that it gives is one where an instruction begins. A path
 * that it cannot follow is left out.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

struct code_place {
	uint64_t offset; /* in the file */
	bool emulated;
	bool by_memset; /* it is a jump to that or to memcpy(), which return their first argument */
};

struct code_walk;

/* @symbols is the file itself, or its debug file. NULL when out of memory. */
struct code_walk *code_walk_new(int fd, Elf *symbols);
void code_walk_free(struct code_walk *walk);

/* Addresses are those of the file's symbols. */
void code_walk_follow(struct code_walk *walk, uint64_t function);
/* Up to @max returns of the functions followed. */
size_t code_walk_returns(const struct code_walk *walk, struct code_place *places, size_t max);
/* Where to probe a function so as to see its arguments, and the stack pointer of its return. */
bool code_walk_entry(struct code_walk *walk, uint64_t function, struct code_place *place);
