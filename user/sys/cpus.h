/* SPDX-License-Identifier: MIT */
/* Sets of CPUs. glibc's cpu_set_t stops at 1,024. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CPU_MASK_BITS 8192

struct cpu_mask {
	uint64_t words[CPU_MASK_BITS / 64];
};

/* "0-3,8". False if @text is anything else. */
bool cpu_mask_parse(const char *text, struct cpu_mask *mask);
int cpu_mask_online(struct cpu_mask *mask);
int cpu_mask_present(struct cpu_mask *mask);

/* @cpu must be below CPU_MASK_BITS. */
void cpu_mask_set(struct cpu_mask *mask, int cpu);
bool cpu_mask_has(const struct cpu_mask *mask, int cpu);
/* The first CPU above @cpu, or -1. */
int cpu_mask_next(const struct cpu_mask *mask, int cpu);
int cpu_mask_count(const struct cpu_mask *mask);
void cpu_mask_and(struct cpu_mask *mask, const struct cpu_mask *other);

#define cpu_mask_for_each(cpu, mask) \
	for (int cpu = cpu_mask_next(mask, -1); (cpu) >= 0; (cpu) = cpu_mask_next(mask, cpu))
