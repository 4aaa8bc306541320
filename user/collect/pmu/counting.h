/* SPDX-License-Identifier: MIT */
/* The gauges on a session's target. */
#pragma once

#include "collect/pmu/gauge.h"
#include "collect/pmu/threads.h"
#include "collect/session.h"
#include "sys/cgroup.h"

struct counting {
	struct gauge_scope scope;
	struct session *session;
	struct gauge whole; /* CPUs, or a cgroup on them */
	struct gauge uncore;
	struct gauge *threads;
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

/* attach.c */
/* @counting is zeroed but for its scope's plan, CPUs and keys. */
int counting_load(struct counting *counting, struct session *session,
		  const struct target_opts *target);
/* Counts threads that are new to the target, and takes leave of those that have left it. */
int counting_rescan(struct counting *counting, bool late);
void counting_drop_threads(struct counting *counting);

/* counting.c */
int counting_start(struct counting *counting);
int counting_poll(struct counting *counting);
int counting_stop(struct counting *counting);
/* Brings the rows up to date. */
int counting_read(struct counting *counting);
void counting_close(struct counting *counting);
