/* SPDX-License-Identifier: MIT */
/* The source behind the scheduler's collectors: one probe, however many of them run. */
#pragma once

#include "collect/tracer/task_columns.h"
#include "hash.h"
#include "sched_probe.h"
#include "sched.skel.h"

#define NR_SCHED_RECORDS (RECORD_WAKER + 1)

struct summary_entry {
	UT_hash_handle hh;
	struct thread_summary summary;
};

struct record_reader {
	bpf_record_fn fn;
	void *ctx;
};

struct sched_probe {
	struct session *session;
	struct tracer *tracer;
	struct sched_bpf *skel;
	struct doorbells *doorbells;
	const char *capture_rung;

	/* Collectors fill these in as they open. */
	struct sched_config config;
	struct stack_config stack_config;
	__u32 ring_size; /* 0 leaves it small */
	struct record_reader readers[NR_SCHED_RECORDS];

	/* With config.summaries, for read: every thread that had time in the interval. */
	struct summary_entry *summaries;
	__u32 summaries_epoch;
	size_t nr_live; /* those of them that had not exited */
	/* Threads report as they exit, so the two epochs after it may have some already. */
	struct summary_entry *next_summaries;
	struct summary_entry *early_summaries;
};

/* For open. */
int sched_probe_get(struct session *session, struct sched_probe **probe);

/*
 * For poll: hands over the threads that have exited, which read then no longer has. With the states
 * view there are none, as that compares all of an interval's threads.
 */
int sched_probe_take_exited(struct sched_probe *probe,
			    int (*fn)(void *ctx, const struct thread_summary *summary), void *ctx);

/* With config.states.counters: charges every running thread with what its CPU has counted. */
void sched_probe_settle_counters(const struct sched_probe *probe);

#define sched_for_each_summary(probe, entry) \
	for (const struct summary_entry *entry = (probe)->summaries; entry; entry = entry->hh.next)
