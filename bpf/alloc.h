/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What asp-alloc's program shares with user space. */
#pragma once

#include "common.h"
#include "stack.h"

#define ALLOC_MAX_PROCESSES 32
/* Each perf event takes a grace period to close, one after the other, also when asp ends. */
#define ALLOC_MAX_LINKS 512

/* Weights are fixed-point numbers. */
#define WEIGHT_ONE 256

/* What a probe is on: the return of an allocating function, or an entry, by its arguments. */
enum probe_kind {
	PROBE_IGNORED,
	PROBE_RETURN,
	PROBE_RETURN_BY_MEMSET, /* a tail call that will return its first argument */
	PROBE_MALLOC,           /* size */
	PROBE_CALLOC,           /* count, size */
	PROBE_REALLOC,          /* block, size */
	PROBE_MEMALIGN,         /* alignment, size */
	PROBE_POSIX_MEMALIGN,   /* &block, alignment, size */
	PROBE_MMAP,
	PROBE_MREMAP,
	PROBE_FREE,
	PROBE_MUNMAP,
};

union probe_cookie {
	__u64 value;
	struct {
		__u32 pid;
		__u16 counter; /* in hits: a link has one for emulated probes, and one for others */
		__u8 slot;     /* the process's, in counts */
		__u8 kind;
	};
};

/* A stretch of time for which the probes are in place, and what a call in it stands for. */
struct probing {
	__u64 until_ns;
	__u64 follow_until_ns; /* a later block would have too little time to be seen freed */
	__u32 serial;
	__u32 weight; /* 0 while only frees are probed */
	__u32 follow_weight;
	__u32 free_weight;
};

/* Bytes are sampled at this period, which doubles for each few stacks beyond the quota. */
struct alloc_sampling {
	__u64 period;
	__u32 quota, taken;
};

#define STACKS_PER_DOUBLING 32

/* Of every call that was seen, sampled or not. Mappings are left out. */
struct call_counts {
	__u64 allocations, frees;
};

struct block_key {
	__u64 address;
	__u64 pid;
};

enum alloc_record {
	RECORD_SAMPLE,
	RECORD_FREE,
};

/* Followed by the stack. */
struct alloc_sample {
	__u32 type;
	__u32 epoch;
	struct block_key block;
	struct task_key task;
	__u64 time_ns;
	__u64 size;
	__u64 period;
	__u32 is_mapping;
	__u32 weight;
	__u32 follow_weight; /* 0 if its free will not be reported */
};

struct alloc_free {
	__u32 type;
	__u32 epoch;
	struct block_key block;
	__u64 time_ns;
	__u32 weight;
	__u32 is_first; /* no free of that address can have been missed since it was allocated */
};
