// SPDX-License-Identifier: MIT
/* Waits for disks, and for filesystems that a server stands behind. */
#include "analyze/triage/rules.h"

#define DISK_FRAMES "io_schedule,blkdev,blk_,fsync,folio_wait,wait_on_page,dio_,balance_dirty,jbd2"

bool find_filesystem_wait(struct triage *triage)
{
	const struct table *mounts = triage_table(triage, "use", "filesystems");
	size_t hung = row_with_text(mounts, "state", "hung");
	bool any_hung = hung < mounts->nr_rows;
	struct finding model = { FILESYSTEM_WAIT,
				 any_hung ? FAILING : WAITING,
				 1,
				 0,
				 "offcpu",
				 "stacks",
				 { "offcpu", .frames = FILESYSTEM_FRAMES },
				 .tool = "asp-offcpu" };
	struct finding *finding;

	for_each_row(row, triage->processes) {
		double time = process_time(triage, row, "filesystem_ns");

		if (!(time >= STORAGE_TIME))
			continue;
		finding = wait_add(triage, row, model, time, "waiting for a FUSE or network mount");
		if (any_hung)
			finding_say(finding, " %s (%s) does not answer.",
				    text_at(mounts, hung, "mount"), text_at(mounts, hung, "type"));
	}
	if (any_hung && !triage->nr_found[FILESYSTEM_WAIT]) {
		finding = finding_add(triage, &(struct finding){ FILESYSTEM_WAIT, NOTABLE, 1, 0,
								 "use", "filesystems",
								 .tool = "asp-use --detail" });
		finding_name(finding, "%s", text_at(mounts, hung, "mount"));
		finding_say(
			finding,
			"This %s mount has not answered for %s. No process was seen to wait for it.",
			text_at(mounts, hung, "type"),
			DURATION(amount_at(mounts, hung, "response_ns")));
	}
	return triage_has_table(triage, "offcpu", "stacks");
}

static void say_disk(struct finding *finding, const struct table *disks, size_t row)
{
	if (row == disks->nr_rows)
		return;
	finding_say(finding, "%s%s was %s busy, with %s a second at %s each.",
		    *finding->evidence ? " " : "", text_at(disks, row, "disk"),
		    PERCENT(amount_at(disks, row, "utilization")),
		    COUNTED(amount_at(disks, row, "reads_per_second") +
				    amount_at(disks, row, "writes_per_second"),
			    "request"),
		    DURATION(amount_at(disks, row, "wait_ns")));
}

/* The disk on which traced requests spent the most time, or else the machine's busiest. */
static size_t likely_disk(const struct triage *triage, const struct table *disks)
{
	const struct table *latency = triage_table(triage, "biolat", "latency");

	if (latency->nr_rows)
		return row_with_text(disks, "disk", text_at(latency, 0, "disk"));
	return triage->targeted ? disks->nr_rows : row_with_most(disks, "utilization");
}

/* Asynchronous I/O and writeback can swamp a disk while no thread waits. */
static void find_swamped_disks(struct triage *triage, const struct table *disks)
{
	for_each_row(row, disks) {
		double busy = number_at(disks, row, "utilization");
		struct finding *finding;

		if (!(busy >= DISK_UTILIZATION && number_at(disks, row, "wait_ns") >= DISK_WAIT_NS))
			continue;
		finding = finding_add(
			triage, &(struct finding){ DISK_WAIT, NOTABLE, busy, 0, "use", "disks",
						   .tool = "asp-biolat --by disk,pid" });
		finding_name(finding, "%s", text_at(disks, row, "disk"));
		say_disk(finding, disks, row);
	}
}

static double disk_time(const struct triage *triage, size_t row)
{
	return fmax(process_time(triage, row, "storage_ns") -
			    process_time(triage, row, "filesystem_ns"),
		    0);
}

bool find_disk_wait(struct triage *triage)
{
	static const struct wait_rule rule = {
		.model = { DISK_WAIT, WAITING, .path = { "offcpu", .frames = DISK_FRAMES },
			   .tool = "asp-biolat --stacks" },
		.doing = "waiting for disks",
		.time = disk_time,
		.alone = STORAGE_TIME,
		.together = SPREAD_TIME,
	};
	const struct table *disks = triage_table(triage, "use", "disks");
	size_t disk = likely_disk(triage, disks);

	wait_find(triage, &rule);
	for_each_finding(finding, triage, DISK_WAIT)
		say_disk(finding, disks, disk);
	if (!triage->nr_found[DISK_WAIT])
		find_swamped_disks(triage, disks);
	return triage_has_table(triage, "tsa", "threads") || disks->nr_rows;
}
