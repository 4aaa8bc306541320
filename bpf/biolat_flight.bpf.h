/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * What is remembered of a request between its issue and its end. A hash map's insert and delete
 * cost more than all the rest, and a disk uses the same few struct requests over and over. So each
 * keeps the array slot that its address points to, and the map is for those that find it taken.
 */
#pragma once

#include "common.bpf.h"
#include "biolat.h"

/* Requests lie side by side, at least this far apart. Their slots then share pages too. */
#define REQUEST_SPACING 256

const volatile struct biolat_config settings;

struct flight {
	__u64 issued_ns;
	__u64 sector;
	__u32 bytes_done; /* by completions before the last */
	bool failed;
};

struct flight_slot {
	__u64 request;
	struct flight flight;
	__u64 fill_cache_line[4];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct flight_slot);
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct flight);
} displaced SEC(".maps");

static __always_inline struct flight_slot *slot_of(struct request *rq)
{
	/* Older verifiers allow no arithmetic on an address, but do on the distance between two. */
	__u64 distance = (char *)rq - (char *)rq->q;
	__u32 index = distance / REQUEST_SPACING & settings.slot_mask;

	return bpf_map_lookup_elem(&slots, &index);
}

static __always_inline struct flight *flight_find(struct flight_slot *slot, struct request *rq)
{
	if (slot->request != (__u64)rq)
		return bpf_map_lookup_elem(&displaced, &rq);
	return slot->flight.issued_ns ? &slot->flight : NULL;
}

/* A request that was requeued gets the record it had. */
static __always_inline struct flight *flight_begin(struct flight_slot *slot, struct request *rq)
{
	if (!slot->request)
		__sync_val_compare_and_swap(&slot->request, 0, (__u64)rq);
	if (slot->request == (__u64)rq)
		return &slot->flight;
	bpf_map_update_elem(&displaced, &rq, &(struct flight){}, BPF_NOEXIST);
	return bpf_map_lookup_elem(&displaced, &rq);
}

static __always_inline void flight_end(struct flight_slot *slot, struct request *rq)
{
	if (slot->request == (__u64)rq)
		slot->flight = (struct flight){};
	else
		bpf_map_delete_elem(&displaced, &rq);
}
