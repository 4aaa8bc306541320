/* SPDX-License-Identifier: MIT */
/* asp-tsa --locks: its tables, the names of futexes, and the graph of who waits for whom. */
#pragma once

#include "collect/sched/probe.h"

/*
 * Names that tell a process's futexes apart without giving away where its memory lies:
 * "libc.so.6+0x1d2c60" for one in a program's or library's data, and "futex#3" for the rest.
 */
struct futex_names {
	const struct run_opts *opts;
	struct named_futex *futexes;
	struct module_list *by_pid; /* read in this interval */
	uint64_t nr_numbered;
	unsigned int nr_hung;
};

struct lock_tables {
	struct table *locks;
	struct table *waits;
	struct table *deadlocks;
	struct futex_names names;
};

/* For open. */
int lock_tables_open(struct lock_tables *tables, struct sched_probe *probe);
int lock_tables_read(struct lock_tables *tables, const struct sched_probe *probe);

/* The futex will need a name, by when its process may be gone. */
void futex_names_expect(struct futex_names *names, pid_t pid, uint64_t address);
/* Valid until the interval ends, and the same in the next. NULL when out of memory. */
const char *futex_name(struct futex_names *names, pid_t pid, uint64_t address);
void futex_names_end_interval(struct futex_names *names);
void futex_names_clear(struct futex_names *names);

/* An interval's threads, and for those that ended it waiting for a lock, who holds that. */
struct lock_node {
	const struct thread_summary *thread;
	struct lock_holder holder; /* of its open lock */
	unsigned int cycle;        /* the number of the deadlock that it is part of, or 0 */

	struct lock_node *owner;    /* the holder, if that is traced and was read just now */
	struct lock_node *stuck_on; /* the holder, if the wait cannot end before that lets go */
	const struct lock_node *reached_from;
	UT_hash_handle by_id;
	UT_hash_handle by_inner;
};

struct lock_graph {
	struct lock_node *nodes;
	size_t nr_nodes;
	struct lock_node *by_id;
	struct lock_node *by_inner;
};

/* For read. The graph points into the probe's summaries. Release it even on failure. */
int lock_graph_build(struct lock_graph *graph, const struct sched_probe *probe);
void lock_graph_release(struct lock_graph *graph);
