/* SPDX-License-Identifier: MIT */
/* The one-line files of /sys and /proc. */
#pragma once

#include "util.h"

struct sysfs_line {
	char text[4096];
};

/* Reads the file whose path is formatted, without its last newline. Empty on failure. */
int sysfs_read(struct sysfs_line *line, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Whether /proc is of asp's PID namespace. After unshare --pid, it may be the outer one's. */
bool procfs_is_ours(void);
