/* SPDX-License-Identifier: MIT */
/* The sampled blocks, and the stacks that allocated them. All zeros is an empty heap. */
#pragma once

#include <linux/types.h>

#include "alloc.h"
#include "collect/alloc/leaks.h"
#include "collect/stack_source.h"
#include "hash.h"

/* Past this many, unless exact, half of the blocks are dropped and the rest stand for them. */
#define HEAP_MAX_BLOCKS (1 << 16)

/* What is held for under a second, 10 s and a minute, and for longer. */
#define NR_AGES 4

/* Estimates for one interval. */
struct site_flow {
	double bytes, calls;
	double followed_bytes, freed_bytes; /* the second, within the window of their allocation */
	struct hist *sizes, *lifetimes;     /* may be NULL */
};

/* One stack of one task. */
struct site {
	UT_hash_handle hh;
	struct site_key {
		struct task_key task;
		const struct stack *stack;
	} key;
	enum coverage_kind coverage;
	bool is_of_faults, is_of_mappings;
	struct site_flow flows[2]; /* by epoch % 2 */
	uint64_t origin_ns;        /* of the holding's times */
	struct holding holding;
	double bytes_by_age[NR_AGES]; /* from heap_settle() */
	double held_bytes;            /* for its judge to set; NaN if there is no telling */
};

struct heap {
	struct site *sites;
	struct block *blocks;
	const struct bpf_map *followed; /* BPF's set of the blocks */
	bool exact;
};

/* NULL when out of memory. */
struct site *heap_site(struct heap *heap, const struct task_key *task,
		       const struct named_stack *named);
/* @origin_ns is when its process was first probed, by the kernel's clock. */
int heap_allocate(struct heap *heap, const struct alloc_sample *sample,
		  const struct named_stack *named, uint64_t origin_ns);
int heap_free(struct heap *heap, const struct alloc_free *record);
/* Drops a process's blocks that are older than @before_ns, as though they had never been. */
void heap_forget(struct heap *heap, pid_t pid, uint64_t before_ns);

/* Once the window has closed: sums up each site's blocks. */
void heap_settle(struct heap *heap, uint64_t now_ns);
/* Empties that epoch's flows, and drops the sites that have nothing left. */
void heap_end_interval(struct heap *heap, __u32 epoch);
void heap_clear(struct heap *heap);

/* The innermost frame that is not an allocator's, or a wrapper's. */
const struct frame *site_caller(const struct site *site);
/* The stack down to that frame, and the function that it called. Not of any pool. */
struct stack site_code(const struct site *site);
