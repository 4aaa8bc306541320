/* SPDX-License-Identifier: MIT */
/* Finds the threads of a target in /proc. */
#pragma once

#include "collect/run_opts.h"

struct thread_search {
	const struct target_opts *target;
	const char *cgroup_dir;   /* NULL for any */
	pid_t child;              /* the command, or 0 */
	struct id_list family;    /* its processes at the last scan, orphans included */
	struct id_list unrelated; /* the rest, which need no second look */
	int (*found)(void *ctx, pid_t pid, pid_t tid, const char *comm);
	void *ctx;
};

/* Stops at the first error from found(). */
int threads_scan(struct thread_search *search);
void threads_release(struct thread_search *search);
