// SPDX-License-Identifier: MIT
/* Checks -d, and names the devices whose I/O the hooks could not time. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "collect/biolat/private.h"
#include "sys/block.h"

#include "biolat.skel.h"

#define STALL_NS NSEC_PER_SEC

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
	"unmeasured", "Unmeasured: the I/O of these devices was not timed", TABLE_COLUMNS(columns)
};

struct check {
	struct biolat *biolat;
	struct counts before;
};

/*
 * A device's bios are timed if it has no requests, unless it is an NVMe namespace: that hands its
 * bios to its paths as they are, and shows the end of only some.
 */
static int note_bios(void *ctx, const struct block_disk *disk)
{
	struct biolat *biolat = ctx;

	biolat->with_bios |= !disk->has_requests && !*disk->paths && disk->has_size;
	return 0;
}

static int choose_disk(struct biolat *biolat)
{
	const char *arg = biolat->disk_arg;
	struct block_disk *disk = &biolat->disk;
	int err = block_disk_find(arg, disk);

	if (err)
		return session_fail(biolat->session, err,
				    "there is no disk '%s'; -d takes a name from /sys/block", arg);
	if (disk->through_partition)
		return session_fail(biolat->session, -EINVAL,
				    "%s is a partition, and requests belong to the disk: use -d %s",
				    arg, disk->name);
	return note_bios(biolat, disk);
}

int biolat_devices_open(struct biolat *biolat)
{
	biolat->unmeasured = session_table(biolat->session, &unmeasured_def);
	if (!biolat->unmeasured)
		return -ENOMEM;
	return biolat->disk_arg ? choose_disk(biolat)
				: block_disks_without_requests(note_bios, biolat);
}

/* A '?' in @name stands for any character. */
static void add_pattern(struct biolat_config *config, const char *name)
{
	struct disk_pattern *pattern = &config->patterns[config->nr_patterns++];

	snprintf(pattern->name.text, DISK_NAME_SIZE, "%.31s", name);
	for (size_t i = 0; i <= strlen(pattern->name.text); i++)
		pattern->mask.text[i] = name[i] == '?' ? 0 : -1;
}

/* Paths come and go, so there is a pattern for each length of a controller's number. */
void biolat_set_patterns(const struct biolat *biolat, struct biolat_config *config)
{
	const char *paths = biolat->disk.paths, *star = strchr(paths, '*');
	char name[2 * DISK_NAME_SIZE];

	if (biolat->disk_arg && !star)
		add_pattern(config, biolat->disk.name);
	for (int digits = 1; star && digits <= BIOLAT_MAX_PATTERNS; digits++) {
		snprintf(name, sizeof(name), "%.*s%.*s%s", (int)(star - paths), paths, digits,
			 "????", star + 1);
		add_pattern(config, name);
	}
}

/* Whether -d, if given, takes in the disk of this name. */
static bool biolat_wants_disk(const struct biolat *biolat, const char *name)
{
	return !biolat->disk_arg || !strcmp(name, biolat->disk.name) ||
	       !fnmatch(biolat->disk.paths, name, 0);
}

static bool was_timed(const struct biolat *biolat, const struct block_disk *disk)
{
	union disk_name name = {};
	bool timed;

	snprintf(name.text, sizeof(name.text), "%s", disk->name);
	return !bpf_map__lookup_elem(biolat->skel->maps.timed_disks, &name, sizeof(name), &timed,
				     sizeof(timed), 0);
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

	if (err || !ios || !biolat_wants_disk(biolat, disk->name) || was_timed(biolat, disk))
		return err;
	return table_add(biolat->unmeasured, cells);
}

int biolat_devices_start(struct biolat *biolat)
{
	return biolat->disk.has_requests
		       ? 0
		       : block_disks_without_requests(remember, &biolat->bios_seen);
}

int biolat_devices_read(struct biolat *biolat)
{
	const char *unended = biolat->skel->bss->disk_without_ends.text;
	int err;

	if (biolat->disk.has_requests)
		return 0;
	if (*unended)
		session_hint(biolat->session,
			     "the kernel did not show the end of some I/O on %s; "
			     "trace the disks below it",
			     unended);
	biolat->bios_before = biolat->bios_seen;
	biolat->bios_seen = (struct counts){};
	err = block_disks_without_requests(report_if_used, biolat);
	counts_clear(&biolat->bios_before);
	return err;
}

static bool is_traced(const struct biolat *biolat, const char *name)
{
	struct block_disk disk;

	if (biolat->disk_arg)
		return biolat_wants_disk(biolat, name);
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
