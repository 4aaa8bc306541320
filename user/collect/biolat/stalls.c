// SPDX-License-Identifier: MIT
/* A request shows only when it ends, so a disk that has hung would look like an idle one. */
#include "collect/biolat/private.h"
#include "sys/block.h"

#define STALL_NS NSEC_PER_SEC

struct check {
	struct biolat *biolat;
	struct counts before;
};

static bool is_traced(const struct biolat *biolat, const char *name)
{
	struct block_disk disk;

	if (biolat->disk_arg)
		return !strcmp(name, biolat->disk.text);
	return block_disk_find(name, &disk) || !disk.through_partition;
}

static int check_disk(void *ctx, const char *name, uint64_t ios)
{
	struct check *check = ctx;
	struct biolat *biolat = check->biolat;
	const struct count *before = counts_find(&check->before, name);

	if (before && before->value == ios && is_traced(biolat, name))
		session_hint(biolat->session,
			     "%s had I/O in flight and completed none for a second; "
			     "asp-offcpu --state io shows who waits",
			     name);
	return counts_add(&biolat->busy_disks, name, ios);
}

int biolat_check_stalls(struct biolat *biolat)
{
	struct check check = { biolat, biolat->busy_disks };
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int err;

	if (now < biolat->next_stall_check_ns)
		return 0;
	biolat->next_stall_check_ns = now + STALL_NS;
	biolat->busy_disks = (struct counts){};
	err = block_devices_in_flight(check_disk, &check);
	counts_clear(&check.before);
	return err;
}
