/* SPDX-License-Identifier: MIT */
/*
 * The source behind the scheduler's collectors: one probe, however many of them run. As it opens,
 * a collector turns on its view in `config` and subscribes to the kinds of record that it wants.
 */
#pragma once

#include "collect/tracer/task_columns.h"
#include "hash.h"
#include "sys/file_use.h"

#include "sched_probe.h"
#include "sched.skel.h"

/* In place of a name, in the row for all the tasks that a full table could not keep apart. */
#define OTHER_TASKS "[others]"

struct summary_entry {
	UT_hash_handle hh;
	bool live; /* the thread had not exited by the end of the interval */
	struct thread_summary summary;
};

struct sched_probe {
	struct session *session;
	struct tracer *tracer;
	struct sched_bpf *skel;
	struct self_ipi *self_ipi;
	const char *capture_method;

	/* Collectors fill these in as they open. */
	struct sched_config config;
	struct stack_config stack_config;
	__u32 ring_size; /* 0 leaves it small */
	struct subscriber *subscribers[NR_SCHED_RECORDS];

	/* With config.summaries, for read: the other threads that had time in the interval. */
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
 * For open: @fn gets every record of @kind, after those that subscribed earlier. An interval can
 * last for days, so RECORD_EXITED hands over the threads that exit ten times a second.
 */
int sched_probe_subscribe(struct sched_probe *probe, enum sched_record kind, bpf_record_fn fn,
			  void *ctx);

#define WAIT_PATH_SIZE (sizeof(wait_file) + FILE_PATH_EXTRA)

/* A file that was waited for, by its key in wait_files. False if it is unknown. */
bool sched_probe_file(const struct sched_probe *probe, __u64 key, wait_file *file);
/* Its path alone, or else "[file]". */
void sched_probe_path(const struct sched_probe *probe, __u64 key, char *text, size_t size);

/* In reasons.c. */
void reason_rules_fill(struct reason_rules *rules);

/* With config.states.counters: charges every running thread with what its CPU has counted. */
void sched_probe_settle_counters(const struct sched_probe *probe);

#define sched_for_each_summary(probe, entry) \
	for (const struct summary_entry *entry = (probe)->summaries; entry; entry = entry->hh.next)
