/* SPDX-License-Identifier: MIT */
/* Resolves a path for root to write to, without letting another user choose where it leads. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "sys/problem.h"

/* Who ran sudo. Both are -1, which chown() takes for "no change", if nobody did. */
struct invoker {
	uid_t uid;
	gid_t gid;
};

struct invoker invoker_get(void);
/* Whether asp runs as root, and @uid is neither root nor the invoker. */
bool invoker_distrusts(uid_t uid);

/*
 * Returns an O_PATH descriptor of the directory that holds, or would hold, the file at @path, and
 * gives its @name there. That is no symbolic link, unless it is one of /proc. Each link on the way
 * has passed safe_path_check(), which alone sets @problem.
 */
int safe_path_resolve(const char *path, char name[NAME_MAX + 1], struct problem *problem);
/* Refuses @entry, called @name in @dir, if it is a link or FIFO another user may have planted. */
int safe_path_check(int dir, const char *name, const struct stat *entry, struct problem *problem);
/* Links in /proc are the kernel's, and only it can follow them. */
bool safe_path_is_procfs(int dir);
