/* SPDX-License-Identifier: MIT */
/*
 * An interval's samples, by owner and stack. Those that were tallied without a stack are shared
 * among the stacks of the same owner, so that each owner's total is exact.
 */
#pragma once

#include "collect/stack_source.h"
#include "profile.h"

struct samples {
	struct owner_entry *owners;
};

/* @stack is NULL for the samples of an owner that has no stack to stand for them. */
typedef int (*samples_fn)(void *ctx, const struct sample_owner *owner,
			  const struct named_stack *stack, struct sample_count count);

int samples_add(struct samples *samples, const struct profile_sample *sample,
		const struct named_stack *stack);
/* For tracer_drain(), with a struct samples: an entry of the tally "skipped". */
int samples_add_skipped(void *samples, const void *owner, const void *value);

/* Hands over and removes the samples of @epoch. */
int samples_drain(struct samples *samples, __u32 epoch, samples_fn fn, void *ctx);
void samples_clear(struct samples *samples);
