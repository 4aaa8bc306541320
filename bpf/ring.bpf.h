/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Sends records to asp. A BPF ring buffer has one lock, which all of its writers would fight over,
 * and which an NMI cannot wait for. So a RING() has a small buffer for each CPU. A CPU that has
 * filled its own goes on in a large one that all share, since a load is seldom spread evenly.
 * Each record has its time, by which asp puts them back in order.
 */
#pragma once

#include "common.bpf.h"
#include "ring_layout.h"

#define RING_WAKES_READER 1 /* in a ring_header */

/* tracer_add_ring() makes its buffers. */
#define RING()                                                      \
	struct {                                                    \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);           \
		__uint(max_entries, 1);                             \
		__type(key, __u32);                                 \
		__array(                                            \
			values, struct {                            \
				__uint(type, BPF_MAP_TYPE_RINGBUF); \
				__uint(max_entries, 4096);          \
			});                                         \
	}

/* Of the shared buffer, from 0, empty, to 63. */
static __always_inline __u64 ring_fill(void *ring)
{
	void *buffer = bpf_map_lookup_elem(ring, &(__u32){ RING_SHARED });

	return buffer ? bpf_ringbuf_query(buffer, BPF_RB_AVAIL_DATA) * 64 /
				bpf_ringbuf_query(buffer, BPF_RB_RING_SIZE)
		      : 0;
}

/*
 * The buffer for a record of up to @size bytes, or NULL if there is no room. Sets *@wake to
 * RING_WAKES_READER or 0: asp reads on a timer, and a wakeup costs an interrupt and two switches,
 * so it is for floods only.
 */
static __always_inline void *ring_pick(void *ring, __u64 size, __u64 *wake)
{
	void *buffer =
		bpf_map_lookup_elem(ring, &(__u32){ RING_OF_CPU + bpf_get_smp_processor_id() });
	__u64 used, room;

	/* A CPU that was plugged in since the start has none. */
	if (buffer) {
		used = bpf_ringbuf_query(buffer, BPF_RB_AVAIL_DATA);
		room = bpf_ringbuf_query(buffer, BPF_RB_RING_SIZE);
		/* The last eighth is for a writer that is interrupted before its reservation. */
		if (used + size < room - room / 8) {
			*wake = used && used < room / 2 && used + size >= room / 2;
			return buffer;
		}
	}
	buffer = bpf_map_lookup_elem(ring, &(__u32){ RING_SHARED });
	if (!buffer)
		return NULL;
	used = bpf_ringbuf_query(buffer, BPF_RB_AVAIL_DATA);
	room = bpf_ringbuf_query(buffer, BPF_RB_RING_SIZE);
	*wake = used >= room / 16;
	/* The kernel would take the lock only to refuse. */
	return used + size < room ? buffer : NULL;
}

/* With what ring_pick() gave. The caller counts a failure. */
static __always_inline void *ring_reserve_in(void *buffer, __u64 size, __u64 wake)
{
	/* Taken first, so that it is earlier than whatever follows from a record behind this. */
	__u64 time_ns = (bpf_ktime_get_ns() & ~RING_WAKES_READER) | wake;
	ring_header *header = bpf_ringbuf_reserve(buffer, sizeof(*header) + size, 0);

	if (!header)
		return NULL;
	*header = time_ns;
	return header + 1;
}

static __always_inline void *ring_try_reserve(void *ring, __u64 size)
{
	__u64 wake;
	void *buffer = ring_pick(ring, size, &wake);

	return buffer ? ring_reserve_in(buffer, size, wake) : NULL;
}

/* The same, but having no room counts as a loss. */
static __always_inline void *ring_reserve(void *ring, __u64 size)
{
	void *record = ring_try_reserve(ring, size);

	if (!record)
		count_lost(LOST_RING_FULL);
	return record;
}

static __always_inline __u64 ring_submit_flags(bool wake)
{
	return wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

/* With @is_urgent, asp is woken however empty the ring is. */
static __always_inline void ring_submit_as(void *record, bool is_urgent)
{
	ring_header *header = (ring_header *)record - 1;

	bpf_ringbuf_submit(header, ring_submit_flags(is_urgent || *header & RING_WAKES_READER));
}

static __always_inline void ring_submit(void *record)
{
	ring_submit_as(record, false);
}

/* For a record whose size is not constant. With no room, counts a loss and returns false. */
static __always_inline bool ring_output(void *ring, void *record, __u64 size, ring_header time_ns)
{
	struct bpf_dynptr room;
	__u64 wake;
	void *buffer = ring_pick(ring, size, &wake);
	bool sent = false;

	if (buffer) {
		sent = !bpf_ringbuf_reserve_dynptr(buffer, sizeof(time_ns) + size, 0, &room);
		bpf_dynptr_write(&room, 0, &time_ns, sizeof(time_ns), 0);
		bpf_dynptr_write(&room, sizeof(time_ns), record, size, 0);
		bpf_ringbuf_submit_dynptr(&room, ring_submit_flags(wake));
	}
	if (!sent)
		count_lost(LOST_RING_FULL);
	return sent;
}
