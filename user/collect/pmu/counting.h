/* SPDX-License-Identifier: MIT */
/* The counter sets on a session's target. */
#pragma once

#include "collect/pmu/counter_set.h"
#include "collect/pmu/threads.h"
#include "collect/session.h"
#include "sys/cgroup.h"

struct counting {
	struct counter_set_scope scope;
	struct session *session;
	struct counter_set whole; /* CPUs, or a cgroup on them */
	struct counter_set uncore;
	struct counter_set *threads;
	struct cgroup_place cgroup;
	struct thread_search search;
	bool searching; /* for threads, all through the run */
	bool started;
	size_t nr_new; /* threads, in the last scan */
	bool found_any;
	int timer_fd;
	uint64_t next_scan_ns;
	uint64_t next_read_ns;
	int command_clock_fd; /* all of the command's CPU time, to see what searching misses */
	double counted_ns;
};

/* @counting is zeroed but for its scope's plan, CPUs and keys. */
int counting_load(struct counting *counting, struct session *session,
		  const struct target_opts *target);
/* Between intervals: makes smaller groups if another program has since taken counters. */
int counting_regroup(struct counting *counting);

int counting_start(struct counting *counting);
int counting_poll(struct counting *counting);
int counting_stop(struct counting *counting);
/* Brings the rows up to date. */
int counting_read(struct counting *counting);
void counting_close(struct counting *counting);
