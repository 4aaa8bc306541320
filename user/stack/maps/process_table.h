/* SPDX-License-Identifier: MIT */
/*
 * What each process had mapped when. /proc/PID/maps gives the beginning, and perf's side band every
 * fork, exec and mapping after it. A few seconds of history are kept, for samples still queued.
 */
#pragma once

#include "stack/maps/process.h"
#include "stack/maps/sideband.h"

#define PROCESS_GRACE_SWEEPS 2

struct process_table {
	struct process *by_pid;
	bool only_known; /* changes to other processes are of no interest */
	bool all_wanted;
	struct sideband *sideband;
	struct file_loader loader;
	size_t space_bytes; /* as of the last sweep, and what has been inherited since */
	uint64_t drained_ns;
	uint64_t sweeps_ns[PROCESS_GRACE_SWEEPS]; /* newest first */
};

/* Takes in the changes made so far, and forgets what no sample can still need. */
int process_table_poll(struct process_table *table);
/* Finds a traced process, with all that can be known of its mappings at @time_ns. */
int process_table_get(struct process_table *table, pid_t pid, uint64_t time_ns,
		      struct process **process);
void process_table_clear(struct process_table *table);
