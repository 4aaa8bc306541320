// SPDX-License-Identifier: MIT
#include "model/hist.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

void hist_add(struct hist *hist, uint64_t value)
{
	hist->count++;
	hist->sum += value;
	hist->max = MAX(hist->max, value);
	hist->slots[hist_slot(value)]++;
}

void hist_of_one(struct hist *hist, uint64_t value)
{
	hist->count = hist->slots[0] = 1;
	hist->sum = hist->max = value;
	hist->cut_below = hist_slot(value);
	hist->cut_above = HIST_SLOTS - 1 - hist->cut_below;
}

void hist_merge(struct hist *hist, const struct hist *other)
{
	hist->count += other->count;
	hist->sum += other->sum;
	hist->max = MAX(hist->max, other->max);
	for (size_t slot = hist->cut_below; slot + hist->cut_above < HIST_SLOTS; slot++)
		hist->slots[slot - hist->cut_below] += hist_at(other, slot);
}

/* Widens the range from *@first up to *@end, so that it has every slot that @hist uses. */
static void cover(const struct hist *hist, size_t *first, size_t *end)
{
	size_t low = hist->cut_below, high = HIST_SLOTS - hist->cut_above;

	while (low < high && !hist->slots[low - hist->cut_below])
		low++;
	while (low < high && !hist->slots[high - 1 - hist->cut_below])
		high--;
	if (low < high) {
		*first = MIN(*first, low);
		*end = MAX(*end, high);
	}
}

int hist_grow(struct hist **hist, const struct hist *other)
{
	struct hist *old = *hist, *wider;
	size_t first = HIST_SLOTS, end = 0;

	cover(other, &first, &end);
	if (!old || first < old->cut_below || end + old->cut_above > HIST_SLOTS) {
		if (old)
			cover(old, &first, &end);
		first = MIN(first, end);
		wider = calloc(1, offsetof(struct hist, slots) + (end - first) * sizeof(uint64_t));
		if (!wider)
			return -ENOMEM;
		wider->cut_below = first;
		wider->cut_above = HIST_SLOTS - end;
		if (old)
			hist_merge(wider, old);
		free(old);
		*hist = wider;
	}
	hist_merge(*hist, other);
	return 0;
}

void hist_merge_raw(struct hist *hist, const struct raw_hist *raw)
{
	hist->sum += raw->sum;
	hist->max = MAX(hist->max, raw->max);
	for (size_t slot = 0; slot < HIST_SLOTS; slot++) {
		if (!raw->slots[slot])
			continue;
		hist->slots[slot] += raw->slots[slot];
		hist->count += raw->slots[slot];
		/* CPUs that share a histogram race for its maximum; the slots are atomic. */
		hist->max = MAX(hist->max, hist_slot_low(slot));
	}
}

uint64_t hist_slot_low(size_t slot)
{
	if (slot < HIST_STEPS)
		return slot;
	return (uint64_t)(HIST_STEPS + slot % HIST_STEPS) << (slot / HIST_STEPS - 1);
}

uint64_t hist_slot_high(const struct hist *hist, size_t slot)
{
	uint64_t high = hist_slot_low(slot + 1);

	return slot == HIST_SLOTS - 1 ? MAX(high, hist->max + 1) : high;
}

uint64_t hist_percentile(const struct hist *hist, double percent)
{
	uint64_t rank = MAX(1, (uint64_t)fmin(ceil((double)hist->count * percent / 100), 0x1p63));

	if (rank >= hist->count)
		return hist->max;
	for (size_t slot = 0; slot < HIST_SLOTS; slot++) {
		uint64_t low, high;

		if (rank > hist_at(hist, slot)) {
			rank -= hist_at(hist, slot);
			continue;
		}
		low = hist_slot_low(slot);
		high = MIN(hist_slot_high(hist, slot), hist->max + 1);
		return low + (uint64_t)((double)(high - low) * ((double)rank - 0.5) /
					(double)hist_at(hist, slot));
	}
	return hist->max;
}
