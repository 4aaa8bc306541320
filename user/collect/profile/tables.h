/* SPDX-License-Identifier: MIT */
/* What asp-profile reports: stacks, functions, and how they were sampled. */
#pragma once

#include "collect/profile/functions.h"
#include "collect/sched/offcpu_accounts.h"
#include "collect/stack_source.h"

struct profile_tables {
	struct session *session;
	struct tracer *tracer;
	const struct plan *plan;
	struct table *stacks;
	struct table *functions;
	struct table *sampling;
	struct coverage coverage;
	struct named_stack unsampled;
	struct named_stack left_out; /* stands for a stack that -U or -K has emptied */
	uint64_t nr_samples;
	uint64_t estimated_ns; /* in this interval: waiting that other threads' samples stand for */
};

/* For open. */
int profile_tables_open(struct profile_tables *tables, struct session *session,
			const struct plan *plan, bool sort_by_total);

/* For read, with the tables as @ctx: a samples_fn, and an offcpu_output. */
int profile_tables_add_samples(void *ctx, const struct sample_owner *owner,
			       const struct named_stack *stack, struct sample_count count);
int profile_tables_add_wait(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
			    uint64_t time_ns);
/* For read, after those. @nr_taken is how many of the samples had their stack taken. */
int profile_tables_finish(struct profile_tables *tables, uint64_t nr_taken);
