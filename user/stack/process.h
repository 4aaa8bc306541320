/* SPDX-License-Identifier: MIT */
/* What each process had mapped when: /proc gives the beginning, the side band all the rest. */
#pragma once

#include <uthash.h>

#include "stack/hints.h"
#include "stack/mapped_file.h"
#include "stack/pace.h"
#include "stack/sideband.h"
#include "stack/space.h"

/* One per PID. After an exec or the PID's reuse, what went before is its space's past. */
struct process {
	struct target_ids ids;
	struct space space;
	uint64_t born_ns;   /* its last fork or exec, or the end of a gap in the side band */
	uint64_t listed_ns; /* when /proc was last asked */
	unsigned int sweeps_gone;
	bool complete; /* the space lacks nothing, so /proc need not be asked */
	bool wanted;   /* it or an ancestor is traced: hold on to its files */
	struct backoff backoff;
	struct perf_map *perf_map;
	bool map_was_slow; /* to read, the last time */
	UT_hash_handle hh;
};

#define PROCESS_GRACE_SWEEPS 2

struct processes {
	struct process *by_pid;
	bool only_known; /* changes to other processes are of no interest */
	bool all_wanted;
	struct sideband *sideband;
	struct mapped_files files;
	size_t perf_map_bytes;
	size_t space_bytes; /* as of the last sweep, and what has been inherited since */
	struct hints *hints;
	uint64_t drained_ns;
	uint64_t gap_end_ns;
	struct pace pace;                         /* of looks at new files */
	struct pace old_pace;                     /* of slow looks at the others */
	struct pace stalls;                       /* of waits in vain, for any process */
	uint64_t sweeps_ns[PROCESS_GRACE_SWEEPS]; /* newest first */
};

/* Takes in the changes made so far, and forgets what no sample can still need. */
int processes_poll(struct processes *processes);
/* Finds a traced process, with all that can be known of its mappings at @time_ns. */
int processes_get(struct processes *processes, pid_t pid, uint64_t time_ns,
		  struct process **process);
void processes_clear(struct processes *processes);
