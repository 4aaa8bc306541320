/* SPDX-License-Identifier: MIT */
/* Puts one process's sites before the judge of leaks.h. */
#pragma once

#include "collect/alloc/targets.h"

/* What keeps growing. Sites with the same caller make one. */
struct leak {
	const struct site *site; /* the largest of them */
	const char *verdict;
	double bytes_per_second, bytes;
};

typedef int (*leak_fn)(void *ctx, const struct target *target, const struct leak *leak);

/* After heap_settle(). Also sets held_bytes of the process's sites. @epoch is the last. */
int suspects_judge(struct heap *heap, const struct target *target, __u32 epoch, leak_fn fn,
		   void *ctx);
