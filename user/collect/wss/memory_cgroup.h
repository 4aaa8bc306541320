/* SPDX-License-Identifier: MIT */
/* The memory cgroup of a target, on v1 and v2. Figures are NaN where it has none. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "collect/run_opts.h"

struct memory_cgroup {
	int version; /* negative if the controller is not mounted */
	size_t mount_length;
	char dir[PATH_MAX];
};

/* The one at @path in the controller's hierarchy. False if there is none. */
bool memory_cgroup_at(struct memory_cgroup *cgroup, const char *path);
/* The innermost that holds all of @tasks. */
void memory_cgroup_of(struct memory_cgroup *cgroup, const struct id_list *tasks);

/* The tightest of its own and its ancestors'. */
double memory_cgroup_limit(const struct memory_cgroup *cgroup);
/* A count that rises whenever its memory is reclaimed; on v1, only for a limit's sake. */
double memory_cgroup_reclaims(const struct memory_cgroup *cgroup);
/* Its part of the page cache that no process maps. */
double memory_cgroup_unmapped_cache(const struct memory_cgroup *cgroup);
