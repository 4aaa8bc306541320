/* SPDX-License-Identifier: MIT */
/*
 * Each look at a file is handed to a thread, which on a saturated machine waits its turn. A storm
 * of execs would stretch an interval without end, so looks get a share of the time, and a burst.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros has the whole burst to spend. */
struct pace {
	uint64_t paid_ns; /* when the time spent will have been earned */
};

bool pace_allows(const struct pace *pace, uint64_t now_ns, uint64_t burst_ns);
/* One large file is no storm, so only the start of a look counts, unless it counts @in_full. */
void pace_charge(struct pace *pace, uint64_t start_ns, uint64_t end_ns, bool in_full);
