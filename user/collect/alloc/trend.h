/* SPDX-License-Identifier: MIT */
/* How an amount has changed since the start of a run, in constant memory. All zeros is flat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TREND_BINS 64

struct trend {
	unsigned int doublings; /* of the width of a bin */
	float change[TREND_BINS];
};

/* Times are from the start of the run. */
void trend_add(struct trend *trend, uint64_t time_ns, double change);
void trend_merge(struct trend *trend, const struct trend *other);

struct trend_shape {
	double total;
	double per_second; /* leaving out the first quarter, in which short-lived things build up */
	bool keeps_rising; /* in each later quarter */
	double half_rise;  /* the lesser of the two halves': all that a few samples can show */
};

struct trend_shape trend_shape(const struct trend *trend, uint64_t end_ns);
