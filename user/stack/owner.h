/* SPDX-License-Identifier: MIT */
/* Whom a process runs as. */
#pragma once

#include <linux/capability.h>

#include "stack/target.h"

#define OWNER_MAX_GROUPS 64
#define OWNER_OVERRIDES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

struct owner {
	uid_t uid;
	gid_t gid;
	gid_t groups[OWNER_MAX_GROUPS];
	size_t nr_groups;
	bool reads_all;  /* root, with the capability to override permissions */
	pid_t inner_pid; /* in the process's own PID namespace */
};

/* Stands for everyone: what it may read is no secret. */
extern const struct owner owner_nobody;

/* As the process is now. */
int owner_read(struct owner *owner, const struct target_ids *ids);
/* As it was when its stack was taken. If it has ended or changed since, with no further groups. */
struct owner owner_of_stack(const struct target_ids *ids);
