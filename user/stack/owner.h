/* SPDX-License-Identifier: MIT */
/* Whom a process runs as, and looking for files with no more rights than it has. */
#pragma once

#include "stack/target.h"

#define OWNER_MAX_GROUPS 64

struct owner {
	uid_t uid;
	gid_t gid;
	gid_t groups[OWNER_MAX_GROUPS];
	size_t nr_groups;
	bool reads_all;  /* root, with the capability to override permissions */
	pid_t inner_pid; /* in the process's own PID namespace */
};

int owner_read(struct owner *owner, const struct target_ids *ids);
/* Who answers for the contents of the file @fd. */
struct owner owner_of_file(int fd);
/* As target_find(), but only a regular file that @owner can read, or with O_DIRECTORY reach. */
int owner_find(const struct owner *owner, int root, const char *path, int flags);
