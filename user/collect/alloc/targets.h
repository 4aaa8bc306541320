/* SPDX-License-Identifier: MIT */
/* The processes that asp-alloc is aimed at: finds them and their allocators, and their growth. */
#pragma once

#include "collect/alloc/contention.h"
#include "collect/alloc/heap.h"
#include "collect/alloc/prober.h"
#include "collect/pmu/threads.h"
#include "sys/cgroup.h"

struct target {
	pid_t pid; /* 0 if the slot is unused */
	struct task_label label;
	bool is_newcomer; /* it was not there at the start */
	bool has_ended;
	const char *allocator; /* NULL if it has none that is probed */
	const char *runtime;   /* NULL if it has no garbage-collected heap */

	uint64_t origin_ns; /* when it was found, by asp's clock */
	uint64_t born_ns;   /* its last exec */
	struct process_growth growth;
	/* As last seen. */
	int64_t resident, reserved, blocks;
	uint64_t cpu_ns;
	int64_t resident_before; /* at the start of the interval */

	struct target_file {
		struct file_id id;
		const struct allocator *allocator; /* may be NULL */
	} * files;
	size_t nr_files, files_capacity;
};

struct targets {
	/* For the caller to set. Without a prober, only their growth is followed. */
	struct session *session;
	struct tracer *tracer;
	struct stack_source *stack_source;
	struct heap *heap;
	struct prober *prober;
	const volatile struct call_counts *counts;

	struct target all[ALLOC_MAX_PROCESSES];
	bool has_found_any;
	struct allocators allocators;
	struct cgroup_place cgroup;
	struct thread_search search;
	uint64_t next_search_ns, measured_ns, clocks_cost_ns;
	double cpus;
	struct contention contention;
};

int targets_open(struct targets *targets);
/* Takes in new processes and libraries, and measures their memory. */
int targets_poll(struct targets *targets);
/* A breakpoint gives the process its own copy of that page of code, which is no growth. */
void targets_discount_probes(struct targets *targets);
/* NULL if it is none of them. */
struct target *targets_find(struct targets *targets, pid_t pid);
/* After prober_free(). */
void targets_close(struct targets *targets);
