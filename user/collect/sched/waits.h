/* SPDX-License-Identifier: MIT */
/* Gathers the stacks of off-CPU waits from the scheduler probe, at a rate within the budget. */
#pragma once

#include "collect/sched/ledger.h"
#include "collect/sched/probe.h"

struct waits {
	struct sched_probe *probe;
	struct stacker *stacker;
	struct ledger *ledger;
	struct spender spender;
	uint64_t largest_quantum_ns; /* in this interval */
};

/* For the steps of the same names. Only @output's callback need be set. */
int waits_open(struct waits *waits, struct session *session, const struct offcpu_config *config,
	       struct ledger_output output);
int waits_load(struct waits *waits);
int waits_poll(struct waits *waits);
int waits_read(struct waits *waits);
void waits_close(struct waits *waits);

/* A wait shorter than this has its stack taken only by chance, in proportion to its length. */
static inline uint64_t waits_quantum_ns(const struct waits *waits)
{
	return waits->probe->skel->bss->quantum_ns;
}
