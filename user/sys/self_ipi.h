/* SPDX-License-Identifier: MIT */
/*
 * A self-IPI, by which a BPF program interrupts its own CPU. Writing to a perf buffer makes the
 * kernel wake the buffer's reader from an irq_work, which has a tracepoint and runs as soon as
 * interrupts are on. Each CPU has a buffer that overwrites itself and that nobody reads.
 */
#pragma once

#include <stdbool.h>

struct btf;
struct self_ipi;

/* Whether the interrupt is prompt and traced here. Disabled as "irq_work_entry". */
bool self_ipi_works(const struct btf *btf);

int self_ipi_new(struct self_ipi **ipi);
void self_ipi_free(struct self_ipi *ipi);
/* Puts each CPU's event into a BPF_MAP_TYPE_PERF_EVENT_ARRAY. */
int self_ipi_install(const struct self_ipi *ipi, int map_fd);
