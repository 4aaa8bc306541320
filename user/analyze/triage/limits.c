// SPDX-License-Identifier: MIT
/* What has run out, or is about to. */
#include "analyze/triage/rule.h"

#define DESCRIPTOR_SHARE 0.9
#define FULL_SHARE 0.95
#define FULL_AVAILABLE_BYTES (10240 * MIB) /* at most */
#define EXHAUSTED_SHARE 0.99               /* from here, it counts as failing */

static struct finding *add_limit(struct check *check, struct figure used, struct finding model)
{
	model.gravity = at_least(used, EXHAUSTED_SHARE).yes ? FAILING : NOTABLE;
	model.share = used;
	model.collector = "use";
	return finding_add(check, &model);
}

static void find_fd_limits(struct check *check, const struct window *w)
{
	struct figure used = ratio(w->open_files, w->max_open_files);
	struct finding *f;

	if (at_least(used, DESCRIPTOR_SHARE).yes) {
		f = add_limit(check, used,
			      (struct finding){ .table = "limits", .tool = "asp-use --detail" });
		finding_name(f, "the machine");
		finding_say(f, "%s files are open, and fs.file-max is %s.", NUMBER(w->open_files),
			    NUMBER(w->max_open_files));
	}
	detects(check, (struct answer){ .no = list_largest(w->usages, fd_limit) });
	list_for_each(p, w->usages) {
		used = ratio(p->fds, p->fd_limit);
		/* One that ended at once has no limit on record. A sandbox sets 0 on purpose. */
		if (!above(p->fd_limit, 1).yes || !detects(check, at_least(used, DESCRIPTOR_SHARE)))
			continue;
		f = add_limit(check, used,
			      (struct finding){ .who = { p->pid, p->comm },
						.table = "processes",
						.tool = "asp-syscalls" });
		finding_say(f, "It has %s file descriptors open, and its limit is %s.",
			    NUMBER(p->fds), NUMBER(p->fd_limit));
	}
}

const struct rule fd_limit_rule = {
	.kind = "fd-limit",
	.problem = "too many open files",
	.run = find_fd_limits,
	.causes = RULES(&accept_backlog_rule),
};

static void find_full_disks(struct check *check, const struct window *w)
{
	check_for_each(check, fs, w->filesystems) {
		/* Some filesystems have no count of inodes. */
		bool no_inodes = at_least(fs->inodes_used, FULL_SHARE).yes, no_space;
		struct finding *f;

		if (!strcmp(fs->state, "read-only") || at_most(fs->total_bytes, 0).yes)
			continue;
		no_space = detects(check, both(at_least(fs->space_used, FULL_SHARE),
					       at_most(fs->available_bytes, FULL_AVAILABLE_BYTES)));
		if (!no_space && !no_inodes)
			continue;
		f = add_limit(check,
			      no_space ? larger(fs->space_used, fs->inodes_used) : fs->inodes_used,
			      (struct finding){ .table = "filesystems",
						.tool = no_space ? "du -xhd1" : "du -xd1 --inodes",
						.operand = fs->mount });
		finding_name(f, "%s", fs->mount);
		finding_say(f, "It is %s full, with %s of %s available.", PERCENT(fs->space_used),
			    BYTES(fs->available_bytes), BYTES(fs->total_bytes));
		if (no_inodes)
			finding_say(f, "%s of its inodes are in use.", PERCENT(fs->inodes_used));
	}
}

const struct rule disk_full_rule = {
	.kind = "disk-full",
	.problem = "full disks",
	.run = find_full_disks,
};
