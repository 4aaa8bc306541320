/* SPDX-License-Identifier: MIT */
/*
 * Lets a BPF program interrupt its own CPU. Writing to a perf buffer makes the kernel wake the
 * buffer's reader from an irq_work, which has a tracepoint and runs as soon as interrupts are on.
 * Each CPU has a buffer that overwrites itself and that nobody reads.
 */
#pragma once

#include <stdbool.h>

struct btf_index;
struct doorbells;

/* Whether the interrupt is prompt and traced here. Disabled as "irq_work_entry". */
bool doorbells_work(const struct btf_index *btf);

int doorbells_new(struct doorbells **bells);
void doorbells_free(struct doorbells *bells);
/* Puts them into a BPF_MAP_TYPE_PERF_EVENT_ARRAY. */
int doorbells_install(const struct doorbells *bells, int map_fd);
