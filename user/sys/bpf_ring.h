/* SPDX-License-Identifier: MIT */
/* Reading a BPF ring buffer. */
#pragma once

#include <bpf/libbpf.h>

typedef int (*bpf_record_fn)(void *ctx, const void *record, size_t size);

struct ring_reader;

int ring_reader_new(const struct bpf_map *map, bpf_record_fn fn, void *ctx,
		    struct ring_reader **reader);
void ring_reader_free(struct ring_reader *reader);
int ring_reader_fd(const struct ring_reader *reader);
/* Takes at least what the ring holds now, and returns even if writers keep it full. */
int ring_reader_consume(struct ring_reader *reader);
