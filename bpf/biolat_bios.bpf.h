/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Device-mapper, md and zram have no requests: the driver is handed each bio as it is submitted.
 * So a bio is timed from then until it ends, once, into however many parts the driver splits it.
 */
#pragma once

#include "biolat_account.bpf.h"

struct bio_start {
	__u64 queued_ns;
	__u64 sector;
	__u32 bytes;
	__u32 dev;
	__u8 op;
};

/* By the bio's address. One that is pushed out ends as an untimed request. */
LRU_HASH(__u64, struct bio_start, 1) bios SEC(".maps");

/* asp lists any other device that has no requests, and did I/O, as unmeasured. */
GROWING_HASH(union disk_name, bool, 1) timed_disks SEC(".maps");

/* The last one on which a bio ended unseen. */
union disk_name disk_without_ends;

struct block_device_operations___6_1 {
	void *rw_page;
} __attribute__((preserve_access_index));

/* Through rw_page, swap and file systems reach zram and pmem with no bio and no tracepoint. */
static __always_inline bool disk_bypasses_bios(struct gendisk *disk)
{
	const struct block_device_operations___6_1 *ops = (const void *)disk->fops;

	return bpf_core_field_exists(ops->rw_page) && ops->rw_page;
}

/* An NVMe namespace is measured on its paths. */
static __always_inline bool disk_is_nvme(struct gendisk *disk)
{
	const char *name = disk->disk_name;

	return name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'e';
}

static __always_inline bool bios_wanted(struct gendisk *disk)
{
	return !disk->queue->mq_ops && !disk_is_nvme(disk) && !disk_bypasses_bios(disk) &&
	       disk_wanted(disk);
}

static __always_inline void note_timed(struct gendisk *disk)
{
	union disk_name name;

	disk_copy_name(&name, disk);
	if (!bpf_map_lookup_elem(&timed_disks, &name))
		bpf_map_update_elem(&timed_disks, &name, &(bool){ true }, BPF_ANY);
}

/* A driver that passes a bio on, and not a clone of it, leaves its record for the next to find. */
static __always_inline void count_if_unended(struct bio *bio, struct gendisk *disk)
{
	const struct bio_start *old = bpf_map_lookup_elem(&bios, &bio);

	if (!old || !window_epoch() || old->queued_ns < window_opened_ns())
		return;
	count_lost(LOST_UNSEEN);
	if (old->dev == disk_dev(disk))
		disk_copy_name(&disk_without_ends, disk);
}

/* Not inlined, so that its variables take no room beside those of stack_capture(). */
static __noinline void start_timing(struct bio *bio)
{
	struct gendisk *disk = bio->bi_bdev->bd_disk;
	struct bio_start start = {};

	count_if_unended(bio, disk);
	note_timed(disk);
	start.sector = bio->bi_iter.bi_sector;
	start.bytes = bio->bi_iter.bi_size;
	start.dev = disk_dev(disk);
	start.op = op_of(bio->bi_opf, start.bytes);
	start.queued_ns = bpf_ktime_get_ns();
	bpf_map_update_elem(&bios, &bio, &start, BPF_ANY);
}

SEC("tp_btf/block_bio_queue")
int BPF_PROG(biolat_bio_queue, struct bio *bio)
{
	struct owner owner = {};

	if (!bios_wanted(bio->bi_bdev->bd_disk))
		return 0;
	/* Without -d, the requests that it becomes have this stack, and would count it twice. */
	if ((settings.with_owners || settings.with_stacks) && note_owner(&owner, bio) &&
	    settings.with_stacks && settings.nr_patterns && window_epoch())
		sample_stack(ctx, bio, &owner);
	start_timing(bio);
	return 0;
}

/* A part that the driver split off shows an end but no start. It is chained to the rest. */
static __always_inline bool bio_is_part(struct bio *bio)
{
	struct bio *rest = BPF_CORE_READ(bio, bi_private);

	return BPF_CORE_READ(rest, bi_bdev) == BPF_CORE_READ(bio, bi_bdev) &&
	       BPF_CORE_READ(rest, __bi_remaining.counter) > 0;
}

SEC("tp_btf/block_bio_complete")
int BPF_PROG(biolat_bio_complete, struct request_queue *queue, struct bio *bio)
{
	struct biolat_request request = { .queue_ns = -1, .device_ns = -1 };
	struct gendisk *disk = bio->bi_bdev->bd_disk;
	const struct bio_start *start;
	const struct owner *owner = NULL;
	__u64 key = (__u64)bio;

	if (!bios_wanted(disk))
		return 0;
	start = bpf_map_lookup_elem(&bios, &key);
	if (start && start->dev == disk_dev(disk)) {
		request.sector = start->sector;
		request.bytes = start->bytes;
		request.op = start->op;
		set_times(&request, start->queued_ns, start->queued_ns);
		owner = owner_find(key);
	} else if (bio_is_part(bio)) {
		return 0;
	} else {
		request.bytes = bio->bi_iter.bi_size;
		request.op = op_of(bio->bi_opf, request.bytes);
		note_timed(disk);
	}
	request.failed = bio->bi_status;
	account(&request, disk, owner);
	bpf_map_delete_elem(&bios, &key);
	if (owner)
		bpf_map_delete_elem(&owners, &key);
	return 0;
}
