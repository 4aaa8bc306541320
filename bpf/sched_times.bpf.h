/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Adds up each thread's time, cut exactly at the edges between epochs. */
#pragma once

#include "sched_offcpu.bpf.h"
#include "sched_states.bpf.h"

static __always_inline __u32 epoch_before(__u32 epoch)
{
	return (epoch & ~WINDOW_CLOSED) - 1;
}

static __always_inline __u64 epoch_start_ns(const struct window *window, __u32 epoch)
{
	return window->edge_ns[epoch % WINDOW_EDGES];
}

/*
 * Adds the span from @from_ns to @to_ns, all of it within the thread's present run or @wait.
 * Returns how much of it counts as off-CPU time.
 */
static __always_inline __u64 times_add(struct thread_times *times, const struct thread *thread,
				       struct task_struct *task, const struct window *window,
				       const struct wait *wait, __u64 from_ns, __u64 to_ns)
{
	if (views.states.enabled && to_ns > from_ns)
		states_add(&times->states, thread, task, wait, from_ns, to_ns);
	if (to_ns <= from_ns ||
	    !offcpu_wants(thread, task, wait_length(thread, window, wait->now_ns)))
		return 0;
	times->offcpu_ns += to_ns - from_ns;
	return to_ns - from_ns;
}

/* The times of the epoch before @epoch, for a thread that has not switched since that ended. */
static __noinline void times_close(struct thread_times *times, const struct thread *thread,
				   struct task_struct *task, const struct wait *wait, __u32 epoch)
{
	const struct window *window = window_get();
	__u32 before = epoch_before(epoch);

	if (thread->epoch == before)
		*times = thread->open;
	else
		*times = (struct thread_times){};
	if (!window || !target_matches(task))
		return;
	times->open_ns = times_add(times, thread, task, window, wait,
				   max(thread->since_ns, epoch_start_ns(window, before)),
				   epoch_start_ns(window, epoch));
	times->open_wait = times->open_ns ? thread->out_ns : 0;
}

/* Brings a thread's times up to now, as it switches in or out. Returns as times_add() does. */
static __always_inline __u64 times_advance(struct thread *thread, struct task_struct *task,
					   const struct window *window, const struct wait *wait,
					   __u32 epoch, bool matches)
{
	__u64 from_ns = thread->since_ns;

	if (thread->epoch != epoch) {
		/* In this order: an iterator that sees the new epoch takes closed as it stands. */
		times_close(&thread->closed, thread, task, wait, epoch);
		WRITE_ONCE(thread->epoch, epoch);
		barrier();
		thread->open = (struct thread_times){};
		from_ns = max(from_ns, epoch_start_ns(window, epoch));
	}
	thread->since_ns = wait->now_ns;
	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	if (!matches || !epoch_is_open(epoch))
		return 0;
	return times_add(&thread->open, thread, task, window, wait, from_ns, wait->now_ns);
}

static __always_inline bool times_are_empty(const struct thread_times *times)
{
	__u64 any_ns = times->offcpu_ns;

	for (int kind = 0; views.states.enabled && kind < NR_TIME_KINDS; kind++)
		any_ns |= times->states.time_ns[kind];
	return !any_ns;
}

static __always_inline void summary_describe(struct thread_summary *summary,
					     const struct thread *thread, struct task_struct *task,
					     __u32 epoch)
{
	summary->kind = RECORD_SUMMARY;
	summary->epoch = epoch;
	summary->thread = thread->id;
	task_key_fill(&summary->task, task, target.by | BY_TID | BY_COMM);
	/* It keeps its IDs, which tell whose its locks are. */
	summary->task.in_crowd = task_is_in_crowd(task);
	if (views.states.enabled)
		states_describe(&summary->facts, task);
}

static __noinline void summary_send(const struct thread *thread, struct task_struct *task,
				    const struct thread_times *times, __u32 epoch)
{
	struct thread_summary *summary;

	if (!epoch_is_open(epoch) || times_are_empty(times))
		return;
	summary = ring_reserve(&sched_ring, sizeof(*summary));
	if (!summary)
		return;
	summary_describe(summary, thread, task, epoch);
	summary->times = *times;
	ring_submit(&sched_ring, summary);
}
