// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * The scheduler probe. Every view hangs off one program on sched_switch and one record per thread,
 * and a view that is not configured is dead code to the verifier.
 */
#include "sched_clock.bpf.h"
#include "sched_counters.bpf.h"
#include "sched_gaps.bpf.h"
#include "sched_runq.bpf.h"
#include "sched_sweeps.bpf.h"
#include "sched_times.bpf.h"

/* A thread's time only moves on, so that no two of its waits begin together. */
static __always_inline __u64 thread_time(const struct thread *thread, __u64 now_ns)
{
	return views.summaries ? max(now_ns, thread->since_ns + 1) : 0;
}

static __always_inline void switch_out(void *ctx, struct thread *thread, struct task_struct *task,
				       __u32 state, const struct window *window, __u32 epoch,
				       __u64 now_ns)
{
	bool timed = views.summaries && thread->life == ALIVE, matches;

	if (timed && thread->out_ns)
		gap_end_wait(thread, task, window, epoch, now_ns);
	if (views.throttling)
		throttle_mark(thread, task);
	if (!timed)
		return;
	matches = target_matches(task);
	times_end_run(thread, task, now_ns, epoch, matches);
	thread_begin_wait(thread, task, state, now_ns);
	if (views.states.enabled)
		states_wait_begun(ctx, thread, task, matches);
	if (views.offcpu.enabled && matches)
		offcpu_wait_begun(ctx, thread, task);
}

/* Times the part of @wait that was for a CPU. */
static __always_inline void end_queueing(struct thread *thread, struct task_struct *task,
					 struct task_struct *prev, struct wait *wait, __u32 epoch,
					 bool matches)
{
	bool timed = thread_discount_sleep(thread, task);

	*wait = wait_of(thread, task, wait->now_ns);
	/* The kernel counts no wait for a task preempted on its way to sleep. */
	if (views.runq.enabled && timed && matches && epoch_is_open(epoch) &&
	    task->sched_info.last_queued)
		runq_wait_ended(task, prev, thread, wait, epoch, true);
	thread->run_delay += wait->runnable_ns;
	thread->seen_delay = thread->run_delay;
	thread->seen_waits = task->sched_info.pcount + !!task->sched_info.last_queued;
	if (views.throttling)
		thread->moved_ns = thread->moved_throttled_ns = 0;
}

static __always_inline void switch_in(void *ctx, struct thread *thread, struct task_struct *task,
				      struct task_struct *prev, const struct window *window,
				      __u32 epoch, __u64 now_ns)
{
	struct wait wait = { .now_ns = now_ns };
	bool matches = target_matches(task);
	__u64 offcpu_ns;

	if (views.runq.enabled || views.throttling)
		end_queueing(thread, task, prev, &wait, epoch, matches);
	if (!views.summaries || thread->life != ALIVE)
		return;
	if (!thread->out_ns)
		gap_begin_wait(thread, task, window, epoch, now_ns);
	offcpu_ns = times_end_wait(thread, task, window, &wait, epoch, matches);
	/* After the window, a wait that it closed on still needs its stack. */
	if (offcpu_ns || thread->closed.open_wait == thread->out_ns)
		offcpu_wait_ended(ctx, thread, task, wait_length(thread, window, now_ns),
				  offcpu_ns);
	if (views.states.locks && thread->open.states.open_lock.address)
		states_lock_wait_ended(thread);
	thread->out_ns = 0;
}

static __always_inline void switch_threads(void *ctx, bool preempt, struct task_struct *prev,
					   struct task_struct *next)
{
	bool wants_prev = (views.summaries || views.throttling) && prev->pid;
	struct thread *leaving = wants_prev ? thread_of(prev) : NULL;
	struct thread *arriving = next->pid ? thread_of(next) : NULL;
	const struct window *window;
	__u64 now_ns;
	__u32 epoch;

	/* Threads that are not the target do not even pay for the clock. */
	if (!leaving) {
		barrier_var(arriving); /* or clang ORs the pointers, which the verifier refuses */
		if (!arriving)
			return;
	}
	window = window_get();
	if (!window)
		return;
	epoch = READ_ONCE(window->epoch);
	now_ns = views.summaries ? switch_clock(task_rq(next), epoch) : 0;
	if (leaving)
		switch_out(ctx, leaving, prev,
			   switch_out_state(ctx, views.has_prev_state, preempt, prev), window,
			   epoch, thread_time(leaving, now_ns));
	if (arriving)
		switch_in(ctx, arriving, next, prev, window, epoch, thread_time(arriving, now_ns));
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	if (views.states.counters)
		counters_charge(prev);
	if (views.runq.blame)
		blame_note_leaving(prev);
	switch_threads(ctx, preempt, prev, next);
	return 0;
}

SEC("tp_btf/irq_work_entry")
int on_doorbell(void *ctx)
{
	return offcpu_resumed(ctx);
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *ctx)
{
	return offcpu_resumed(ctx);
}

/* finish_task_switch(), under whatever name the compiler left it. */
SEC("kprobe")
int on_finish_switch(void *ctx)
{
	return offcpu_resumed(ctx);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread = thread_of(task);

	if (window && epoch_is_open(window->epoch) && thread && thread->life == ALIVE &&
	    target_matches(task))
		offcpu_waking(ctx, thread, task, window);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	bool throttled = views.throttling && cfs_rq_was_ever_throttled(task->se.cfs_rq);
	struct thread *thread = throttled || kernel_delays_dequeue() ? thread_of(task) : NULL;

	if (thread && throttled)
		throttle_mark(thread, task);
	if (thread && kernel_delays_dequeue())
		thread_woken(thread, task);
	return 0;
}

/* A task's first wakeup has a tracepoint of its own. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, struct task_struct *task)
{
	struct thread *thread = thread_of(task);

	if (thread)
		throttle_mark(thread, task);
	return 0;
}

/* Settles what a runnable thread has waited on the CPU that it is leaving. */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int cpu)
{
	struct thread *thread = thread_of(task);
	__u32 epoch = window_epoch();
	struct cfs_rq *destination;
	struct wait wait;

	if (!thread)
		return 0;
	if (task_is_delayed(task)) {
		thread->moved_asleep_ns = task_rq(task)->clock;
		return 0;
	}
	thread_discount_sleep(thread, task);
	if (!views.throttling)
		return 0;
	wait = wait_of(thread, task, views.summaries ? bpf_ktime_get_ns() : 0);
	if (wait.runnable_ns <= thread->moved_ns)
		return 0;
	if (views.runq.blame && epoch && target_matches(task))
		blame_wait(task, thread, &wait, epoch, false);
	thread->moved_ns = wait.runnable_ns;
	thread->moved_throttled_ns = wait.throttled_ns;
	destination = task_cfs_rq_on(task, cpu);
	thread->throttle_queue = (__u64)destination;
	thread->throttle_base_ns = destination ? cfs_rq_throttled_ns(destination) : 0;
	return 0;
}

/* Returns the record if it is new. */
static __always_inline struct thread *enroll(struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread;

	if (!window || !task_tid(task) || task->flags & PF_EXITING || !target_names(task))
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		count_lost(LOST_NO_STORAGE);
	if (!thread || thread->id)
		return NULL;
	thread->dice = bpf_get_prandom_u32();
	thread->epoch = READ_ONCE(window->epoch);
	thread->since_ns = bpf_ktime_get_ns();
	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	thread->seen_delay = thread->run_delay = task_run_delay(task);
	thread->seen_waits = task->sched_info.pcount;
	if (views.states.enabled)
		states_mark(thread, task);
	sieve_add(task);
	barrier();
	thread->id = thread->since_ns ^ (__u64)task->pid << 42;
	return thread;
}

SEC("iter/task")
int enroll_all(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? enroll(task) : NULL;

	if (!thread)
		return 0;
	if (views.throttling)
		throttle_mark(thread, task);
	if (!task_is_on_cpu(task) && !thread->out_ns) {
		thread_begin_wait(thread, task, task->__state, thread->since_ns);
		if (views.states.enabled)
			states_wait_found(thread, task);
	}
	return 0;
}

/* Its wait for a first turn is in no class: it has no stack of its own yet. */
SEC("tp_btf/task_newtask")
int BPF_PROG(on_new, struct task_struct *task)
{
	struct thread *thread = enroll(task);

	if (thread)
		thread->out_ns = thread->since_ns;
	return 0;
}

/* Where "-- COMMAND" becomes a target. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	enroll(task);
	return 0;
}

/* This fires while iterators can still find the task, so one of the two always has its times. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread = thread_of(task);
	__u32 epoch;

	if (!window || !thread)
		return 0;
	/* Newer kernels can preempt this program. */
	WRITE_ONCE(thread->life, EXITING);
	barrier();
	epoch = READ_ONCE(window->epoch);
	if (views.states.counters)
		counters_charge(task);
	/* If its last switch in was missed, no switch out will come to show that. */
	if (thread->out_ns)
		gap_end_wait(thread, task, window, epoch, bpf_ktime_get_ns());
	times_advance(thread, task, &(struct wait){ .now_ns = bpf_ktime_get_ns() }, epoch);
	summary_send(thread, task, &thread->closed, epoch_before(epoch));
	summary_send(thread, task, &thread->open, epoch);
	barrier();
	thread->life = EXITED;
	return 0;
}
