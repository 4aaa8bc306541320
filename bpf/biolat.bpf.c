// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Times block requests, and counts each once, at the moment that diskstats does. */
#include "biolat_account.bpf.h"
#include "biolat_bios.bpf.h"

#define REQ_OP_PASSTHROUGH 34 /* REQ_OP_DRV_IN, and all above it */

/* Commands sent straight to a driver, such as SMART queries, are not I/O to diskstats either. */
static __always_inline bool request_wanted(struct request *rq)
{
	return (rq->cmd_flags & REQ_OP_MASK) < REQ_OP_PASSTHROUGH && disk_wanted(rq->q->disk);
}

/* 0 if the disk keeps no statistics; newer kernels then leave an old value in the field. */
static __always_inline __u64 request_queued_ns(struct request *rq)
{
	return rq->rq_flags & settings.io_stat_flag ? rq->start_time_ns : 0;
}

SEC("tp_btf/block_getrq")
int BPF_PROG(biolat_submit, struct bio *bio)
{
	struct owner owner = {};

	if (note_owner(&owner, bio) && settings.with_stacks && window_epoch())
		sample_stack(ctx, bio, &owner);
	return 0;
}

/* This bio becomes its request's first. */
SEC("tp_btf/block_bio_frontmerge")
int BPF_PROG(biolat_merge, struct bio *bio)
{
	note_owner(&(struct owner){}, bio);
	return 0;
}

static __always_inline bool may_be_the_targets(__u64 time_ns)
{
	return target_is_everything() || target_has_submitted || time_ns < window_opened_ns();
}

/* A record older than @rq is of an earlier use of the struct, whose end the kernel kept from us. */
static __always_inline bool forget_if_stale(struct flight *flight, struct request *rq)
{
	__u64 issued_ns = flight->issued_ns;

	if (issued_ns >= rq->start_time_ns)
		return false;
	/* The record of a queue's flush command stays on purpose. */
	if (window_epoch() && issued_ns >= window_opened_ns() && may_be_the_targets(issued_ns) &&
	    (rq->cmd_flags & REQ_OP_MASK) != REQ_OP_FLUSH)
		count_lost(LOST_UNSEEN);
	*flight = (struct flight){};
	return true;
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(biolat_issue, struct request *rq)
{
	struct flight_slot *slot = request_wanted(rq) ? slot_of(rq) : NULL;
	struct flight *flight = slot ? flight_begin(slot, rq) : NULL;

	if (!flight)
		return 0;
	forget_if_stale(flight, rq);
	if (!flight->bytes_done)
		flight->sector = rq->__sector;
	flight->issued_ns = bpf_ktime_get_ns();
	return 0;
}

/* An empty flush is never issued: it waits for the one flush command that its queue has. */
static __always_inline __u64 flush_issued_ns(struct request *rq)
{
	struct request *command = rq->mq_hctx->fq->flush_rq;
	struct flight_slot *slot = slot_of(command);
	struct flight *flight = slot ? flight_find(slot, command) : NULL;

	return flight ? flight->issued_ns : 0;
}

/*
 * dm-multipath sends a clone down a path, which passes no tracepoint in its submitter. The cloned
 * bio ends a struct dm_rq_clone_bio_info, a module's type, which begins with the original bio.
 * Before any other bio lies something else, which finds no owner.
 */
static __always_inline struct owner *owner_of_clone(struct request *rq)
{
	__u64 original = 0;

	if (!settings.with_owners)
		return NULL;
	bpf_probe_read_kernel(&original, sizeof(original), (void **)BPF_CORE_READ(rq, bio) - 2);
	return owner_find(original);
}

/* The first bio may end with this part, so the owner is filed under the request from here on. */
static __always_inline void complete_part(struct request *rq, struct flight *flight, bool failed,
					  __u32 bytes)
{
	struct owner *owner = flight->bytes_done ? NULL : owner_find((__u64)rq->bio) ?: owner_of_clone(rq);

	if (owner)
		bpf_map_update_elem(&owners, &rq, owner, BPF_ANY);
	flight->bytes_done += bytes;
	flight->failed |= failed;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(biolat_complete, struct request *rq, blk_status_t error, __u32 bytes)
{
	struct flight_slot *slot = request_wanted(rq) ? slot_of(rq) : NULL;
	struct biolat_request request = {};
	struct flight past = {}, *flight;
	struct owner *owner;
	__u64 owner_key;

	if (!slot)
		return 0;
	flight = flight_find(slot, rq);
	if (flight && forget_if_stale(flight, rq)) {
		flight_end(slot, rq);
		flight = NULL;
	}
	/* A flush sequence ends its request once more, without the flag. */
	if (bytes < rq->__data_len || rq->rq_flags & settings.flush_seq_flag) {
		if (flight)
			complete_part(rq, flight, error, bytes);
		return 0;
	}
	if (flight) {
		past = *flight;
		flight_end(slot, rq);
	} else {
		past.sector = rq->__sector;
	}
	request.bytes = past.bytes_done + bytes;
	request.sector = past.sector;
	request.failed = past.failed | !!error;
	request.op = op_of(rq->cmd_flags, request.bytes);
	if (!flight && request.op == BIOLAT_FLUSH)
		past.issued_ns = flush_issued_ns(rq);
	set_times(&request, request_queued_ns(rq), past.issued_ns);

	owner_key = past.bytes_done ? (__u64)rq : (__u64)rq->bio;
	owner = owner_find(owner_key);
	account(&request, rq->q->disk, owner ?: owner_of_clone(rq));
	if (owner)
		bpf_map_delete_elem(&owners, &owner_key);
	return 0;
}
