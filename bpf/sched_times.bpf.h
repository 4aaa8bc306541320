/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Sums each thread's time for the off-CPU and thread-state views, cut exactly at the edges between
 * epochs.
 *
 * A thread has two sets of sums: `open` for its latest epoch, and `closed` for the one before. Its
 * first switch in a new epoch splits the current run or wait between them. At the end of an
 * interval summarize() collects the sums, and does that split for threads that have not switched.
 * A thread that exits sends its own.
 */
#pragma once

#include "sched_history.bpf.h"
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
struct task_snapshot {
	struct run_delay delay;
	struct cpu_time used;
	__u64 matches;
};

static __always_inline struct task_snapshot task_snapshot(struct task_struct *task,
							  const struct run_delay *delay)
{
	return (struct task_snapshot){ *delay, task_cpu_time(task), task_is_target(task) };
}

/* Adds the span from @from_ns to @to_ns of a wait. Returns how much counts as off-CPU time. */
static __always_inline __u64 times_add_wait(struct thread_times *times, const struct thread *thread,
					    const struct window *window,
					    const struct run_delay *delay, __u64 from_ns,
					    __u64 to_ns)
{
	if (views.states.enabled)
		states_add_wait(&times->states, thread, delay, from_ns, to_ns);
	if (!offcpu_wants_wait(thread, wait_length(thread, window, delay->now_ns)))
		return 0;
	times->offcpu_ns += to_ns - from_ns;
	return to_ns - from_ns;
}

/*
 * The same for a span of the thread's present run or wait, whichever it is in. Not static, so that
 * it is verified once and not for each caller.
 */
__noinline __u64 times_add(struct thread_times *times, const struct thread *thread,
			   const struct task_snapshot *seen, __u64 from_ns, __u64 to_ns)
{
	const struct window *window = window_get();

	if (!views.summaries || !times || !thread || !seen || !window)
		return 0;
	if (!seen->matches || to_ns <= from_ns)
		return 0;
	if (thread->wait.start_ns)
		return times_add_wait(times, thread, window, &seen->delay, from_ns, to_ns);
	if (views.states.enabled)
		states_add_run(&times->states, thread, seen->used, to_ns - from_ns,
			       seen->delay.now_ns - thread->since_ns);
	return 0;
}

/* The times of the epoch before @epoch, for a thread that has not switched since that ended. */
static __always_inline void times_close(struct thread_times *times, const struct thread *thread,
					const struct window *window,
					const struct task_snapshot *seen, __u32 epoch)
{
	__u32 before = epoch_before(epoch);

	if (thread->epoch == before)
		*times = thread->open;
	else
		*times = (struct thread_times){};
	times->open_ns = times_add(times, thread, seen,
				   max(thread->since_ns, epoch_start_ns(window, before)),
				   epoch_start_ns(window, epoch));
	times->open_wait = times->open_ns ? thread->wait.start_ns : 0;
}

/* The part of times_advance() that needs no task, and so can be verified once. */
__noinline __u64 times_advance_to(struct thread *thread, const struct task_snapshot *seen,
				  __u32 epoch)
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
	thread->since_ns = seen->delay.now_ns;
	if (!epoch_is_open(epoch))
		return 0;
	return times_add(&thread->open, thread, seen, from_ns, seen->delay.now_ns);
}

/* Brings a thread's times up to @delay->now_ns. Returns as times_add_wait() does. */
static __noinline __u64 times_advance(struct thread *thread, struct task_struct *task,
				      const struct run_delay *delay, __u32 epoch)
{
	struct task_snapshot seen = task_snapshot(task, delay);

	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	return times_advance_to(thread, &seen, epoch);
}

static __always_inline void thread_begin_wait(struct thread *thread, struct task_struct *task,
					      __u32 state, __u64 now_ns)
{
	thread->wait.start_ns = now_ns;
	thread->wait.state = state;
	if (views.offcpu.enabled)
		thread->offcpu.wanted =
			offcpu_wants_state(task, state) && offcpu_wants_thread(task);
	if (views.offcpu.wakers)
		thread->wait.waker = (struct waker){};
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
		times_advance(thread, task, &(struct run_delay){ .now_ns = now_ns }, epoch);
	else if (times_step(thread, task, now_ns, epoch, matches) && views.states.enabled)
		states_add_run(&thread->open.states, thread, task_cpu_time(task), run_ns, run_ns);
}

/* The same for one that gets the CPU. */
static __always_inline __u64 times_end_wait(struct thread *thread, struct task_struct *task,
					    const struct window *window,
					    const struct run_delay *delay, __u32 epoch,
					    bool matches)
{
	__u64 from_ns = thread->since_ns;

	if (thread->epoch != epoch)
		return times_advance(thread, task, delay, epoch);
	if (!times_step(thread, task, delay->now_ns, epoch, matches))
		return 0;
	return times_add_wait(&thread->open, thread, window, delay, from_ns, delay->now_ns);
}

/*
 * The probe can miss a switch, as when the kernel skips it or a record cannot be looked up. The
 * whole wait would then pass for time on the CPU, so the scheduler's own figures fill the gap.
 */

/* When something happened @ago_ns before @now_ns, but within the time not yet accounted for. */
static __always_inline __u64 missed_switch_time(const struct thread *thread,
						const struct window *window, __u32 epoch,
						__u64 now_ns, __u64 ago_ns)
{
	return clamp(now_ns - min(ago_ns, now_ns),
		     max(thread->since_ns, epoch_start_ns(window, epoch)), now_ns);
}

/* For a thread that leaves the CPU or exits, but was not seen to get it. */
static __noinline void missed_switch_in(struct thread *thread, struct task_struct *task,
					const struct window *window, __u32 epoch, __u64 now_ns)
{
	__u64 ran_ns = task_rq(task)->clock - task->sched_info.last_arrival;
	struct run_delay delay = run_delay_of(
		thread, task, missed_switch_time(thread, window, epoch, now_ns, ran_ns));
	__u64 offcpu_ns;

	thread->queue.run_delay += delay.runnable_ns;
	thread->throttle.moved_ns = thread->throttle.moved_throttled_ns = 0;
	offcpu_ns = times_advance(thread, task, &delay, epoch);
	/* The stack that it waited with is gone. */
	thread->open.lost_ns += offcpu_ns;
	if (offcpu_ns)
		count_lost(LOST_UNSEEN);
	if (views.states.locks)
		lock_wait_ended(thread, task);
	if (views.history)
		history_switch_in(thread, task, NULL, &delay);
	thread->wait.start_ns = 0;
}

/* For one that gets the CPU, but was not seen to leave it: it is still in the call it slept in. */
static __noinline void missed_switch_out(struct thread *thread, struct task_struct *task,
					 const struct window *window, __u32 epoch, __u64 now_ns)
{
	__u64 ran_ns = task->se.sum_exec_runtime - thread->runtime_mark_ns;
	__u64 ago_ns = now_ns - min(thread->since_ns + ran_ns, now_ns);
	struct run_delay run = { .now_ns = missed_switch_time(thread, window, epoch, now_ns,
							      ago_ns) };

	times_advance(thread, task, &run, epoch);
	thread_begin_wait(thread, task, TASK_INTERRUPTIBLE, run.now_ns);
	if (!views.states.enabled)
		return;
	states_mark(thread, task);
	states_classify(thread, task, 0, IN_HOOK);
	/* Whoever has the lock by now is not who it waited for. */
	thread->states.lock.holder.tid = 0;
}

static __always_inline bool times_are_empty(const struct thread_times *times)
{
	__u64 any_ns = times->offcpu_ns;

	for (int state = 0; views.states.enabled && state < NR_TSA_STATES; state++)
		any_ns |= times->states.time_ns[state];
	return !any_ns;
}

static __always_inline void summary_describe(struct thread_summary *summary,
					     const struct thread *thread, struct task_struct *task,
					     __u32 epoch)
{
	summary->kind = RECORD_SUMMARY;
	summary->epoch = epoch;
	summary->thread = thread->wait.thread;
	task_key_fill(&summary->task, task, (target.by | BY_PID | BY_COMM) & ~BY_TID);
	summary->task.tid = thread->wait.tid;
	/* It keeps its IDs, which tell whose its locks are. */
	summary->task.short_lived = task_is_short_lived(task);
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
	ring_submit(summary);
}

/* Writes each thread's times for the epoch just ended. It races the hooks, so it only reads. */
SEC("iter/task")
int summarize(struct bpf_iter__task *ctx)
{
	const struct window *window = window_get();
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	static struct thread_summary summary; /* too large for the stack */
	struct task_snapshot seen;
	struct run_delay delay;
	__u64 id;

	if (!window || !task || !thread)
		return 0;
	id = READ_ONCE(thread->wait.thread);
	delay = run_delay_of(thread, task, bpf_ktime_get_ns());
	if (thread->wait.state != TASK_RUNNING && task->__state != TASK_RUNNING)
		delay.runnable_ns = delay.throttled_ns = 0; /* see thread_discount_sleep() */
	seen = task_snapshot(task, &delay);
	times_close(&summary.times, thread, window, &seen, window->epoch);
	barrier();
	if (READ_ONCE(thread->epoch) == window->epoch)
		summary.times = thread->closed;
	summary_describe(&summary, thread, task, epoch_before(window->epoch));
	/* If an exec has just changed the ID, these times are in the ring under the old one. */
	if (summary.thread == id && !times_are_empty(&summary.times))
		bpf_seq_write(ctx->meta->seq, &summary, sizeof(summary));
	return 0;
}

/* Only a CPU can read its counters: asp runs this on each, for threads that seldom switch. */
SEC("raw_tp")
int settle_counters(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct window *window = window_get();
	struct thread *thread = thread_of(task);

	counters_charge(task);
	if (!window || !thread || thread->life != ALIVE || thread->wait.start_ns)
		return 0;
	times_advance(thread, task, &(struct run_delay){ .now_ns = bpf_ktime_get_ns() },
		      READ_ONCE(window->epoch));
	states_mark(thread, task);
	return 0;
}
