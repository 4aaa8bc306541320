/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The probe can miss a switch, as when the kernel skips it or a record cannot be looked up. The
 * whole wait would then pass for time on the CPU, so the scheduler's own books fill the gap.
 */
#pragma once

#include "sched_times.bpf.h"

/* When something happened @ago_ns before @now_ns, but within the time not yet accounted for. */
static __always_inline __u64 gap_time(const struct thread *thread, const struct window *window,
				      __u32 epoch, __u64 now_ns, __u64 ago_ns)
{
	return clamp(now_ns - min(ago_ns, now_ns),
		     max(thread->since_ns, epoch_start_ns(window, epoch)), now_ns);
}

/* For a thread that leaves the CPU or exits, but was not seen to get it. */
static __noinline void gap_end_wait(struct thread *thread, struct task_struct *task,
				    const struct window *window, __u32 epoch, __u64 now_ns)
{
	__u64 ran_ns = task_rq(task)->clock - task->sched_info.last_arrival;
	struct wait wait = wait_of(thread, task, gap_time(thread, window, epoch, now_ns, ran_ns));
	__u64 offcpu_ns;

	thread->run_delay += wait.runnable_ns;
	thread->moved_ns = thread->moved_throttled_ns = 0;
	offcpu_ns = times_advance(thread, task, &wait, epoch);
	/* The stack that it waited with is gone. */
	thread->open.lost_ns += offcpu_ns;
	if (offcpu_ns)
		count_lost(LOST_UNSEEN);
	if (views.states.locks)
		states_lock_wait_ended(thread);
	thread->out_ns = 0;
}

/* For one that gets the CPU, but was not seen to leave it: it is still in the call it slept in. */
static __noinline void gap_begin_wait(struct thread *thread, struct task_struct *task,
				      const struct window *window, __u32 epoch, __u64 now_ns)
{
	__u64 ran_ns = task->se.sum_exec_runtime - thread->runtime_mark_ns;
	__u64 ago_ns = now_ns - min(thread->since_ns + ran_ns, now_ns);
	struct wait run = { .now_ns = gap_time(thread, window, epoch, now_ns, ago_ns) };

	times_advance(thread, task, &run, epoch);
	thread_begin_wait(thread, task, TASK_INTERRUPTIBLE, run.now_ns);
	if (!views.states.enabled)
		return;
	states_mark(thread, task);
	thread->states.lock = (struct lock_wait){};
	thread->states.reason = reason_of_call(task, TASK_INTERRUPTIBLE, &thread->states.lock);
}
