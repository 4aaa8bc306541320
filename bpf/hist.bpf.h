/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.bpf.h"
#include "hist_layout.h"

/* Far enough from wrapping round that every CPU can still add one. */
#define HIST_SLOT_FULL 0xffff0000U

/* Unless @shared, which must be a constant, one CPU writes the counter, from one context. */
#define counter_add(counter, value, shared) \
	((shared) ? (void)__sync_fetch_and_add(counter, value) : (void)(*(counter) += (value)))

static __always_inline void hist_record_in(struct raw_hist *hist, __u64 value, const bool shared)
{
	__u32 *slot = &hist->slots[hist_slot(value)];

	if (*slot >= HIST_SLOT_FULL) {
		count_lost(LOST_MAP_FULL);
		return;
	}
	counter_add(slot, 1, shared);
	counter_add(&hist->sum, value, shared);
	if (value > hist->max)
		hist->max = value;
}

static __always_inline void hist_record(struct raw_hist *hist, __u64 value)
{
	hist_record_in(hist, value, true);
}

static __always_inline void hist_record_local(struct raw_hist *hist, __u64 value)
{
	hist_record_in(hist, value, false);
}
