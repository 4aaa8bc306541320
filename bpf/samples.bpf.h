/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Sends some samples with their stacks, and tallies the rest. See collect/profile/samples.h. */
#pragma once

#include "common.bpf.h"
#include "profile.h"
#include "stack.bpf.h"

/* Set by asp as it runs, to keep to its budget. */
__u32 stride = STRIDE_ONE;

RING() samples SEC(".maps");
TALLY(struct sample_owner, struct sample_count, 1) skipped SEC(".maps");

/* A filling ring lengthens the stride before asp can react. */
static __always_inline __u64 current_stride(bool exact)
{
	__u64 asked = READ_ONCE(stride), fill = exact ? 0 : ring_fill(&samples);

	return fill < 16 ? asked : min(asked << (fill - 16) / 2, STRIDE_MAX);
}

static __always_inline bool sample_is_drawn(__u64 odds)
{
	return bpf_get_prandom_u32() % odds < STRIDE_ONE;
}

static __always_inline void sample_skip(const struct sample_owner *owner, __u64 period)
{
	struct sample_count *count = tally_get(&skipped, owner);

	if (!count)
		return;
	__sync_fetch_and_add(&count->samples, 1);
	__sync_fetch_and_add(&count->events, period);
}

/* @flags is of enum stack_flags. */
static __always_inline void sample_send(void *ctx, const struct sample_owner *owner, __u64 period,
					__u64 odds, __u32 flags)
{
	struct profile_sample *sample = stack_capture(&samples, ctx, sizeof(*sample));

	if (!sample)
		return;
	sample->owner = *owner;
	sample->period = period;
	sample->stride = odds;
	((struct stack_sample *)(sample + 1))->flags |= flags;
	stack_submit(sample, sizeof(*sample));
}
