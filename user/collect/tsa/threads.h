/* SPDX-License-Identifier: MIT */
/*
 * The times of an interval's threads, in bounded memory however many come and go. A thread is a
 * group of its own, until so many have exited that the brief ones are summed: by process, then by
 * name, and at last all together.
 */
#pragma once

#include "collect/sched/probe.h"

struct thread_group {
	struct thread_group *next;
	UT_hash_handle hh;    /* of a sum, by its task */
	struct task_key task; /* without the fields that its threads need not share */
	struct task_label process;
	uint32_t nr_threads;
	bool is_rest; /* nothing is known of whose it is */
	uint64_t time_ns[NR_TSA_STATES];
	uint64_t meters[NR_METERS]; /* user and system time add up to the time executing */
};

struct thread_groups {
	__u32 by; /* the task fields that rows are grouped by */
	/* Those that exited come first, so a row ends with its latest name. */
	struct thread_group *list, *last;
	struct thread_group *sums;
	size_t nr_brief;
	uint64_t since_ns;
};

int thread_groups_add_exited(struct thread_groups *groups, const struct thread_summary *summary);
/* For read: adds the threads that the probe still has. */
int thread_groups_complete(struct thread_groups *groups, struct sched_probe *probe);
/* Begins an interval. */
void thread_groups_clear(struct thread_groups *groups);

#define for_each_thread_group(group, groups) \
	for (const struct thread_group *group = (groups)->list; group; group = group->next)

/* For open. @by is of enum task_field. NULL when out of memory. */
struct table *thread_table_open(struct session *session, __u32 by);
int thread_table_read(struct table *table, const struct sched_probe *probe,
		      const struct thread_groups *groups);

/* The command that investigates the largest state other than idle. */
extern const struct table_def next_step_table;
int next_step_read(struct table *table, const struct sched_probe *probe,
		   const struct thread_groups *groups);
