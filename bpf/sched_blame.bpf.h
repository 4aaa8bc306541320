/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Who held the CPU while a thread waited for it. */
#pragma once

#include "local_rows.bpf.h"
#include "sched_thread.bpf.h"

#define HISTORY_SIZE 64
#define SCALE_BITS 10

struct run {
	__u64 start_ns; /* by the run queue's clock, which also times the waits */
	struct holder holder;
	struct task_label label;
};

/* A CPU's latest runs, up to its last switch. Threads of one process share a run. */
struct history {
	__u64 count;
	__u64 switched_ns;
	struct run runs[HISTORY_SIZE];
};

/* Indexed by CPU but not per-CPU: a migration reads the history of the CPU that is left. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct history);
} histories SEC(".maps");

PERCPU_TALLY(blame_rows) blame_local SEC(".maps");
TALLY(struct blame_key, struct blame_value, 1) blame SEC(".maps");

static __always_inline struct holder holder_of(struct task_struct *task)
{
	struct holder holder = { .pid = task_pid(task) };

	if (!task->pid)
		holder.cause = BLAME_IDLE;
	else if (holder.pid && task_is_in_crowd(task))
		holder = (struct holder){ .cause = BLAME_OTHERS };
	else
		holder.cause = holder.pid ? BLAME_PROCESS : BLAME_OUTSIDE;
	return holder;
}

static __always_inline struct history *history_of(struct rq *rq)
{
	return bpf_map_lookup_elem(&histories, &(__u32){ rq->cpu });
}

static __always_inline void blame_note_leaving(struct task_struct *task)
{
	struct holder holder = holder_of(task);
	struct rq *rq = task_rq(task);
	struct history *history = history_of(rq);
	struct run *run;

	if (!history)
		return;
	run = &history->runs[(history->count - 1) % HISTORY_SIZE];
	if (run->holder.cause != holder.cause || run->holder.pid != holder.pid) {
		run = &history->runs[history->count++ % HISTORY_SIZE];
		run->start_ns = history->switched_ns;
		run->holder = holder;
	}
	task_label_fill(&run->label, task, BY_PID);
	history->switched_ns = rq->clock;
}

struct victim {
	struct blame_key key;
	struct task_label label;
};

static __noinline void blame_charge(struct victim *victim, const struct run *run, __u64 time_ns)
{
	struct blame_value *value;

	victim->key.holder = run->holder;
	value = tally_get(&blame, &victim->key);
	if (!value)
		return;
	value->label = victim->label;
	value->holder_label = run->label;
	__sync_fetch_and_add(&value->time_ns, time_ns);
}

static __always_inline void blame_runs(struct victim *victim, const struct history *history,
				       __u64 from_ns, __u64 to_ns)
{
	__u64 count = history->count, oldest_ns = history->runs[count % HISTORY_SIZE].start_ns;
	__u64 scale = 1 << SCALE_BITS;

	/* If the history is too short, what it holds stands for the whole wait. */
	if (oldest_ns > from_ns && oldest_ns < to_ns) {
		scale = ((to_ns - from_ns) << SCALE_BITS) / (to_ns - oldest_ns);
		from_ns = oldest_ns;
	}
	for (__u64 age = 1; age <= HISTORY_SIZE && to_ns > from_ns; age++) {
		const struct run *run = &history->runs[(count - age) % HISTORY_SIZE];
		__u64 start_ns = max(run->start_ns, from_ns);

		if (start_ns >= to_ns)
			continue;
		blame_charge(victim, run, (to_ns - start_ns) * scale >> SCALE_BITS);
		to_ns = start_ns;
	}
}

static __noinline void blame_split(struct victim *victim, struct rq *rq, __u64 length_ns,
				   __u64 throttled_ns)
{
	const struct history *history = history_of(rq);
	__u64 to_ns = rq->clock, from_ns = to_ns - (length_ns - throttled_ns), since_ns;
	struct run run = { .holder.cause = BLAME_THROTTLED };

	if (throttled_ns)
		blame_charge(victim, &run, throttled_ns);
	if (!history)
		return;
	/* Outside a switch, the history lacks the run in progress. */
	since_ns = max(history->switched_ns, from_ns);
	if (since_ns < to_ns) {
		run.holder = holder_of(rq->curr);
		task_label_fill(&run.label, rq->curr, BY_PID);
		blame_charge(victim, &run, to_ns - since_ns);
		to_ns = since_ns;
	}
	blame_runs(victim, history, from_ns, to_ns);
}

/* Nearly every wait lies within one run. Returns whether this one did, and has been charged. */
static __always_inline bool blame_latest_run(struct victim *victim, struct rq *rq, __u64 length_ns)
{
	const struct history *history = history_of(rq);
	struct blame_value *value;
	const struct run *run;

	if (!history)
		return false;
	run = &history->runs[(history->count - 1) % HISTORY_SIZE];
	if (run->start_ns + length_ns > rq->clock)
		return false;
	victim->key.holder = run->holder;
	value = local_row(&blame_local, &victim->key);
	if (!value)
		return false;
	value->label = victim->label;
	value->holder_label = run->label;
	value->time_ns += length_ns;
	return true;
}

/* Charges the part of a wait that was spent on the CPU that @task is on now. */
static __always_inline void blame_wait(struct task_struct *task, const struct thread *thread,
				       const struct wait *wait, __u32 epoch, const bool in_switch)
{
	struct rq *rq = task_rq(task);
	__u64 here_ns, throttled_ns;
	struct victim victim;

	if (wait->runnable_ns <= thread->moved_ns)
		return;
	here_ns = wait_clip(wait->runnable_ns - thread->moved_ns);
	throttled_ns = min(wait->throttled_ns - thread->moved_throttled_ns, here_ns);

	__builtin_memset(&victim, 0, sizeof(victim));
	victim.key.epoch = epoch;
	waiter_key_fill(&victim.key.task, task);
	task_label_fill(&victim.label, task, target.by);
	if (!in_switch || throttled_ns || !blame_latest_run(&victim, rq, here_ns))
		blame_split(&victim, rq, here_ns, throttled_ns);
}
