/* SPDX-License-Identifier: MIT */
/*
 * Shares each thread's exact off-CPU time among its stacks. A wait that was certain to be sampled
 * keeps its true length; the others are scaled to make up the rest of the thread's total.
 */
#pragma once

#include "collect/stacker.h"
#include "sched_probe.h"

/* What tells one of a thread's rows from another. */
struct ledger_site {
	struct task_key task;
	const struct stack *stack;
	const struct stack *waker_stack; /* NULL if the waker is not known */
	char waker_comm[COMM_SIZE];
};

struct ledger_output {
	/* Stand-ins for time that has no stack. */
	const struct stack *unsampled;
	const struct stack *lost;
	int (*add)(void *ctx, const struct ledger_site *site, enum coverage_kind coverage,
		   uint64_t time_ns);
	void *ctx;
};

struct ledger;

struct ledger *ledger_new(const struct ledger_output *output);
void ledger_free(struct ledger *ledger);

/* A wait's stack, which will be weighed when the wait ends or an epoch ends in it. */
int ledger_note_stack(struct ledger *ledger, const struct wait_sample *wait,
		      const struct named_stack *stack);
/* The same, read from a thread asleep. It is used only if ledger_confirm_sleeper() follows. */
int ledger_note_sleeper(struct ledger *ledger, const struct wait_sample *wait,
			const struct named_stack *stack);
void ledger_confirm_sleeper(struct ledger *ledger, __u64 thread);
int ledger_note_waker(struct ledger *ledger, const struct wait_sample *wait,
		      const struct stack *stack, const char *comm);
int ledger_wait_ended(struct ledger *ledger, const struct wait_sample *wait);

/* Outputs one thread's epoch. Waits shorter than @quantum_ns were sampled by chance. */
int ledger_settle(struct ledger *ledger, const struct thread_summary *summary, uint64_t quantum_ns);
/* For one that has exited, once it is settled. */
void ledger_forget(struct ledger *ledger, __u64 thread);
/* Outputs what is left of @epoch, and forgets the threads that had no part in it. */
int ledger_close_epoch(struct ledger *ledger, __u32 epoch);
