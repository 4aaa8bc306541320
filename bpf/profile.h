/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What asp-profile's program shares with user space. */
#pragma once

#include "common.h"
#include "stack.h"

/* One sample in stride / STRIDE_ONE, at random, has its stack taken. */
#define STRIDE_ONE 16
#define STRIDE_MAX (1U << 24)

/* The events being sampled. The last two serve only to give each function its IPC. */
enum stream {
	STREAM_MAIN,
	STREAM_CYCLES,
	STREAM_INSTRUCTIONS,
	NR_STREAMS,
};

struct profile_config {
	__u32 idle;
	__u32 exact;
	__u32 regular; /* a bit for each stream whose counter advances by one period per sample */
};

/* Samples that the kernel did not deliver. */
struct profile_gaps {
	__u64 missed;
	__u64 throttled; /* how often: nothing tells how many samples each time cost */
};

/* Such a sample is for asp-why alone, and counts in no interval. */
#define EPOCH_OF_DEPENDENCY 0

struct sample_owner {
	__u32 epoch;
	__u32 stream;
	struct task_key task;
};

struct sample_count {
	__u64 samples;
	__u64 events; /* the sum of their periods */
};

/* Followed by the stack. */
struct profile_sample {
	struct sample_owner owner;
	__u64 period;
	__u64 stride;
};
