/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What requests and bios share: which are wanted, who submitted them, and the rows they go to. */
#pragma once

#include "biolat_flight.bpf.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "stack.bpf.h"

#define REQ_OP_MASK 0xff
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
LRU_HASH(__u64, struct owner, 1) owners SEC(".maps");

PERCPU_TALLY(struct biolat_local) local_rows SEC(".maps");
GROWING_HASH(struct biolat_key, struct biolat_row, 1) shared_rows SEC(".maps");
RING() overflow SEC(".maps");
RING() events SEC(".maps");
RING() stacks SEC(".maps");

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

static __always_inline bool disk_matches(struct gendisk *disk,
					 const volatile struct disk_pattern *pattern)
{
	__u32 difference = 0;

	for (__u32 i = 0; i < DISK_NAME_SIZE / 4; i++)
		difference |= (pattern->name.words[i] ^ ((const __u32 *)disk->disk_name)[i]) &
			      pattern->mask.words[i];
	return !difference;
}

static __always_inline bool disk_wanted(struct gendisk *disk)
{
	for (__u32 i = 0; i < settings.nr_patterns; i++) {
		if (disk_matches(disk, &settings.patterns[i]))
			return true;
	}
	return !settings.nr_patterns;
}

static __always_inline bool disk_is_device_mapper(struct gendisk *disk)
{
	const char *name = disk->disk_name;

	return name[0] == 'd' && name[1] == 'm' && name[2] == '-';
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
	if (served && settings.by & BY_CGROUP && !task_is_outsider(task))
		owner->key.cgroup = cgroup_key(served);
	if (served && target.cgroup_id && !target.marked_only && !target.comm_mask[0])
		owner->wanted = cgroup_in_target(served);
	else
		owner->wanted = target_wants(task);
}

static __always_inline void sample_stack(void *ctx, struct bio *bio, const struct owner *owner)
{
	struct task_struct *task = bpf_get_current_task_btf();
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
	if (!task_is_outsider(task))
		task_copy_comm(record->task.comm, task);
	disk_copy_name(&record->disk, bio->bi_bdev->bd_disk);
	record->op = op_of(bio->bi_opf, bio->bi_iter.bi_size);
	record->weight = period;
	stack_submit(record, sizeof(*record));
}

/* Returns whether @bio is wanted. dm-multipath may pass it on to a disk that is. */
static __always_inline bool note_owner(struct owner *owner, struct bio *bio)
{
	struct gendisk *disk = bio->bi_bdev->bd_disk;

	owner_fill(owner, bio);
	if (owner->wanted && !target_has_submitted)
		target_has_submitted = true;
	if (settings.with_owners && (disk_wanted(disk) || disk_is_device_mapper(disk)))
		bpf_map_update_elem(&owners, &bio, owner, BPF_ANY);
	return owner->wanted && disk_wanted(disk);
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

/* Short-lived processes can outnumber any map, and one interrupt can end many requests. */
static __always_inline void send_overflow(const struct biolat_key *key,
					  const struct biolat_request *request,
					  struct gendisk *disk, const struct owner *owner)
{
	struct biolat_overflow *record = ring_reserve(&overflow, sizeof(*record));

	if (!record)
		return;
	record->key = *key;
	record->request = *request;
	record->label = owner ? owner->label : (struct task_label){};
	disk_copy_name(&record->disk, disk);
	ring_submit(record);
}

static __always_inline void add_to_shared(__u32 epoch, const struct biolat_request *request,
					  struct gendisk *disk, const struct owner *owner)
{
	struct biolat_key key = { .epoch = epoch, .dev = disk_dev(disk), .op = request->op };
	struct biolat_row *row;

	if (owner && settings.by) {
		key.has_task = true;
		key.task = owner->key;
	}
	row = tally_try(&shared_rows, &key);
	if (!row) {
		send_overflow(&key, request, disk, owner);
		return;
	}
	if (!row->requests)
		disk_copy_name(&row->disk, disk);
	if (owner)
		row->label = owner->label;
	row_add(row, request, true);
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
	ring_submit(event);
}

static __always_inline void account(const struct biolat_request *request, struct gendisk *disk,
				    const struct owner *owner)
{
	__u32 epoch = window_epoch();
	struct biolat_row *row;

	if (!epoch || (owner && !owner->wanted))
		return;
	if (!owner && !target_is_everything()) {
		__sync_fetch_and_add(&unknown_submitters, 1);
		return;
	}
	list_if_slow(request, disk, owner);
	row = settings.by ? NULL : local_row(epoch, disk, request->op);
	if (row)
		row_add(row, request, false);
	else
		add_to_shared(epoch, request, disk, owner);
}

static __always_inline struct owner *owner_find(__u64 key)
{
	return settings.with_owners ? bpf_map_lookup_elem(&owners, &key) : NULL;
}
