/* SPDX-License-Identifier: MIT */
#pragma once

#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>

#include "hist_layout.h"

struct hist {
	uint64_t count;
	uint64_t sum;
	uint64_t max;
	/* How many slots at each end are empty and not stored. */
	uint16_t cut_below, cut_above;
	uint64_t slots[HIST_SLOTS];
};

static inline uint64_t hist_at(const struct hist *hist, size_t slot)
{
	return slot < hist->cut_below || slot + hist->cut_above >= HIST_SLOTS
		       ? 0
		       : hist->slots[slot - hist->cut_below];
}

/*
 * Merges @other into *@hist, which starts as NULL and is to be freed. A table may have a row for
 * each of 100,000 calls and processes, so this one has room only for the range that it uses.
 */
int hist_grow(struct hist **hist, const struct hist *other);

/* Makes @hist that of one value, without the cost of clearing it, or of reading it whole. */
void hist_of_one(struct hist *hist, uint64_t value);

/* These add to a histogram that has all its slots. */
void hist_add(struct hist *hist, uint64_t value);
void hist_merge(struct hist *hist, const struct hist *other);
void hist_merge_raw(struct hist *hist, const struct raw_hist *raw);

/* A slot holds the values from its low bound up to, but excluding, its high bound. */
uint64_t hist_slot_low(size_t slot);
uint64_t hist_slot_high(const struct hist *hist, size_t slot);

/* Interpolated within its slot, and never above the maximum. @hist must not be empty. */
uint64_t hist_percentile(const struct hist *hist, double percent);
