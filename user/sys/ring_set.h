/* SPDX-License-Identifier: MIT */
/* Makes the buffers of a RING() of bpf/ring.bpf.h, and reads their records in the order of time. */
#pragma once

#include <stdint.h>

#include "sys/bpf_read.h"

struct ring_set;

/* Before the object is loaded. */
int ring_set_size_map(struct bpf_map *map);
/* After it. The shared buffer gets @size bytes, a power of two, and each CPU's a part of that. */
int ring_set_new(const struct bpf_map *map, uint32_t size, struct ring_set **result);
void ring_set_free(struct ring_set *ring);

/* Readable once a writer has asked for a reader. */
int ring_set_fd(const struct ring_set *ring);
/*
 * Takes what it holds now, and returns even if writers keep it full. @clock_offset_ns is the
 * kernel's clock less asp's.
 */
int ring_set_consume(struct ring_set *ring, int64_t clock_offset_ns, bpf_record_fn fn, void *ctx);
