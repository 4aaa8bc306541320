/* SPDX-License-Identifier: MIT */
/* A plan's groups, opened on one thread, one cgroup or the machine. */
#pragma once

#include "collect/pmu/row.h"

/* What all the counter sets of a run have in common. */
struct counter_set_scope {
	struct plan *plan;
	struct cpu_mask cpus;
	bool per_cpu; /* a thread's counters are opened on each CPU, not on any */
	bool by_pid, by_tid, by_socket, by_cpu;
	struct row *rows;
	uint64_t idle_ns[CPU_MASK_BITS];
	uint64_t failed_reads;
};

enum counter_set_kind {
	COUNT_THREAD,
	COUNT_CGROUP,
	COUNT_CPUS,
	COUNT_UNCORE,
};

struct counter_set {
	enum counter_set_kind kind;
	struct group_site site; /* its pid is a thread's ID, a cgroup's descriptor or -1 */
	pid_t process;
	char comm[TASK_NAME_SIZE];
	bool seen; /* by the latest scan for threads */
	struct slot *slots;
	size_t nr_slots;
	UT_hash_handle hh;
};

/* The counters start out disabled. -ESRCH if the thread has exited. */
int counter_set_open(struct counter_set *set, const struct counter_set_scope *scope,
		     struct problem *problem);
void counter_set_close(struct counter_set *set);
void counter_set_enable(struct counter_set *set, const struct counter_set_scope *scope);
void counter_set_disable(const struct counter_set *set);
/* Adds what was counted since the last reading to the rows. */
int counter_set_read(struct counter_set *set, struct counter_set_scope *scope);
/*
 * If a group of a COUNT_CPUS has stopped running for want of counters, packs the plan anew and
 * returns true. Every counter set must then be opened again.
 */
bool counter_set_regroup(const struct counter_set *set, const struct counter_set_scope *scope);

/* Refreshes idle_ns[], which enabling or reading a COUNT_CPUS needs. */
int counter_set_read_idle(struct counter_set_scope *scope);
