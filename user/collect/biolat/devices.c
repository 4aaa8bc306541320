// SPDX-License-Identifier: MIT
/* Checks -d, and names the devices that did I/O without requests, which no hook here sees. */
#include <errno.h>
#include <stdio.h>

#include "collect/biolat/private.h"
#include "sys/block.h"

enum {
	UNM_DISK,
	UNM_NAME,
	UNM_IOS,
	UNM_BELOW,
	NR_UNM_COLUMNS
};

static const struct column columns[] = {
	[UNM_DISK] = { "disk", "DISK", TYPE_TEXT },
	[UNM_NAME] = { "name", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
	[UNM_IOS] = { "ios", "I/OS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	[UNM_BELOW] = { "below", "MEASURED BELOW, ON", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct table_def unmeasured_def = {
	"unmeasured", "Unmeasured: these devices have no requests to time", TABLE_COLUMNS(columns)
};

static int choose_disk(struct biolat *biolat)
{
	const char *arg = biolat->disk_arg;
	struct block_disk disk;
	int err = block_disk_find(arg, &disk);

	if (err)
		return session_fail(biolat->session, err,
				    "there is no disk '%s'; -d takes a name from /sys/block", arg);
	if (disk.through_partition)
		return session_fail(biolat->session, -EINVAL,
				    "%s is a partition, and requests belong to the disk: use -d %s",
				    arg, disk.name);
	if (!disk.has_requests)
		return session_fail(biolat->session, -EOPNOTSUPP,
				    "%s is unmeasured, since it has no requests to time; %s%s", arg,
				    *disk.below ? "trace a disk below it: "
						: "asp-offcpu shows who waits for it",
				    disk.below);
	snprintf(biolat->disk.text, sizeof(biolat->disk.text), "%s", disk.name);
	return 0;
}

int biolat_devices_open(struct biolat *biolat)
{
	biolat->unmeasured = session_table(biolat->session, &unmeasured_def);
	if (!biolat->unmeasured)
		return -ENOMEM;
	return biolat->disk_arg ? choose_disk(biolat) : 0;
}

static int remember(void *ctx, const struct block_disk *disk)
{
	return counts_add(ctx, disk->name, disk->ios);
}

static int report_if_used(void *ctx, const struct block_disk *disk)
{
	struct biolat *biolat = ctx;
	const struct count *before = counts_find(&biolat->bios_before, disk->name);
	/* A lower count is that of a new device under an old name. */
	uint64_t ios = disk->ios - (before && before->value <= disk->ios ? before->value : 0);
	struct cell cells[NR_UNM_COLUMNS] = {
		[UNM_DISK] = cell_text(disk->name),
		[UNM_NAME] = cell_text(*disk->label ? disk->label : NULL),
		[UNM_IOS] = cell_int((int64_t)ios),
		[UNM_BELOW] = cell_text(*disk->below ? disk->below : NULL),
	};
	int err = remember(&biolat->bios_seen, disk);

	return err || !ios ? err : table_add(biolat->unmeasured, cells);
}

int biolat_devices_start(struct biolat *biolat)
{
	return biolat->disk_arg ? 0 : block_disks_without_requests(remember, &biolat->bios_seen);
}

int biolat_devices_read(struct biolat *biolat)
{
	int err;

	if (biolat->disk_arg)
		return 0;
	biolat->bios_before = biolat->bios_seen;
	biolat->bios_seen = (struct counts){};
	err = block_disks_without_requests(report_if_used, biolat);
	counts_clear(&biolat->bios_before);
	return err;
}
