// SPDX-License-Identifier: MIT
#include "collect/profile/samples.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "hash.h"

/* How much of what was skipped the samples that were taken stand for, by their odds. */
struct claim {
	double samples;
	double events;
};

struct stack_entry {
	UT_hash_handle hh;
	struct named_stack named;
	struct sample_count taken;
	struct claim claim;
};

struct owner_entry {
	UT_hash_handle hh;
	struct sample_owner owner;
	struct sample_count skipped;
	struct stack_entry *stacks;
};

static struct owner_entry *get_owner(struct samples *samples, const struct sample_owner *owner)
{
	struct owner_entry *entry;

	HASH_FIND(hh, samples->owners, owner, sizeof(*owner), entry);
	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->owner = *owner;
	HASH_ADD(hh, samples->owners, owner, sizeof(*owner), entry);
	return entry;
}

static struct stack_entry *get_stack(struct owner_entry *owner, const struct named_stack *named)
{
	struct stack_entry *entry;

	HASH_FIND_PTR(owner->stacks, &named->stack, entry);
	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->named = *named;
	HASH_ADD_PTR(owner->stacks, named.stack, entry);
	return entry;
}

int samples_add(struct samples *samples, const struct profile_sample *sample,
		const struct named_stack *stack)
{
	struct owner_entry *owner = get_owner(samples, &sample->owner);
	struct stack_entry *entry = owner ? get_stack(owner, stack) : NULL;
	double others = (double)sample->stride / STRIDE_ONE - 1;

	if (!entry)
		return -ENOMEM;
	entry->taken.samples++;
	entry->taken.events += sample->period;
	entry->claim.samples += others;
	entry->claim.events += others * (double)sample->period;
	return 0;
}

int samples_add_skipped(void *samples, const void *owner, const void *value)
{
	struct owner_entry *entry = get_owner(samples, owner);
	const struct sample_count *count = value;

	if (!entry)
		return -ENOMEM;
	entry->skipped.samples += count->samples;
	entry->skipped.events += count->events;
	return 0;
}

/* The part of @amount between two running totals of claims. Such parts add up exactly. */
static uint64_t part(uint64_t amount, double from, double to, double total)
{
	if (total <= 0)
		return 0;
	return llround((double)amount * (to / total)) - llround((double)amount * (from / total));
}

static int settle(const struct owner_entry *owner, samples_fn fn, void *ctx)
{
	const struct sample_count *skipped = &owner->skipped;
	struct claim total = {}, from, to = {};
	const struct stack_entry *entry;
	int err = 0;

	for (entry = owner->stacks; entry; entry = entry->hh.next) {
		total.samples += entry->claim.samples;
		total.events += entry->claim.events;
	}
	for (entry = owner->stacks; !err && entry; entry = entry->hh.next) {
		struct sample_count count = entry->taken;

		from = to;
		to.samples += entry->claim.samples;
		to.events += entry->claim.events;
		count.samples += part(skipped->samples, from.samples, to.samples, total.samples);
		count.events += part(skipped->events, from.events, to.events, total.events);
		err = fn(ctx, &owner->owner, &entry->named, count);
	}
	if (!err && skipped->samples && total.samples <= 0)
		err = fn(ctx, &owner->owner, NULL, *skipped);
	return err;
}

static void remove_owner(struct samples *samples, struct owner_entry *owner)
{
	hash_free_all(owner->stacks);
	HASH_DEL(samples->owners, owner);
	free(owner);
}

int samples_drain(struct samples *samples, __u32 epoch, samples_fn fn, void *ctx)
{
	struct owner_entry *owner, *next;
	int err = 0;

	HASH_ITER(hh, samples->owners, owner, next) {
		if (owner->owner.epoch > epoch)
			continue;
		err = err ?: settle(owner, fn, ctx);
		remove_owner(samples, owner);
	}
	return err;
}

void samples_clear(struct samples *samples)
{
	while (samples->owners)
		remove_owner(samples, samples->owners);
}
