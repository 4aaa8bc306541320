/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Rows that a CPU keeps to itself, in front of a tally. Hashing a key and locked adds cost more
 * than the rest of a hook, and the threads of a server would all fight over one row.
 */
#pragma once

/* The keys begin with a __u32 epoch, which is 0 in a free place. @count is a power of two. */
#define LOCAL_ROWS(key_type, value_type, count) \
	struct {                                \
		key_type keys[count];           \
		value_type values[count];       \
	}
