/* SPDX-License-Identifier: MIT */
/*
 * Careful access to a traced process's files, and to what /proc has of it. All of it can block, so
 * it runs in the helper. Descriptors are O_PATH, which opens no FIFO or device, until
 * target_reopen().
 */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "util.h"

#define TARGET_PATIENCE_NS NSEC_PER_SEC
#define TARGET_COMM_SIZE 16

struct target_ids {
	/* Any of these may be 0, or gone. */
	pid_t pid;
	pid_t tid; /* a thread seen lately: the leader may have exited before the rest */
	pid_t parent;
	/* Of the stack being named. By now the process may have run a set-user-ID program. */
	uid_t uid;
	gid_t gid;
};

/* As open(), but returns a negative errno. */
int target_open_path(const char *path, int flags);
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
/* The same from asp, for a descriptor of the helper's. */
void target_let_go(int fd);

/* Opens /proc/@id/@name, even if /proc numbers processes as another PID namespace does. */
int target_open_proc(pid_t id, const char *name, int flags);
/* The same for reading lines. NULL sets errno. */
FILE *target_read_proc(pid_t id, const char *name);
/* The start of such a file, as a string. */
int target_read_text(pid_t id, const char *name, char *text, size_t size);
/* Where a link such as "exe" leads. Unlike opening it, this asks nothing of a file system. */
int target_read_link(pid_t id, const char *name, char *path, size_t size);
/* An O_PATH descriptor of a link such as "root", by way of any live thread. */
int target_open_link(const struct target_ids *ids, const char *name);
/* When the process was forked, on the wall clock; 0 if it is gone. */
uint64_t target_start_time(pid_t pid);
