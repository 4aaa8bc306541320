/* SPDX-License-Identifier: MIT */
/* Follows /tmp/perf-PID.map, in which a runtime names the code that it has generated. */
#pragma once

#include "stack/target.h"

struct perf_map;

/* Notes where a process keeps its map, while it is there to be asked. *@map starts as NULL. */
int perf_map_locate(struct perf_map **map, const struct target_ids *ids);
/*
 * Reads what has been written since. Returns -ENOENT with no map, -EPERM for one not to be trusted,
 * -EFBIG, -EBADMSG or -ETIME. @total_bytes, which outlives it, is kept at what all maps hold, and
 * limits them together.
 */
int perf_map_update(struct perf_map **map, const struct target_ids *ids, size_t *total_bytes);

/* These accept NULL. */
bool perf_map_is_current(const struct perf_map *map, uint64_t time_ns, int *update_result);
const char *perf_map_find(const struct perf_map *map, uint64_t addr);
void perf_map_free(struct perf_map *map);
