/* SPDX-License-Identifier: MIT */
/* The executable regions that /proc/PID/maps lists. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "stack/maps/sideband.h"
#include "stack/proc/target.h"

struct listed_region {
	struct region code;
	/* The mapping after it, if that is the rest of another file, whose code may belong here. */
	struct region origin;
};

struct proc_maps {
	pid_t pid;
	pid_t tid; /* the thread that was asked, if the leader has exited */
	char comm[TARGET_COMM_SIZE], program[PATH_MAX]; /* "" if not known */
	struct listed_region *regions;
	size_t count, capacity;
	size_t nr_settled; /* regions that a mapping of a file has followed */
	uint64_t last_ino; /* of that file */
};

/* Returns -ETIME if the process holds its memory map locked, -ESRCH if it has none. */
int proc_maps_read(pid_t pid, struct proc_maps **maps);
void proc_maps_free(struct proc_maps *maps);

/* The region's path points into @line, which is changed. */
bool proc_maps_parse_region(char *line, struct region *region);
/* The same, but false for a region that is not executable. */
bool proc_maps_parse_line(char *line, struct region *region);
