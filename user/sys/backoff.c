// SPDX-License-Identifier: MIT
#include "sys/backoff.h"

#include "util.h"

#define FIRST_PAUSE_NS (10 * NSEC_PER_SEC)
#define MAX_DOUBLINGS 10

void backoff_start(struct backoff *backoff)
{
	backoff->until_ns = clock_ns(CLOCK_MONOTONIC) + (FIRST_PAUSE_NS << backoff->failures);
	if (backoff->failures < MAX_DOUBLINGS)
		backoff->failures++;
}

bool backoff_active(const struct backoff *backoff)
{
	return backoff->until_ns && clock_ns(CLOCK_MONOTONIC) < backoff->until_ns;
}
