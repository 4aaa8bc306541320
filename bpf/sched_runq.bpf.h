/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The run-queue view: a histogram of waits for a CPU, and the slow ones singly. */
#pragma once

#include "hist.bpf.h"
#include "sched_blame.bpf.h"

PERCPU_TALLY(struct raw_hist) runq_overall SEC(".maps");
PERCPU_TALLY(runq_rows) runq_local SEC(".maps");
TALLY(struct runq_key, struct runq_value, 1) runq_grouped SEC(".maps");

static __noinline void runq_count_shared(const struct runq_key *key, struct task_struct *task,
					 __u64 latency_ns)
{
	struct runq_value *value = tally_get(&runq_grouped, key);

	if (!value)
		return;
	task_label_fill(&value->label, task, target.by);
	hist_record(&value->hist, latency_ns);
}

/* @in_switch says that nothing can interrupt the caller, which may thus use its CPU's rows. */
static __always_inline void runq_count(struct task_struct *task, __u64 latency_ns, __u32 epoch,
				       const bool in_switch)
{
	struct runq_value *value;
	struct raw_hist *hist;
	struct runq_key key;

	if (!target.by) {
		hist = bpf_map_lookup_elem(&runq_overall, &(__u32){ epoch % 2 });
		if (hist)
			hist_record_local(hist, latency_ns);
		return;
	}
	__builtin_memset(&key, 0, sizeof(key));
	key.epoch = epoch;
	waiter_key_fill(&key.task, task);
	value = in_switch ? local_row(&runq_local, &key) : NULL;
	if (!value) {
		runq_count_shared(&key, task, latency_ns);
		return;
	}
	task_label_fill(&value->label, task, target.by);
	hist_record_local(&value->hist, latency_ns);
}

static __always_inline bool runq_is_slow(__u64 latency_ns)
{
	return views.runq.slower_ns && latency_ns >= views.runq.slower_ns;
}

/* @prev is NULL if it is not known. */
static __noinline void runq_list(struct task_struct *task, struct task_struct *prev,
				 __u64 latency_ns, __u64 throttled_ns)
{
	struct slow_wait *event = ring_reserve(&sched_ring, sizeof(*event));

	if (!event)
		return;
	event->kind = RECORD_SLOW_WAIT;
	event->time_ns = bpf_ktime_get_ns();
	event->latency_ns = latency_ns;
	event->throttled_ns = min(throttled_ns, latency_ns);
	task_key_fill(&event->task, task, (target.by | BY_TID) & ~BY_COMM);
	event->task.cpu = task_rq(task)->cpu;
	task_label_fill(&event->label, task, BY_TID);
	event->prev_pid = 0;
	if (prev) {
		event->prev_pid = task_pid(prev);
		task_label_fill(&event->prev_label, prev, BY_PID);
	}
	ring_submit(&sched_ring, event);
}

/*
 * The probe can miss a switch, but the scheduler still counts and times the wait. Several in a
 * row count as one. Returns the length of the wait that is ending now.
 */
static __noinline __u64 runq_recover(struct task_struct *task, const struct thread *thread,
				     __u32 epoch)
{
	__u64 delay = max(task->sched_info.run_delay, thread->seen_delay);
	__u64 latency_ns = wait_clip(delay - thread->seen_delay);

	runq_count(task, latency_ns, epoch, false);
	if (runq_is_slow(latency_ns))
		runq_list(task, NULL, latency_ns, 0);
	return task_run_delay(task) - task->sched_info.run_delay;
}

/* @prev is the task that has the CPU until now. */
static __always_inline void runq_wait_ended(struct task_struct *task, struct task_struct *prev,
					    const struct thread *thread, const struct wait *wait,
					    __u32 epoch, const bool in_switch)
{
	__u64 latency_ns = wait->runnable_ns;

	if (task->sched_info.pcount > thread->seen_waits)
		latency_ns = runq_recover(task, thread, epoch);
	latency_ns = wait_clip(latency_ns);
	runq_count(task, latency_ns, epoch, in_switch);
	if (runq_is_slow(latency_ns))
		runq_list(task, prev, latency_ns, wait->throttled_ns);
	if (views.runq.blame)
		blame_wait(task, thread, wait, epoch, in_switch);
}
