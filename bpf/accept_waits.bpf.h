/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The connections that wait to be accepted, and the tallies that their waits go to. */
#pragma once

#include "sockets.bpf.h"

#include "accept.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"

#define MAX_QUEUED 131072

struct queued {
	__u64 listener;
	__u64 listener_address;
	__u64 since_ns;
};

GROWING_HASH(struct accept_key, struct accept_tally, 4096) tallies SEC(".maps");

/* By the socket's address, since a kprobe cannot reach a socket's own storage. */
GROWING_HASH(__u64, struct queued, MAX_QUEUED) queued SEC(".maps");

__u64 accepts_unseen;

static __always_inline struct accept_tally *tally_of(__u64 listener, __u32 epoch)
{
	struct accept_key key = { .epoch = epoch, .listener = listener };

	return epoch ? tally_get(&tallies, &key) : NULL;
}

static __always_inline bool start_wait(const struct sock *sk, const struct socket_info *listener,
				       __u64 now)
{
	struct queued entry = { listener->listener, listener->listener_address, now };

	if (!bpf_map_update_elem(&queued, &sk, &entry, BPF_ANY))
		return true;
	count_lost(LOST_MAP_FULL);
	return false;
}

/* The connection was accepted, but when is not known. */
static __always_inline void lose_wait(const struct sock *sk, __u32 epoch)
{
	if (!bpf_map_delete_elem(&queued, &sk) && epoch)
		__sync_fetch_and_add(&accepts_unseen, 1);
}

/* Of several callers for one connection, only the first counts. */
static __always_inline void end_wait(const struct sock *sk, const struct queued *found,
				     __u64 accepted_ns, __u32 epoch)
{
	struct queued entry = *found;
	__u64 since_ns = max(entry.since_ns, window_opened_ns());
	const struct socket_info *listener;
	struct accept_tally *tally;

	if (bpf_map_delete_elem(&queued, &sk))
		return;
	/* A listener that has changed hands meanwhile may have a new ID. */
	listener = listener_by_address(entry.listener_address);
	tally = tally_of(listener ? listener->listener : entry.listener, epoch);
	if (tally)
		hist_record(&tally->wait_ns, max(accepted_ns, since_ns) - since_ns);
}
