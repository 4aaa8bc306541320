/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.bpf.h"

/*
 * Unlike a TALLY(), it takes memory only for entries in use. The kernel refills a CPU's few spare
 * entries from an interrupt, so a burst of new keys with interrupts off finds no room.
 */
#define GROWING_HASH(key_type, value_type, entries)   \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, entries);         \
		__type(key, key_type);                \
		__type(value, value_type);            \
	}
