/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.bpf.h"
#include "local_rows.h"

#define LOCAL_ROW_PROBES 2

static __always_inline bool words_equal(const __u64 *a, const __u64 *b, const __u32 words)
{
	__u64 difference = 0;

	for (__u32 i = 0; i < words; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

/* The place of @key among @count @keys, taken now if it is free and @take; or else -1. */
static __always_inline __s64 local_place(__u64 *keys, const __u32 count, const __u64 *key,
					 const __u32 words, const bool take)
{
	__u64 place = 0;

	for (__u32 i = 0; i < words; i++)
		place += key[i] << i;
	place = (place ^ place >> 32) * 0x9e3779b97f4a7c15 >> 48;
	for (int probe = 0; probe < LOCAL_ROW_PROBES; probe++, place++) {
		__u64 *held;

		barrier_var(place);
		place %= count;
		held = keys + place * words;
		if (words_equal(held, key, words))
			return place;
		if (*(__u32 *)held)
			continue;
		if (!take)
			break;
		for (__u32 i = 0; i < words; i++)
			held[i] = key[i];
		return place;
	}
	return -1;
}

/*
 * This CPU's value for @key in @map, a PERCPU_TALLY() of LOCAL_ROWS(), or NULL if the key has to go
 * to the shared tally. Places go to the first keys of each epoch, which are mostly the frequent
 * ones. Only for programs that cannot interrupt each other.
 */
#define local_row(map, key) local_row_lookup(map, key, true)
/* The same, but only if the key has a place already. */
#define local_row_find(map, key) local_row_lookup(map, key, false)

#define local_row_lookup(map, key, take)                                                           \
	({                                                                                         \
		typeof((map)->value) _rows =                                                       \
			bpf_map_lookup_elem(map, &(__u32){ (key)->epoch % 2 });                    \
		__s64 _place = _rows ? local_place((__u64 *)_rows->keys,                           \
						   sizeof(_rows->keys) / sizeof(*(key)),           \
						   (const __u64 *)(key), sizeof(*(key)) / 8, take) \
				     : -1;                                                         \
                                                                                                   \
		_place < 0 ? NULL : &_rows->values[_place];                                        \
	})
