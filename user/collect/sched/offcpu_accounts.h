/* SPDX-License-Identifier: MIT */
/*
 * Shares each thread's exact off-CPU time among its stacks. A wait that was certain to be sampled
 * keeps its true length; the others are scaled to make up the rest of the thread's total. The
 * time of a thread with no sample goes to offcpu_groups.h.
 */
#pragma once

#include "collect/sched/offcpu_site.h"

struct offcpu_accounts;

/* @by is of enum task_field: what tells the rows of @output apart, besides the name. */
struct offcpu_accounts *accounts_new(const struct offcpu_output *output, __u32 by);
void accounts_free(struct offcpu_accounts *accounts);

/* A wait's stack, which will be weighed when the wait ends or an epoch ends in it. */
int accounts_note_stack(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			const struct named_stack *stack);
/* The same, read from a thread asleep. It is used only if accounts_confirm_sleeper() follows. */
int accounts_note_sleeper(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			  const struct named_stack *stack);
void accounts_confirm_sleeper(struct offcpu_accounts *accounts, __u64 thread);
/* At an epoch's end: waits in progress are being sampled with this period, or with 0, all taken. */
void accounts_set_sleeper_period(struct offcpu_accounts *accounts, uint64_t period_ns);
int accounts_note_waker(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			const struct stack *stack, const char *comm);
int accounts_wait_ended(struct offcpu_accounts *accounts, const struct wait_sample *sample);

/* Outputs one thread's epoch. Waits shorter than @period_ns were sampled by chance. */
int accounts_output_thread(struct offcpu_accounts *accounts, const struct thread_summary *summary,
			   uint64_t period_ns);
/* For one that has exited, once it has been output. */
void accounts_forget(struct offcpu_accounts *accounts, __u64 thread);
/*
 * Outputs what is left of @epoch, and forgets the threads that had no part in it. Adds the time for
 * which other threads' samples stand to *@estimated_ns.
 */
int accounts_close_epoch(struct offcpu_accounts *accounts, __u32 epoch, uint64_t *estimated_ns);
