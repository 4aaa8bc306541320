/* SPDX-License-Identifier: MIT */
/*
 * statfs() in a process of its own. A thread would not do: once a FUSE server has read a request,
 * not even SIGKILL ends the wait for its answer, and asp could neither exit nor close its output.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/vfs.h>

/* Zeroed at first; the process starts with the first call. */
struct statfs_helper {
	pid_t pid;
	int socket;
};

/* After -ETIME the helper is stuck, and takes no more calls. */
int statfs_helper_call(struct statfs_helper *helper, const char *path, int timeout_ms,
		       struct statfs *result);
/* After -ETIME: whether that call has still not returned. */
bool statfs_helper_is_stuck(const struct statfs_helper *helper);
/* Ends the process, without waiting long for one that is stuck, and zeroes @helper. */
void statfs_helper_stop(struct statfs_helper *helper);
