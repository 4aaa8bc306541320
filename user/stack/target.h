/* SPDX-License-Identifier: MIT */
/*
 * Careful access to the files of a traced process. All of it can block, so it runs under
 * deadline_run(). Descriptors are O_PATH, which opens no FIFO or device, until target_reopen().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "util.h"

#define TARGET_PATIENCE_NS NSEC_PER_SEC

struct target_ids {
	/* Any of these may be 0, or gone. */
	pid_t pid;
	pid_t tid; /* a thread seen lately: the leader may have exited before the rest */
	pid_t parent;
	/* Of the stack being named. By now the process may have run a set-user-ID program. */
	uid_t uid;
	gid_t gid;
};

/* Opens /proc/@id/@name, even if /proc numbers processes as another PID namespace does. */
int target_open_proc(pid_t id, const char *name, int flags);
/* An O_PATH descriptor of a link such as "root", by way of any live thread. */
int target_open_link(const struct target_ids *ids, const char *name);
/* When the process was forked, on the wall clock; 0 if it is gone. */
uint64_t target_start_time(pid_t pid);

/* Finds @path as if @root were "/". @flags and @resolve are further ones for openat2(). */
int target_find(int root, const char *path, int flags, uint64_t resolve);
/* The magic number of the file system that holds @fd, or 0 if that will not say. */
uint32_t target_fs_type(int fd);
/* Turns the O_PATH descriptor of a regular file into a second one that can be read. */
int target_reopen(int path_fd);

/* Whether descriptors are plentiful enough to keep @fd open. */
bool target_may_keep(int fd);
/* Accepts the negative errno of a failed open. */
void target_close(int fd);
/* The same from outside a deadline, for a descriptor that was opened under one. */
void target_let_go(int fd);

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}
