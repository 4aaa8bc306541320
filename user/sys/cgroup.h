/* SPDX-License-Identifier: MIT */
/* Cgroups by path and by ID, on v1, v2 and hybrid hosts. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

struct cgroup_place {
	char dir[PATH_MAX];
	size_t mount_length; /* what follows in dir is the path within the hierarchy */
	uint64_t id;
	int hierarchy; /* 0 is the unified one */
};

/*
 * @path is a directory in a cgroup file system, or a path as /proc/PID/cgroup shows it, which is
 * looked for in the unified hierarchy, then the cpu controller's, then the rest.
 */
int cgroup_find(const char *path, struct cgroup_place *place);

/* Where the hierarchy that would hold @controller is mounted. Returns its version, 1 or 2. */
int cgroup_mount_of(const char *controller, char *dir, size_t size);

typedef int (*cgroup_fn)(void *ctx, uint64_t id, const char *path);

/* Calls @fn for each cgroup of a hierarchy that is mounted, with its path from the root. */
int cgroup_walk(int hierarchy, cgroup_fn fn, void *ctx);
/* Calls @fn for the cgroup at @dir and each below it, with its directory. */
int cgroup_walk_subtree(const char *dir, cgroup_fn fn, void *ctx);

struct cgroup_owner {
	char container[65];      /* the runtime's ID; empty if the path holds none */
	char unit[NAME_MAX + 1]; /* the innermost systemd service or scope; likewise */
};

void cgroup_owner_of(const char *path, struct cgroup_owner *owner);
