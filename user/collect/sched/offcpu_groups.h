/* SPDX-License-Identifier: MIT */
/*
 * With many threads, most have no sample in an interval. Those that the output does not tell apart
 * are a group, and the samples of some stand for the rest: each stack claims the time that it can
 * be expected to have in threads without a sample, and their true time is shared out by the claims.
 */
#pragma once

#include "collect/sched/offcpu_site.h"

/* Start with a zeroed one. */
struct offcpu_groups {
	__u32 by; /* of enum task_field: what tells rows apart, besides the name */
	struct group *groups;
	struct claim *claims;
};

/* Both are about the thread and the epoch of @summary. */
int groups_claim(struct offcpu_groups *groups, const struct thread_summary *summary,
		 const struct offcpu_site *site, enum coverage_kind coverage, double time_ns);
int groups_add_unsampled(struct offcpu_groups *groups, const struct thread_summary *summary,
			 uint64_t time_ns);

/* Outputs and removes the groups of @epoch. Adds what it gave to stacks to *@estimated_ns. */
int groups_close_epoch(struct offcpu_groups *groups, __u32 epoch,
		       const struct offcpu_output *output, uint64_t *estimated_ns);
void groups_clear(struct offcpu_groups *groups);
