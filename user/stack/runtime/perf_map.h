/* SPDX-License-Identifier: MIT */
/* Follows /tmp/perf-PID.map, in which a runtime names the code that it has generated. */
#pragma once

#include "stack/elf/image.h"

/* The entries of a map. Code is moved and replaced, so the later of two overlaps wins. */
struct jit_symbols {
	struct symtab symtab; /* sorted at first, then in the order added */
	size_t nr_sorted;
	uint64_t *reach; /* for each sorted entry, the highest end up to it */
};

/* Adds each line of the form "START SIZE name", in hexadecimal, and skips any other. */
int jit_symbols_parse(struct jit_symbols *jit, const char *text, size_t size);
const char *jit_symbols_find(const struct jit_symbols *jit, uint64_t addr);
size_t jit_symbols_bytes(const struct jit_symbols *jit);
void jit_symbols_clear(struct jit_symbols *jit);

struct perf_map;

/* Notes where a process keeps its map, while it is there to be asked. *@map starts as NULL. */
int perf_map_locate(struct perf_map **map, const struct target_ids *ids);
/*
 * Reads what has been written since. Returns -ENOENT with no map, -EPERM for one not to be trusted,
 * -EFBIG if only its end had room, -EBADMSG or -ETIME. What it holds is added to @total_bytes,
 * which outlives it and decides how much room it has.
 */
int perf_map_update(struct perf_map **map, const struct target_ids *ids, size_t *total_bytes);

/* These accept NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t addr);
void perf_map_free(struct perf_map *map);
