/* SPDX-License-Identifier: MIT */
/* One process. Its CPU clock takes one cheap system call; all else takes files in /proc. */
#pragma once

#include <sys/types.h>

#include "sys/pseudofs.h"

enum process_counter {
	PROCESS_USER_TICKS,
	PROCESS_SYSTEM_TICKS,
	PROCESS_MAJOR_FAULTS,
	PROCESS_RSS_BYTES,
	PROCESS_ANON_BYTES, /* resident, and neither a file's nor shared */
	PROCESS_DATA_BYTES, /* mapped private and writable, whether resident or not */
	PROCESS_READ_BYTES,
	PROCESS_WRITE_BYTES,
	NR_PROCESS_COUNTERS,
};

struct process {
	pid_t pid;
	clockid_t clock;
	uint64_t cpu_ns;
	uint64_t looked_ns, ran_ns; /* when the clock was last read, and last found to have moved */
	uint64_t cpu_ns_when_read;  /* while equal, it has not run, and its files say the same */
	bool gone;
	bool is_named;  /* by --pid or --tid, or descended from the command */
	bool is_target; /* and it matches the rest */

	char comm[64];
	pid_t parent;
	double start_ticks, threads;
	double counters[NR_PROCESS_COUNTERS];
	uint64_t read_ns;
	double fds, fd_limit;
	bool fds_stale;
	uint64_t fds_counted_ns;

	/* Over the interval. */
	double base[NR_PROCESS_COUNTERS];
	uint64_t base_cpu_ns;
	double peak_cpus;
	bool listed;
};

/* Fails if @pid is not a process. Its counters start at zero, as at its birth. */
int process_init(struct process *process, pid_t pid);
/* Each sets process->gone if it has exited, or its PID is now another's. */
void process_read_clock(struct process *process);
void process_read(struct process *process, struct pseudofs *fs);
void process_count_fds(struct process *process, struct pseudofs *fs);
void process_begin_interval(struct process *process);
/* In seconds. */
double process_age(const struct process *process);

bool process_has_comm(const struct process *process, struct pseudofs *fs, const char *comm);
/* @path is empty for the root. */
bool process_is_in_cgroup(const struct process *process, struct pseudofs *fs, int hierarchy,
			  const char *path);
