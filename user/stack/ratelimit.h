/* SPDX-License-Identifier: MIT */
/* Limits on the time that the files of traced processes can cost. Zero is a fresh limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#include "util.h"

#define RATELIMIT_SHARE 3 /* one part in */
#define RATELIMIT_COUNTED_NS (100 * NSEC_PER_MSEC)
#define FIRST_PAUSE_NS (10 * NSEC_PER_SEC)
#define MAX_DOUBLINGS 10

/* A token bucket for reads: after a burst, they get a third of the time. */
struct ratelimit {
	uint64_t paid_ns; /* when the time spent will have been earned */
};

static inline bool ratelimit_allows(const struct ratelimit *limit, uint64_t now_ns,
				    uint64_t burst_ns)
{
	return limit->paid_ns <= now_ns + RATELIMIT_SHARE * burst_ns;
}

/* One large file should not use up the burst, so only a read's start counts, unless @in_full. */
static inline void ratelimit_charge(struct ratelimit *limit, uint64_t start_ns, uint64_t end_ns,
				    bool in_full)
{
	uint64_t took_ns = end_ns - start_ns;
	uint64_t counted_ns = in_full ? took_ns : MIN(took_ns, RATELIMIT_COUNTED_NS);

	/* The part that does not count earns nothing either, or long reads would never end. */
	limit->paid_ns =
		MAX(limit->paid_ns, start_ns) + took_ns + (RATELIMIT_SHARE - 1) * counted_ns;
}

/*
 * Decoding a rule or demangling a name takes microseconds, unless a file was made to be slow. The
 * time beyond a fair cost adds up, and quick work pays it off. At the maximum, the work is dropped.
 */
#define FAIR_COST_NS (200 * NSEC_PER_USEC)
#define MAX_OVERRUN_NS NSEC_PER_SEC

static inline void overrun_charge(uint64_t *overrun_ns, uint64_t cost_ns)
{
	*overrun_ns = MAX(*overrun_ns + cost_ns, FAIR_COST_NS) - FAIR_COST_NS;
}

/* Keeps away from what timed out, for 10 s and then twice as long each time. */
struct backoff {
	uint64_t until_ns;
	unsigned int failures;
};

static inline void backoff_start(struct backoff *backoff)
{
	backoff->until_ns = clock_ns(CLOCK_MONOTONIC) + (FIRST_PAUSE_NS << backoff->failures);
	if (backoff->failures < MAX_DOUBLINGS)
		backoff->failures++;
}

static inline bool backoff_active(const struct backoff *backoff)
{
	return backoff->until_ns && clock_ns(CLOCK_MONOTONIC) < backoff->until_ns;
}
