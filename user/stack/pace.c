// SPDX-License-Identifier: MIT
#include "stack/pace.h"

#include <sys/param.h>

#include "util.h"

#define SHARE 3 /* one part in */
#define COUNTED_NS (100 * NSEC_PER_MSEC)

bool pace_allows(const struct pace *pace, uint64_t now_ns, uint64_t burst_ns)
{
	return pace->paid_ns <= now_ns + SHARE * burst_ns;
}

void pace_charge(struct pace *pace, uint64_t start_ns, uint64_t end_ns, bool in_full)
{
	uint64_t took_ns = end_ns - start_ns;
	uint64_t counted_ns = in_full ? took_ns : MIN(took_ns, COUNTED_NS);

	/* The part that does not count earns nothing either, or long looks would never end. */
	pace->paid_ns = MAX(pace->paid_ns, start_ns) + took_ns + (SHARE - 1) * counted_ns;
}
