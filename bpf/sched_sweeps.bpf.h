/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The programs that asp itself runs, for what no hook reports: threads that have not switched. */
#pragma once

#include "sched_counters.bpf.h"
#include "sched_runq.bpf.h"
#include "sched_times.bpf.h"

/* A thread that is still runnable at the end counts if it has waited this long. */
#define STARVED_NS 100000000

/* Set by asp for each pass over the sleepers: which to describe, and how to sample them. */
__u64 sleepers_since_ns;
__u64 sleepers_quantum_ns;

/* Set by asp: the window is about to close at this time, which has just passed. */
__u64 closing_ns;

static __always_inline struct thread *live_thread(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? thread_of(task) : NULL;

	return thread && thread->life != EXITED ? thread : NULL;
}

/* Writes each thread's times for the epoch just ended. It races the hooks, so it only reads. */
SEC("iter/task")
int summarize(struct bpf_iter__task *ctx)
{
	const struct window *window = window_get();
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	static struct thread_summary summary; /* too large for the stack */
	struct sighting seen;
	struct wait wait;

	if (!window || !task || !thread)
		return 0;
	wait = wait_of(thread, task, bpf_ktime_get_ns());
	if (thread->wait_state != TASK_RUNNING && task->__state != TASK_RUNNING)
		wait.runnable_ns = wait.throttled_ns = 0; /* see thread_discount_sleep() */
	seen = sighting_of(task, &wait);
	times_close(&summary.times, thread, window, &seen, window->epoch);
	barrier();
	if (READ_ONCE(thread->epoch) == window->epoch)
		summary.times = thread->closed;
	summary_describe(&summary, thread, task, epoch_before(window->epoch));
	if (!times_are_empty(&summary.times))
		bpf_seq_write(ctx->meta->seq, &summary, sizeof(summary));
	return 0;
}

/* Writes the process of each traced thread that has a user side. */
SEC("iter/task")
int list_processes(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u32 pid;

	if (!task || !task->mm || !live_thread(ctx) || !target_matches(task))
		return 0;
	pid = task_pid(task);
	bpf_seq_write(ctx->meta->seq, &pid, sizeof(pid));
	return 0;
}

/* Too large for the BPF stack. Only asp's one thread runs the iterator. */
static struct sleeper sleeper;

/* Describes threads in a wait whose stack asp does not have, for it to read from the process. */
SEC("iter/task")
int describe_sleepers(struct bpf_iter__task *ctx)
{
	const struct window *window = window_get();
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	__u64 wait, length_ns;

	if (!window || !task || !thread)
		return 0;
	wait = READ_ONCE(thread->out_ns);
	length_ns = wait_length(thread, window, bpf_ktime_get_ns());
	if (wait > sleepers_since_ns || wait == thread->caught_wait ||
	    !offcpu_wants_wait(thread, length_ns) || !offcpu_wants_thread(task) ||
	    !target_matches(task) || !chance(bpf_get_prandom_u32(), length_ns, sleepers_quantum_ns))
		return 0;
	thread->described_wait = wait;
	wait_sample_fill(&sleeper.wait, RECORD_WAIT_BEGUN, thread, task);
	sleeper.wait.wait = wait;
	stack_describe_sleeper(&sleeper.stack, task);
	bpf_seq_write(ctx->meta->seq, &sleeper, sizeof(sleeper));
	return 0;
}

/* Writes the threads that have not run since they were described: what asp read is theirs. */
SEC("iter/task")
int confirm_sleepers(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);

	if (!thread || !thread->described_wait)
		return 0;
	/* A write that does not fit is run again. */
	if (thread->described_wait == READ_ONCE(thread->out_ns)) {
		if (bpf_seq_write(ctx->meta->seq, &thread->id, sizeof(thread->id)))
			return 0;
		thread->caught_wait = thread->described_wait;
	}
	thread->described_wait = 0;
	return 0;
}

/* Writes the waits for locks that nothing has ended yet. */
SEC("iter/task")
int list_lock_waits(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;

	if (task && thread && thread->states.lock.address && task->__state & TASK_INTERRUPTIBLE)
		bpf_seq_write(ctx->meta->seq, &(struct wait_id){ thread->id, thread->out_ns },
			      sizeof(struct wait_id));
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
	if (!window || !thread || thread->life != ALIVE || thread->out_ns)
		return 0;
	times_advance(thread, task, &(struct wait){ .now_ns = bpf_ktime_get_ns() },
		      READ_ONCE(window->epoch));
	states_mark(thread, task);
	return 0;
}

/* A thread that never gets the CPU would otherwise not show at all. */
SEC("iter/task")
int count_starved(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	__u32 epoch = window_epoch();
	struct wait wait;

	if (!task || !thread || !epoch || !task->sched_info.last_queued ||
	    task->__state != TASK_RUNNING || !target_matches(task))
		return 0;
	wait = wait_of(thread, task, bpf_ktime_get_ns());
	if (wait.runnable_ns < STARVED_NS)
		return 0;
	thread->run_delay += wait.runnable_ns;
	wait.runnable_ns = min(wait.runnable_ns, closing_ns - window_opened_ns());
	runq_wait_ended(task, task_rq(task)->curr, thread, &wait, epoch, false);
	return 0;
}
