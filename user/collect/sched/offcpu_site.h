/* SPDX-License-Identifier: MIT */
/* Where off-CPU time was spent, and who is told of it. */
#pragma once

#include "collect/stack_source.h"
#include "sched_probe.h"

/* What tells one of a thread's rows from another. */
struct offcpu_site {
	struct task_key task;
	const struct stack *stack;
	__u64 reason; /* of enum wait_reason; a whole word, since this is a hash key */
	__u64 file;   /* as in struct wait_sample */
	const struct stack *waker_stack; /* NULL if the waker is not known */
	char waker_comm[COMM_SIZE];
};

struct offcpu_output {
	/* Stand-ins for time that has no stack. */
	const struct stack *unsampled;
	const struct stack *lost;
	int (*add)(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
		   uint64_t time_ns);
	void *ctx;
};

static inline void offcpu_site_keep(const struct offcpu_site *site)
{
	stack_keep(site->stack);
	stack_keep(site->waker_stack);
}

static inline int offcpu_output_stackless(const struct offcpu_output *output,
					  const struct task_key *task, const struct stack *stand_in,
					  uint64_t time_ns)
{
	struct offcpu_site site = { .task = *task, .stack = stand_in };

	return time_ns ? output->add(output->ctx, &site, COVERAGE_UNSAMPLED, time_ns) : 0;
}
