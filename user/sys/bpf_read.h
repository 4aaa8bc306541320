/* SPDX-License-Identifier: MIT */
/* Reading what BPF programs write: maps and iterators. */
#pragma once

#include <bpf/libbpf.h>

typedef int (*bpf_entry_fn)(void *ctx, const void *key, const void *value);

/* Calls @fn with the value under @key; for a per-CPU map, with each CPU's. */
int map_visit(const struct bpf_map *map, const void *key, bpf_entry_fn fn, void *ctx);
/* Hands over and removes what a TALLY() or PERCPU_TALLY() holds for @epoch. */
int map_drain(const struct bpf_map *map, __u32 epoch, bpf_entry_fn fn, void *ctx);

typedef int (*bpf_record_fn)(void *ctx, const void *record, size_t size);

/* Runs an iterator that writes records of @size bytes; with no @fn, one that writes none. */
int iterator_run(const struct bpf_link *link, size_t size, bpf_record_fn fn, void *ctx);
