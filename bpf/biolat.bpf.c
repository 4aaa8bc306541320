// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Times block requests, and counts each once, at the moment that diskstats does. */
#include "biolat_flight.bpf.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "stack.bpf.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_PASSTHROUGH 34 /* REQ_OP_DRV_IN, and all above it */
#define MINOR_BITS 20

struct owner {
	struct task_key key;
	struct task_label label;
	__u32 pid;
	bool wanted;
};

/*
 * By the address of a request's first bio, since 6.1 has no tracepoint that shows a new request
 * to its submitter. A merge leaves an entry behind, until the bio is reused or it ages out.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct owner);
} owners SEC(".maps");

PERCPU_TALLY(struct biolat_local) local_rows SEC(".maps");
GROWING_HASH(struct biolat_key, struct biolat_row, 1) shared_rows SEC(".maps");
/* For the rows that could not be allocated: one interrupt can end many requests. */
TALLY(struct biolat_key, struct biolat_row, 1) reserve_rows SEC(".maps");
RING(1 << 16) events SEC(".maps");
RING(1 << 16) stacks SEC(".maps");

/* One request in this many has its stack taken. asp steers it; 0 takes every one. */
__u32 stack_period;

/* Requests that may or may not have been the target's. */
__u64 unknown_submitters;
/* On any disk, since dm-multipath passes a request on to another. */
static bool target_has_submitted;

static __always_inline void disk_copy_name(union disk_name *name, struct gendisk *disk)
{
	for (__u32 i = 0; i < DISK_NAME_SIZE / 4; i++)
		name->words[i] = ((const __u32 *)disk->disk_name)[i];
}

static __always_inline bool disk_wanted(struct gendisk *disk)
{
	__u32 difference = 0;

	if (!settings.disk_mask.words[0])
		return true;
	for (__u32 i = 0; i < DISK_NAME_SIZE / 4; i++)
		difference |= (settings.disk.words[i] ^ ((const __u32 *)disk->disk_name)[i]) &
			      settings.disk_mask.words[i];
	return !difference;
}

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

static __always_inline enum biolat_op op_of(__u32 flags, __u32 bytes)
{
	switch (flags & REQ_OP_MASK) {
	case REQ_OP_READ:
		return BIOLAT_READ;
	case REQ_OP_WRITE:
		/* fsync() asks for a flush with an empty write. */
		return bytes ? BIOLAT_WRITE : BIOLAT_FLUSH;
	case REQ_OP_FLUSH:
		return BIOLAT_FLUSH;
	case REQ_OP_DISCARD:
		return BIOLAT_DISCARD;
	default:
		return BIOLAT_OTHER;
	}
}

/* Kernel threads write back and release throttled I/O for others; the bio says for whom. */
static __always_inline struct cgroup *served_cgroup(struct task_struct *task, struct bio *bio)
{
	struct cgroup *cgroup;

	if (!bpf_core_field_exists(bio->bi_blkg) || !(task->flags & PF_KTHREAD) ||
	    target.cgroup_kind == CGROUP_V1_NAMED)
		return NULL;
	cgroup = bio->bi_blkg->blkcg->css.cgroup;
	if (!cgroup || !cgroup->level)
		return NULL;
	return !target.cgroup_id || cgroup->root == task_target_cgroup(task)->root ? cgroup : NULL;
}

static __always_inline void owner_fill(struct owner *owner, struct bio *bio)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cgroup *served = served_cgroup(task, bio);

	task_key_fill(&owner->key, task, settings.by);
	task_label_fill(&owner->label, task, settings.by | BY_PID);
	owner->pid = task_pid(task);
	if (served && settings.by & BY_CGROUP)
		owner->key.cgroup = cgroup_key(served);
	if (served && target.cgroup_id && !target.marked_only && !target.comm_mask[0])
		owner->wanted = cgroup_in_target(served);
	else
		owner->wanted = target_wants(task);
}

static __always_inline void sample_stack(void *ctx, struct bio *bio, const struct owner *owner)
{
	__u32 period = stack_period;
	struct biolat_stack *record;

	/* A burst would fill the ring before asp could steer, so a filling ring thins them too. */
	period = period ? period << (ring_fill(&stacks) / 5) : 1;
	if (bpf_get_prandom_u32() % period)
		return;
	record = stack_capture(&stacks, ctx, sizeof(*record));
	if (!record)
		return;
	record->task = owner->key;
	task_copy_comm(record->task.comm, bpf_get_current_task_btf());
	disk_copy_name(&record->disk, bio->bi_bdev->bd_disk);
	record->op = op_of(bio->bi_opf, bio->bi_iter.bi_size);
	record->weight = period;
	ring_submit(&stacks, record);
}

static __always_inline bool note_owner(struct owner *owner, struct bio *bio)
{
	owner_fill(owner, bio);
	if (owner->wanted && !target_has_submitted)
		target_has_submitted = true;
	if (!disk_wanted(bio->bi_bdev->bd_disk))
		return false;
	if (settings.with_owners)
		bpf_map_update_elem(&owners, &bio, owner, BPF_ANY);
	return owner->wanted;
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

/* A request older than the window is clipped to it. */
static __always_inline void set_times(struct biolat_request *request, __u64 queued_ns,
				      __u64 issued_ns)
{
	__u64 opened_ns = window_opened_ns();

	request->ended_ns = bpf_ktime_get_ns();
	request->queue_ns = request->device_ns = -1;
	if (issued_ns < queued_ns)
		issued_ns = queued_ns < opened_ns ? opened_ns : 0;
	if (!issued_ns)
		return;
	issued_ns = max(issued_ns, opened_ns);
	request->device_ns = max((__s64)(request->ended_ns - issued_ns), 0);
	if (queued_ns)
		request->queue_ns = issued_ns - max(queued_ns, opened_ns);
}

static __always_inline __u32 disk_dev(struct gendisk *disk)
{
	return (__u32)disk->major << MINOR_BITS | disk->first_minor;
}

static __always_inline struct biolat_row *local_row(__u32 epoch, struct gendisk *disk, __u32 op)
{
	struct biolat_local *local = bpf_map_lookup_elem(&local_rows, &(__u32){ epoch % 2 });
	__u64 id = (__u64)disk_dev(disk) << 32 | (op + 1);

	for (int i = 0; local && i < BIOLAT_LOCAL_ROWS; i++) {
		if (!local->ids[i]) {
			local->ids[i] = id;
			disk_copy_name(&local->rows[i].disk, disk);
		}
		if (local->ids[i] == id)
			return &local->rows[i];
	}
	return NULL;
}

static __always_inline struct biolat_row *shared_row(__u32 epoch, struct gendisk *disk, __u32 op,
						     const struct owner *owner)
{
	struct biolat_key key = { .epoch = epoch, .dev = disk_dev(disk), .op = op };
	struct biolat_row *row;

	if (owner && settings.by) {
		key.has_task = true;
		key.task = owner->key;
	}
	row = tally_try(&shared_rows, &key) ?: tally_get(&reserve_rows, &key);
	if (row && !row->requests)
		disk_copy_name(&row->disk, disk);
	if (row && owner)
		row->label = owner->label;
	return row;
}

static __always_inline void row_add(struct biolat_row *row, const struct biolat_request *request,
				    const bool shared)
{
	counter_add(&row->requests, 1, shared);
	counter_add(&row->bytes, request->bytes, shared);
	if (request->failed)
		counter_add(&row->errors, 1, shared);
	if (request->device_ns >= 0)
		hist_record_in(&row->device, request->device_ns, shared);
	if (request->queue_ns < 0)
		return;
	hist_record_in(&row->queue, request->queue_ns, shared);
	if (settings.with_total)
		hist_record_in(&row->total, request->queue_ns + request->device_ns, shared);
}

static __always_inline void list_if_slow(const struct biolat_request *request, struct gendisk *disk,
					 const struct owner *owner)
{
	__s64 latency = request->device_ns + (settings.with_total ? max(request->queue_ns, 0) : 0);
	struct biolat_event *event;

	if (!settings.list_slow || latency < (__s64)settings.slower_ns)
		return;
	event = ring_reserve(&events, sizeof(*event));
	if (!event)
		return;
	*event = (struct biolat_event){ .request = *request };
	disk_copy_name(&event->disk, disk);
	if (owner) {
		event->pid = owner->pid;
		event->label = owner->label;
	}
	ring_submit(&events, event);
}

static __always_inline void account(const struct biolat_request *request, struct request *rq,
				    const struct owner *owner)
{
	struct gendisk *disk = rq->q->disk;
	__u32 epoch = window_epoch();
	struct biolat_row *row;

	if (!epoch || (owner && !owner->wanted))
		return;
	if (!owner && !target_is_everything()) {
		if (may_be_the_targets(request_queued_ns(rq)))
			__sync_fetch_and_add(&unknown_submitters, 1);
		return;
	}
	list_if_slow(request, disk, owner);
	row = settings.by ? NULL : local_row(epoch, disk, request->op);
	if (row) {
		row_add(row, request, false);
		return;
	}
	row = shared_row(epoch, disk, request->op, owner);
	if (row)
		row_add(row, request, true);
}

static __always_inline struct owner *owner_find(__u64 key)
{
	return settings.with_owners ? bpf_map_lookup_elem(&owners, &key) : NULL;
}

/* The first bio may end with this part, so the owner is filed under the request from here on. */
static __always_inline void complete_part(struct request *rq, struct flight *flight, bool failed,
					  __u32 bytes)
{
	struct owner *owner = flight->bytes_done ? NULL : owner_find((__u64)rq->bio);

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
	account(&request, rq, owner);
	if (owner)
		bpf_map_delete_elem(&owners, &owner_key);
	return 0;
}
