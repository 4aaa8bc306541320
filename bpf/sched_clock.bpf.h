/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The time of a switch. Reading the clock would be a quarter of the hook's cost, and the scheduler
 * has just done so. Its clock runs at the pace of CLOCK_MONOTONIC, from another origin.
 */
#pragma once

#include "sched_kernel.bpf.h"

/* Bounds both the drift, and the life of an offset taken while the run queue's clock was stale. */
#define CLOCK_SYNC_NS 1000000

struct clock_offset {
	__u64 taken_ns; /* by the run queue's clock */
	__u64 offset_ns;
	__u32 epoch;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct clock_offset);
} clock_offsets SEC(".maps");

/* Never before the start of @epoch. It can be out by the delay from a wakeup to its switch. */
static __always_inline __u64 switch_clock(struct rq *rq, __u32 epoch)
{
	struct clock_offset *clock = bpf_map_lookup_elem(&clock_offsets, &(__u32){ 0 });
	__u64 rq_ns = rq->clock;

	if (!clock)
		return 0;
	if (rq_ns - clock->taken_ns > CLOCK_SYNC_NS || clock->epoch != epoch)
		*clock = (struct clock_offset){ rq_ns, bpf_ktime_get_ns() - rq_ns, epoch };
	return rq_ns + clock->offset_ns;
}
