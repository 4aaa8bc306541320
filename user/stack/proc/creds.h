/* SPDX-License-Identifier: MIT */
/* A process's credentials, and how to look for files with no more rights than they give. */
#pragma once

#include <linux/capability.h>

#include "stack/proc/target.h"

#define CREDS_MAX_GROUPS 64
#define CREDS_OVERRIDES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

struct creds {
	uid_t uid;
	gid_t gid;
	gid_t groups[CREDS_MAX_GROUPS];
	size_t nr_groups;
	bool reads_all;  /* root, with the capability to override permissions */
	pid_t inner_pid; /* in the process's own PID namespace */
};

/* Stands for everyone: what it may read is no secret. */
extern const struct creds creds_nobody;

/* As the process is now. */
int creds_read(struct creds *creds, const struct target_ids *ids);
/* As it was when its stack was taken. If it has ended or changed since, with no further groups. */
struct creds creds_of_stack(const struct target_ids *ids);

/* As target_find(), but only a regular file that @creds can read, or with O_DIRECTORY reach. */
int creds_find(const struct creds *creds, int root, const char *path, int flags);
/* Whether that leads to the file @fd. */
bool creds_finds_same(const struct creds *creds, int root, const char *path, int fd);
bool creds_may_read(const struct creds *creds, int fd);
