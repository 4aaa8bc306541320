/* SPDX-License-Identifier: MIT */
/* Reading and emptying BPF maps. */
#pragma once

#include <bpf/libbpf.h>

typedef int (*bpf_entry_fn)(void *ctx, const void *key, const void *value);

/* Calls @fn with the value under @key; for a per-CPU map, with each CPU's. */
int map_visit(const struct bpf_map *map, const void *key, bpf_entry_fn fn, void *ctx);
/* Hands over and removes what a TALLY() or PERCPU_TALLY() holds for @epoch. */
int map_drain(const struct bpf_map *map, __u32 epoch, bpf_entry_fn fn, void *ctx);
