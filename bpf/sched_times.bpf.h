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
 * All that the sums need to know of a task. Unlike the task, it can go to a global function, but
 * only if it has no padding: older verifiers want every byte written.
 */
struct sighting {
	struct wait wait;
	struct cpu_time used;
	__u32 matches;
	__u32 offcpu_wanted;
};

static __always_inline struct sighting sighting_of(struct task_struct *task,
						   const struct wait *wait)
{
	return (struct sighting){ *wait, task_cpu_time(task), target_matches(task),
				  offcpu_wants_thread(task) };
}

/* Adds the span from @from_ns to @to_ns of @wait. Returns how much counts as off-CPU time. */
static __always_inline __u64 times_add_wait(struct thread_times *times, const struct thread *thread,
					    const struct window *window, const struct wait *wait,
					    bool offcpu_wanted, __u64 from_ns, __u64 to_ns)
{
	if (views.states.enabled)
		states_add_wait(&times->states, thread, wait, from_ns, to_ns);
	if (!offcpu_wanted || !offcpu_wants_wait(thread, wait_length(thread, window, wait->now_ns)))
		return 0;
	times->offcpu_ns += to_ns - from_ns;
	return to_ns - from_ns;
}

/*
 * The same for a span of the thread's present run or wait, whichever it is in. Not static, so that
 * it is verified once and not for each caller.
 */
__noinline __u64 times_add(struct thread_times *times, const struct thread *thread,
			   const struct sighting *seen, __u64 from_ns, __u64 to_ns)
{
	const struct window *window = window_get();

	if (!views.summaries || !times || !thread || !seen || !window)
		return 0;
	if (!seen->matches || to_ns <= from_ns)
		return 0;
	if (thread->out_ns)
		return times_add_wait(times, thread, window, &seen->wait, seen->offcpu_wanted,
				      from_ns, to_ns);
	if (views.states.enabled)
		states_add_run(&times->states, thread, seen->used, to_ns - from_ns,
			       seen->wait.now_ns - thread->since_ns);
	return 0;
}

/* The times of the epoch before @epoch, for a thread that has not switched since that ended. */
static __always_inline void times_close(struct thread_times *times, const struct thread *thread,
					const struct window *window, const struct sighting *seen,
					__u32 epoch)
{
	__u32 before = epoch_before(epoch);

	if (thread->epoch == before)
		*times = thread->open;
	else
		*times = (struct thread_times){};
	times->open_ns = times_add(times, thread, seen,
				   max(thread->since_ns, epoch_start_ns(window, before)),
				   epoch_start_ns(window, epoch));
	times->open_wait = times->open_ns ? thread->out_ns : 0;
}

/* The part of times_advance() that needs no task, and so can be verified once. */
__noinline __u64 times_advance_to(struct thread *thread, const struct sighting *seen, __u32 epoch)
{
	const struct window *window = window_get();
	__u64 from_ns;

	if (!views.summaries || !thread || !seen || !window)
		return 0;
	from_ns = thread->since_ns;
	if (thread->epoch != epoch) {
		/* In this order: an iterator that sees the new epoch takes closed as it stands. */
		times_close(&thread->closed, thread, window, seen, epoch);
		WRITE_ONCE(thread->epoch, epoch);
		barrier();
		thread->open = (struct thread_times){};
		from_ns = max(from_ns, epoch_start_ns(window, epoch));
	}
	thread->since_ns = seen->wait.now_ns;
	if (!epoch_is_open(epoch))
		return 0;
	return times_add(&thread->open, thread, seen, from_ns, seen->wait.now_ns);
}

/* Brings a thread's times up to the end of @wait. Returns as times_add_wait() does. */
static __noinline __u64 times_advance(struct thread *thread, struct task_struct *task,
				      const struct wait *wait, __u32 epoch)
{
	struct sighting seen = sighting_of(task, wait);

	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	return times_advance_to(thread, &seen, epoch);
}

/* Moves a thread on to @now_ns within its epoch. Returns whether the span passed over counts. */
static __always_inline bool times_step(struct thread *thread, struct task_struct *task,
				       __u64 now_ns, __u32 epoch, bool matches)
{
	__u64 from_ns = thread->since_ns;

	thread->since_ns = now_ns;
	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	return matches && epoch_is_open(epoch) && now_ns > from_ns;
}

/* times_advance() for a thread that leaves the CPU, with no call unless the epoch has changed. */
static __always_inline void times_end_run(struct thread *thread, struct task_struct *task,
					  __u64 now_ns, __u32 epoch, bool matches)
{
	__u64 run_ns = now_ns - thread->since_ns;

	if (thread->epoch != epoch)
		times_advance(thread, task, &(struct wait){ .now_ns = now_ns }, epoch);
	else if (times_step(thread, task, now_ns, epoch, matches) && views.states.enabled)
		states_add_run(&thread->open.states, thread, task_cpu_time(task), run_ns, run_ns);
}

/* The same for one that gets the CPU. */
static __always_inline __u64 times_end_wait(struct thread *thread, struct task_struct *task,
					    const struct window *window, const struct wait *wait,
					    __u32 epoch, bool matches)
{
	__u64 from_ns = thread->since_ns;

	if (thread->epoch != epoch)
		return times_advance(thread, task, wait, epoch);
	if (!times_step(thread, task, wait->now_ns, epoch, matches))
		return 0;
	return times_add_wait(&thread->open, thread, window, wait, offcpu_wants_thread(task),
			      from_ns, wait->now_ns);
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
