/* SPDX-License-Identifier: MIT */
/* Reading a BPF iterator. Its records go where those of a ring would. */
#pragma once

#include "sys/bpf_ring.h"

/* Runs an iterator that writes records of @size bytes; with no @fn, one that writes none. */
int iterator_run(const struct bpf_link *link, size_t size, bpf_record_fn fn, void *ctx);
