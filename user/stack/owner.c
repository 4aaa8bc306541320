// SPDX-License-Identifier: MIT
#include "stack/owner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NOBODY 65534

const struct owner owner_nobody = { .uid = NOBODY, .gid = NOBODY };

/* The last number on a line of /proc/PID/status: the file-system ID, or the innermost PID. */
static unsigned long last_number(const char *line, int base)
{
	return strtoul(strrchr(line, '\t') ?: "", NULL, base);
}

static void read_groups(struct owner *owner, const char *list)
{
	for (char *end; owner->nr_groups < OWNER_MAX_GROUPS; list = end) {
		gid_t group = strtoul(list, &end, 10);

		if (end == list)
			break;
		owner->groups[owner->nr_groups++] = group;
	}
}

int owner_read(struct owner *owner, const struct target_ids *ids)
{
	FILE *file = target_read_proc(ids->pid, "status");
	int err = -ESRCH;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return err;
	*owner = (struct owner){ .inner_pid = ids->pid };
	while (getline(&line, &size, file) > 0) {
		if (!strncmp(line, "Uid:", 4)) {
			owner->uid = last_number(line, 10);
		} else if (!strncmp(line, "Gid:", 4)) {
			owner->gid = last_number(line, 10);
			err = 0;
		} else if (!strncmp(line, "Groups:", 7)) {
			read_groups(owner, line + 7);
		} else if (!strncmp(line, "NStgid:", 7)) {
			owner->inner_pid = (pid_t)last_number(line, 10);
		} else if (!strncmp(line, "CapEff:", 7)) {
			/* Any user has them all in a user namespace of their own. */
			owner->reads_all = !owner->uid && last_number(line, 16) & OWNER_OVERRIDES;
		}
	}
	free(line);
	fclose(file);
	return err;
}

struct owner owner_of_stack(const struct target_ids *ids)
{
	struct owner owner;

	if (!owner_read(&owner, ids) && owner.uid == ids->uid && owner.gid == ids->gid)
		return owner;
	return (struct owner){ .uid = ids->uid, .gid = ids->gid, .reads_all = !ids->uid };
}
