/* SPDX-License-Identifier: MIT */
/* Gathers the stacks of off-CPU waits from the scheduler probe, at a rate within the budget. */
#pragma once

#include "collect/sched/offcpu_accounts.h"
#include "collect/sched/probe.h"

struct waits {
	struct sched_probe *probe;
	struct stack_source *stack_source;
	struct offcpu_accounts *accounts;
	struct budget_user budget_user;
	uint64_t largest_period_ns; /* in this interval */
};

/* For the steps of the same names. Only @output's callback need be set. */
int waits_open(struct waits *waits, struct session *session, const struct offcpu_config *config,
	       struct offcpu_output output);
int waits_load(struct waits *waits);
int waits_poll(struct waits *waits);
/* Adds the time for which other threads' samples stand to *@estimated_ns. */
int waits_read(struct waits *waits, uint64_t *estimated_ns);
void waits_close(struct waits *waits);

/* A wait shorter than this has its stack taken only by chance, in proportion to its length. */
static inline uint64_t waits_period_ns(const struct waits *waits)
{
	return waits->probe->skel->bss->period_ns;
}
