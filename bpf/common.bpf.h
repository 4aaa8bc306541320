/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Included first by every BPF object. Its maps are shared between them by tracer_load(). */
#pragma once

#include <vmlinux.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "common.h"
#include "errors.bpf.h"

/* libbpf relocates against a subset of the kernel's BTF, which keeps neither IDs nor pointees. */
#undef bpf_core_type_id_kernel
#undef bpf_core_type_matches

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

#define PF_KTHREAD 0x00200000
#define PF_IO_WORKER 0x00000010
#define PF_USER_WORKER 0x00004000
/* The workers of io_uring and vhost belong to a process, but run only kernel code. */
#define PF_NO_USER_CODE (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)

#define TALLY_VALUE_MAX 8192

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct window);
} asp_window SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, NR_LOST_CAUSES);
	__type(key, __u32);
	__type(value, __u64);
} asp_lost SEC(".maps");

static __always_inline __u64 clamp(__u64 value, __u64 low, __u64 high)
{
	return min(max(value, low), high);
}

static __always_inline const struct window *window_get(void)
{
	return bpf_map_lookup_elem(&asp_window, &(__u32){ 0 });
}

static __always_inline bool epoch_is_open(__u32 epoch)
{
	return epoch && !(epoch & WINDOW_CLOSED);
}

/* The epoch to file an event under, or 0 outside the window, where events do not count. */
static __always_inline __u32 window_epoch(void)
{
	const struct window *window = window_get();
	__u32 epoch = window ? READ_ONCE(window->epoch) : 0;

	return epoch_is_open(epoch) ? epoch : 0;
}

static __always_inline __u64 window_opened_ns(void)
{
	const struct window *window = window_get();

	return window ? window->opened_ns : 0;
}

static __always_inline void count_lost(__u32 cause)
{
	__u64 *count = bpf_map_lookup_elem(&asp_lost, &cause);

	if (count)
		__sync_fetch_and_add(count, 1);
}

/* A preallocated hash whose key begins with a __u32 epoch; tracer_drain() empties it. */
#define TALLY(key_type, value_type, entries)     \
	struct {                                 \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(max_entries, entries);    \
		__type(key, key_type);           \
		__type(value, value_type);       \
	}

/* For the hottest paths: one value per CPU, looked up by epoch % 2. tracer_drain() zeroes it. */
#define PERCPU_TALLY(value_type)                         \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, 2);                  \
		__type(key, __u32);                      \
		__type(value, value_type);               \
	}

#define LRU_HASH(key_type, value_type, entries)      \
	struct {                                     \
		__uint(type, BPF_MAP_TYPE_LRU_HASH); \
		__uint(max_entries, entries);        \
		__type(key, key_type);               \
		__type(value, value_type);           \
	}

#define TASK_STORAGE(value_type)                         \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
		__uint(map_flags, BPF_F_NO_PREALLOC);    \
		__type(key, int);                        \
		__type(value, value_type);               \
	}

/* The entry for @key, zeroed if it is new. NULL if there is no room. */
static __always_inline void *tally_try(void *tally, const void *key)
{
	static __u64 zeros[TALLY_VALUE_MAX / 8];
	void *value = bpf_map_lookup_elem(tally, key);

	if (value)
		return value;
	bpf_map_update_elem(tally, key, zeros, BPF_NOEXIST);
	return bpf_map_lookup_elem(tally, key);
}

/* The same, but having no room counts as a loss. */
static __always_inline void *tally_get(void *tally, const void *key)
{
	void *value = tally_try(tally, key);

	if (!value)
		count_lost(LOST_MAP_FULL);
	return value;
}
