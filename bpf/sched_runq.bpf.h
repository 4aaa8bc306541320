/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The run-queue view: a histogram of waits for a CPU, the slow ones singly, and who is to blame.
 *
 * For blame, each CPU keeps a short history of the processes that ran on it. A wait is shared out
 * among those whose runs it overlaps.
 */
#pragma once

#include "hist.bpf.h"
#include "local_rows.bpf.h"
#include "sched_thread.bpf.h"

#define HISTORY_SIZE 64
#define SCALE_BITS 10
#define CACHE_LINE_SIZE 128

/* A thread that is still runnable at the end counts if it has waited this long. */
#define STARVED_NS 100000000

/* Set by asp: the window is about to close at this time, which has just passed. */
__u64 closing_ns;

/* All waits if rows are not grouped, and otherwise those whose group found no room. */
PERCPU_TALLY(struct raw_hist) runq_overall SEC(".maps");
PERCPU_TALLY(runq_rows) runq_local SEC(".maps");
TALLY(struct runq_key, struct runq_value, 1) runq_grouped SEC(".maps");

struct run {
	__u64 start_ns; /* by the run queue's clock, which also times the waits */
	struct holder holder;
	struct task_label label;
};

/* A CPU's latest runs, up to its last switch. Threads of one process share a run. */
struct history {
	__u64 count;
	__u64 switched_ns;
	/* For blame_weight(): the waiting time between two samples, and how much of it is left. */
	__u64 gap_ns;
	__s64 until_sample_ns;
	struct run runs[HISTORY_SIZE];
	char padding[CACHE_LINE_SIZE]; /* before the next CPU's */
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
/* Pairs go as the square of the processes. Those without room lose the holder, then the waiter. */
TALLY(struct blame_key, struct blame_value, 1) blame_others SEC(".maps");
PERCPU_TALLY(__u64) blame_rest_ns SEC(".maps");

static __always_inline struct holder holder_of(struct task_struct *task)
{
	struct holder holder = { .pid = task_pid(task) };

	if (!task->pid)
		holder.cause = BLAME_IDLE;
	else if (holder.pid && task_is_short_lived(task))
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
	__u64 scale; /* of its wait, with SCALE_BITS; more than one if it stands for others */
};

/* Not static, so that it is verified once and not for each run of a history. */
__noinline int blame_charge(const struct victim *victim, const struct run *run, __u64 time_ns)
{
	struct blame_value *value;
	struct blame_key key;

	if (!views.runq.blame || !victim || !run)
		return 0;
	/* Linux 6.1 takes no key from a global function's argument. */
	__builtin_memcpy(&key, &victim->key, sizeof(key));
	key.holder = run->holder;
	time_ns = time_ns * victim->scale >> SCALE_BITS;
	value = tally_try(&blame, &key);
	if (!value) {
		if (run->holder.cause == BLAME_PROCESS)
			key.holder = (struct holder){ .cause = BLAME_OTHERS };
		value = tally_try(&blame_others, &key);
	}
	if (value) {
		value->label = victim->label;
		value->holder_label = run->label;
		__sync_fetch_and_add(&value->time_ns, time_ns);
	} else {
		__u64 *rest_ns = bpf_map_lookup_elem(&blame_rest_ns, &(__u32){ key.epoch % 2 });

		if (rest_ns)
			__sync_fetch_and_add(rest_ns, time_ns);
	}
	return 0;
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
	value->time_ns += length_ns * victim->scale >> SCALE_BITS;
	return true;
}

/*
 * Sharing out a wait costs more than all else in a switch, and writes rows that all CPUs share. So
 * a CPU's short waits are laid end to end and sampled at random gaps. Returns the time that this
 * one stands for, or 0.
 */
static __always_inline __u64 blame_weight(struct rq *rq, __u64 length_ns)
{
	__u64 period_ns = views.runq.blame_period_ns, weight_ns;
	struct history *history = length_ns < period_ns ? history_of(rq) : NULL;

	if (!history)
		return length_ns;
	history->until_sample_ns -= (__s64)length_ns;
	if (history->until_sample_ns > 0)
		return 0;
	weight_ns = history->gap_ns;
	history->gap_ns = period_ns + (bpf_get_prandom_u32() * period_ns >> 32);
	history->until_sample_ns += (__s64)history->gap_ns;
	return weight_ns;
}

/* Charges the part of a wait that was spent on the CPU that @task is on now. */
static __always_inline void blame_wait(struct task_struct *task, const struct thread *thread,
				       const struct run_delay *delay, __u32 epoch,
				       const bool in_switch)
{
	struct rq *rq = task_rq(task);
	__u64 here_ns, throttled_ns, weight_ns;
	struct victim victim;

	if (delay->runnable_ns <= thread->throttle.moved_ns)
		return;
	here_ns = clip_to_window(delay->runnable_ns - thread->throttle.moved_ns);
	throttled_ns = min(delay->throttled_ns - thread->throttle.moved_throttled_ns, here_ns);
	weight_ns = in_switch ? blame_weight(rq, here_ns) : here_ns;
	if (!weight_ns)
		return;

	__builtin_memset(&victim, 0, sizeof(victim));
	victim.scale = (weight_ns << SCALE_BITS) / here_ns;
	victim.key.epoch = epoch;
	waiter_key_fill(&victim.key.task, task);
	task_label_fill(&victim.label, task, target.by);
	if (!in_switch || throttled_ns || !blame_latest_run(&victim, rq, here_ns))
		blame_split(&victim, rq, here_ns, throttled_ns);
}

static __noinline void runq_count_shared(const struct runq_key *key, struct task_struct *task,
					 __u64 latency_ns)
{
	struct runq_value *value = tally_try(&runq_grouped, key);
	struct raw_hist *hist;

	if (value) {
		task_label_fill(&value->label, task, target.by);
		hist = &value->hist;
	} else {
		hist = bpf_map_lookup_elem(&runq_overall, &(__u32){ key->epoch % 2 });
	}
	if (hist)
		hist_record(hist, latency_ns);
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

/* @prev and @delay are NULL for an earlier wait, whose end the probe missed. */
static __noinline void runq_list(struct task_struct *task, struct task_struct *prev,
				 const struct thread *thread, const struct run_delay *delay,
				 __u64 latency_ns)
{
	struct slow_wait *event = ring_reserve(&sched_ring, sizeof(*event));

	if (!event)
		return;
	event->kind = RECORD_SLOW_WAIT;
	event->latency_ns = latency_ns;
	event->wait =
		prev ? thread->wait
		     : (struct wait){ .thread = thread->wait.thread, .tid = thread->wait.tid };
	/* A wait that other views time has the same times in every record. */
	if (views.summaries && delay && event->wait.start_ns) {
		event->time_ns = delay->now_ns;
		event->wait.woken_ns = wait_woken_ns(&thread->wait, task, delay);
	} else {
		event->time_ns = bpf_ktime_get_ns();
		event->wait.woken_ns = event->time_ns - latency_ns;
	}
	/* By sched_switch it is current already. One that count_starved() has found is not. */
	event->wait.running_ns = task_rq(task)->curr == task ? event->time_ns : 0;
	event->throttled_ns = delay ? min(delay->throttled_ns, latency_ns) : 0;
	task_key_fill(&event->task, task, (target.by | BY_TID) & ~BY_COMM);
	event->task.cpu = task_rq(task)->cpu;
	task_label_fill(&event->label, task, BY_TID);
	event->prev_pid = 0;
	if (prev) {
		event->prev_pid = task_pid(prev);
		task_label_fill(&event->prev_label, prev, BY_PID);
	}
	ring_submit(event);
}

/*
 * The probe can miss a switch, but the scheduler still counts and times the wait. Several in a
 * row count as one. Returns the length of the wait that is ending now.
 */
static __noinline __u64 runq_recover(struct task_struct *task, const struct thread *thread,
				     __u32 epoch)
{
	__u64 delay = max(task->sched_info.run_delay, thread->runq.seen_delay);
	__u64 latency_ns = clip_to_window(delay - thread->runq.seen_delay);

	runq_count(task, latency_ns, epoch, false);
	if (runq_is_slow(latency_ns))
		runq_list(task, NULL, thread, NULL, latency_ns);
	return task_run_delay(task) - task->sched_info.run_delay;
}

/* @prev is the task that has the CPU until now. */
static __always_inline void runq_wait_ended(struct task_struct *task, struct task_struct *prev,
					    const struct thread *thread,
					    const struct run_delay *delay, __u32 epoch,
					    const bool in_switch)
{
	__u64 latency_ns = delay->runnable_ns;

	if (task->sched_info.pcount > thread->runq.seen_waits)
		latency_ns = runq_recover(task, thread, epoch);
	latency_ns = clip_to_window(latency_ns);
	runq_count(task, latency_ns, epoch, in_switch);
	if (runq_is_slow(latency_ns))
		runq_list(task, prev, thread, delay, latency_ns);
	if (views.runq.blame)
		blame_wait(task, thread, delay, epoch, in_switch);
}

/* A thread that never gets the CPU would otherwise not show at all. */
SEC("iter/task")
int count_starved(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	__u32 epoch = window_epoch();
	struct run_delay delay;

	if (!task || !thread || !epoch || !task->sched_info.last_queued ||
	    task->__state != TASK_RUNNING || !task_is_target(task))
		return 0;
	delay = run_delay_of(thread, task, bpf_ktime_get_ns());
	if (delay.runnable_ns < STARVED_NS)
		return 0;
	thread->queue.run_delay += delay.runnable_ns;
	delay.runnable_ns = min(delay.runnable_ns, closing_ns - window_opened_ns());
	runq_wait_ended(task, task_rq(task)->curr, thread, &delay, epoch, false);
	return 0;
}
