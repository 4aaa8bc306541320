/* SPDX-License-Identifier: MIT */
/* A traced process, and what /proc has of it. As with its files, that runs under a deadline. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "stack/target_file.h"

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
/* The same for reading lines. NULL sets errno. */
FILE *target_read_proc(pid_t id, const char *name);
/* An O_PATH descriptor of a link such as "root", by way of any live thread. */
int target_open_link(const struct target_ids *ids, const char *name);
/* When the process was forked, on the wall clock; 0 if it is gone. */
uint64_t target_start_time(pid_t pid);
