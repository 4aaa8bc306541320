// SPDX-License-Identifier: MIT
/* Waits for disks, and for filesystems that a server stands behind. */
#include "analyze/triage/rule.h"

#define STORAGE_TIME 0.2     /* of the window, for one process */
#define ALL_STORAGE_TIME 0.5 /* for all together */
#define DISK_UTILIZATION 0.9
#define DISK_WAIT_NS 10e6
#define MAX_ROWS_TRIED 100 /* the heaviest, for the file that was waited for longest */

#define DISK_REASONS (WAIT_BIT(WAIT_DISK) | WAIT_BIT(WAIT_PAGE_IN))

static bool is_evidence(const struct window *w, const struct finding *f,
			const struct file_wait *wait)
{
	return WAIT_BIT(wait->reason) & f->code.reasons &&
	       who_owns(w, f->who, wait->pid, wait->comm);
}

/* Each of a process's threads has rows of its own. */
static struct figure time_on_file(const struct window *w, const struct finding *f, const char *file)
{
	struct figure time_ns = figure(0);

	list_for_each(wait, w->file_waits) {
		if (!strcmp(wait->file, file) && is_evidence(w, f, wait))
			time_ns = plus(time_ns, wait->time_ns);
	}
	return time_ns;
}

static void say_file(const struct window *w, struct finding *f)
{
	struct figure most_ns = {};
	const char *file = NULL;
	size_t nr_tried = 0;

	list_for_each(wait, w->file_waits) {
		struct figure time_ns;

		if (!is_evidence(w, f, wait) || nr_tried++ >= MAX_ROWS_TRIED)
			continue;
		time_ns = time_on_file(w, f, wait->file);
		if (exceeds(time_ns, most_ns)) {
			file = wait->file;
			most_ns = time_ns;
		}
	}
	if (!file)
		return;
	finding_say(f, "%s waited longest for %s (%s).", f->who.pid ? "It" : "They", file,
		    DURATION(most_ns));
	f->tool = "asp-files";
}

static void find_mount_waits(struct check *check, const struct window *w)
{
	const struct filesystem *hung = NULL;
	struct finding *f;

	list_for_each(fs, w->filesystems) {
		if (!hung && !strcmp(fs->state, "hung"))
			hung = fs;
	}
	check_for_each(check, p, w->processes) {
		if (!detects(check, at_least(window_share(w, p->ns[ON_MOUNT]), STORAGE_TIME)))
			continue;
		f = wait_add(check, p,
			     (struct finding){ hung ? FAILING : WAITING, .collector = "offcpu",
					       .table = "stacks",
					       .code.reasons = WAIT_BIT(WAIT_MOUNT),
					       .tool = "asp-offcpu" },
			     p->ns[ON_MOUNT], "waiting for a FUSE or network mount");
		say_file(w, f);
		if (hung)
			finding_say(f, "%s (%s) does not answer.", hung->mount, hung->type);
	}
	if (!hung || check->findings)
		return;
	f = finding_add(check,
			&(struct finding){ NOTABLE, figure(1), .collector = "use",
					   .table = "filesystems", .tool = "asp-use --detail" });
	finding_name(f, "%s", hung->mount);
	finding_say(f, "This %s mount has not answered for %s. No process was seen to wait for it.",
		    hung->type, DURATION(hung->response_ns));
}

const struct rule filesystem_wait_rule = {
	.kind = "filesystem-wait",
	.problem = "slow mounts",
	.resource = "disk",
	.run = find_mount_waits,
	.causes = RULES(&lock_contention_rule, &accept_backlog_rule),
	.spike.share = BUSY_SPIKE_SHARE,
};

/* Where stacks do not tell which waits were for mounts, all count. */
static struct figure disk_ns(struct check *check, const struct process *p)
{
	struct figure storage_ns = plus(p->ns[ON_DISK], p->ns[PAGING_IN]);
	struct figure rest_ns = minus(storage_ns, p->ns[ON_MOUNT]);

	return rest_ns.known ? larger(rest_ns, figure(0)) : storage_ns;
}

/* The disk with the files that the process of @f waited for longest; NULL if none is known. */
static const struct disk *awaited_disk(const struct window *w, const struct finding *f)
{
	const struct disk *most = NULL;
	struct figure most_ns = figure(0);

	list_for_each(disk, w->disks) {
		struct figure time_ns = figure(0);

		list_for_each(wait, w->file_waits) {
			if (!strcmp(wait->disk, disk->disk) && is_evidence(w, f, wait))
				time_ns = plus(time_ns, wait->time_ns);
		}
		if (exceeds(time_ns, most_ns)) {
			most = disk;
			most_ns = time_ns;
		}
	}
	return most;
}

/* The disk on which traced requests spent the most time, or else the machine's busiest. */
static const struct disk *likely_disk(const struct window *w)
{
	list_for_each(disk, w->disks) {
		if (!strcmp(disk->disk, w->most_awaited_disk))
			return disk;
	}
	return w->target || is_named(w->most_awaited_disk) ? NULL
							   : list_largest(w->disks, utilization);
}

static void say_disk(struct finding *f, const struct disk *disk, bool is_guess)
{
	f->disk = disk->disk;
	finding_say(f, "%s %s%s was %s busy, with %s a second",
		    is_guess ? "The likeliest disk," : "Disk", disk->disk, is_guess ? "," : "",
		    PERCENT(disk->utilization),
		    NUMBER_OF(plus(disk->reads_per_second, disk->writes_per_second), "request"));
	if (disk->wait_ns.known)
		finding_say(f, ", taking %s each", DURATION(disk->wait_ns));
	finding_say(f, ".");
}

static void find_disk_waits(struct check *check, const struct window *w)
{
	static const struct wait_rule rule = {
		.model = { WAITING, .code.reasons = DISK_REASONS, .tool = "asp-biolat --stacks" },
		.doing = "waiting for disks",
		.wait_ns = disk_ns,
		.alone = STORAGE_TIME,
		.together = ALL_STORAGE_TIME,
	};
	const struct disk *likely = likely_disk(w);
	struct finding *f;

	wait_find(check, &rule);
	for (f = check->findings; f; f = f->next) {
		const struct disk *awaited = awaited_disk(w, f);

		say_file(w, f);
		if (awaited || likely)
			say_disk(f, awaited ?: likely, !awaited);
	}
	if (check->findings)
		return;
	/* Asynchronous I/O and writeback can swamp a disk while no thread waits. */
	list_for_each(disk, w->disks) {
		if (!both(at_least(disk->utilization, DISK_UTILIZATION),
			  at_least(disk->wait_ns, DISK_WAIT_NS))
			     .yes)
			continue;
		f = finding_add(check, &(struct finding){ NOTABLE, disk->utilization,
							  .collector = "use", .table = "disks",
							  .tool = "asp-biolat --by disk,pid" });
		finding_name(f, "%s", disk->disk);
		say_disk(f, disk, false);
	}
}

const struct rule disk_wait_rule = {
	.kind = "disk-wait",
	.problem = "long waits for disks",
	.resource = "disk",
	.run = find_disk_waits,
	.causes = RULES(&lock_contention_rule, &accept_backlog_rule, &syscall_heavy_rule),
	.spike = { .share = BUSY_SPIKE_SHARE, .states = STATE_BIT(ON_DISK) | STATE_BIT(PAGING_IN) },
};
