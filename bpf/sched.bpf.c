// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * The scheduler probe. It follows each thread's waits (sched_wait.h) from one program on
 * sched_switch: a wait begins in switch_out() and ends in switch_in(). Those two call the views:
 *
 *	sched_runq.bpf.h	asp-runqlat	how long waits spent on a run queue
 *	sched_offcpu.bpf.h	asp-offcpu	a sample of the waits, with their stacks
 *	sched_states.bpf.h	asp-tsa		the sum of the waits by their reason
 *	sched_history.bpf.h	asp-why		every wait, and who ended it
 *
 * `views` is constant by the time of loading, so the verifier removes a view that is off. The other
 * hooks here make each thread's record, follow it between run queues, and report its exit.
 */
#include "sched_runq.bpf.h"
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

	if (timed && thread->wait.start_ns)
		missed_switch_in(thread, task, window, epoch, now_ns);
	if (views.throttling)
		throttle_mark(thread, task);
	if (!timed)
		return;
	matches = task_is_target(task);
	times_end_run(thread, task, now_ns, epoch, matches);
	thread_begin_wait(thread, task, state, now_ns);
	if (views.history)
		thread->history.start_ns = thread->history.switch_ns;
	if (views.states.enabled)
		states_switch_out(ctx, thread, task, matches);
	if (views.offcpu.enabled && (matches || task_is_dependency(task)))
		offcpu_switch_out(ctx, thread, task);
}

/* Fills in @delay, the part of the wait that was for a CPU. */
static __always_inline void end_queueing(struct thread *thread, struct task_struct *task,
					 struct task_struct *prev, struct run_delay *delay,
					 __u32 epoch, bool matches)
{
	bool timed = thread_discount_sleep(thread, task);

	*delay = run_delay_of(thread, task, delay->now_ns);
	/* The kernel counts no wait for a task preempted on its way to sleep. */
	if (views.runq.enabled && timed && matches && epoch_is_open(epoch) &&
	    task->sched_info.last_queued)
		runq_wait_ended(task, prev, thread, delay, epoch, true);
	thread->queue.run_delay += delay->runnable_ns;
	thread->runq.seen_delay = thread->queue.run_delay;
	thread->runq.seen_waits = task->sched_info.pcount + !!task->sched_info.last_queued;
	if (views.throttling)
		thread->throttle.moved_ns = thread->throttle.moved_throttled_ns = 0;
}

static __always_inline void switch_in(void *ctx, struct thread *thread, struct task_struct *task,
				      struct task_struct *prev, const struct window *window,
				      __u32 epoch, __u64 now_ns)
{
	struct run_delay delay = { .now_ns = now_ns };
	bool matches = task_is_target(task);
	__u64 offcpu_ns;

	if (views.runq.enabled || views.throttling)
		end_queueing(thread, task, prev, &delay, epoch, matches);
	if (!views.summaries || thread->life != ALIVE)
		return;
	if (!thread->wait.start_ns)
		missed_switch_out(thread, task, window, epoch, now_ns);
	offcpu_ns = times_end_wait(thread, task, window, &delay, epoch, matches);
	/* After the window, a wait that it closed on still needs its stack. */
	if (views.offcpu.enabled &&
	    (offcpu_ns || thread->closed.open_wait == thread->wait.start_ns ||
	     (!matches && epoch_is_open(epoch) && task_is_dependency(task))))
		offcpu_switch_in(ctx, thread, task, window, &delay, offcpu_ns);
	if (views.states.locks && thread->open.states.open_lock.object.type)
		lock_wait_ended(thread, task);
	if (views.history) {
		delay.now_ns = thread->history.switch_ns ?: delay.now_ns;
		history_switch_in(thread, task, prev, &delay);
	}
	thread->wait.start_ns = 0;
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
	if (views.history)
		history_time_switch(leaving, arriving);
	now_ns = views.summaries ? switch_clock(task_rq(next), epoch) : 0;
	if (leaving)
		switch_out(ctx, leaving, prev, switch_out_state(ctx, preempt, prev), window, epoch,
			   thread_time(leaving, now_ns));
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

/* Three ways into a thread that has just resumed, best first. At most one is loaded. */
SEC("tp_btf/irq_work_entry")
int on_self_ipi(void *ctx)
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
	    task_is_target(task))
		offcpu_waking(ctx, thread, window);
	return 0;
}

/* These three are attached only while asp-why is following. */
SEC("tp_btf/sched_waking")
int BPF_PROG(note_waker, struct task_struct *task)
{
	struct thread *thread = thread_of(task);

	if (thread)
		history_waking(ctx, thread);
	return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int on_timer_entry(void *ctx)
{
	history_note_hrtimer(true);
	return 0;
}

SEC("tp_btf/hrtimer_expire_exit")
int on_timer_exit(void *ctx)
{
	history_note_hrtimer(false);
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
	struct run_delay delay;

	if (!thread)
		return 0;
	if (task_is_delayed(task)) {
		thread->queue.moved_asleep_ns = task_rq(task)->clock;
		return 0;
	}
	thread_discount_sleep(thread, task);
	if (!views.throttling)
		return 0;
	delay = run_delay_of(thread, task, views.summaries ? bpf_ktime_get_ns() : 0);
	if (delay.runnable_ns <= thread->throttle.moved_ns)
		return 0;
	if (views.runq.blame && epoch && task_is_target(task))
		blame_wait(task, thread, &delay, epoch, false);
	thread->throttle.moved_ns = delay.runnable_ns;
	thread->throttle.moved_throttled_ns = delay.throttled_ns;
	destination = task_cfs_rq_on(task, cpu);
	thread->throttle.cfs_rq = (__u64)destination;
	thread->throttle.base_ns = destination ? cfs_rq_throttled_ns(destination) : 0;
	return 0;
}

static __always_inline void thread_take_id(struct thread *thread, struct task_struct *task)
{
	thread->wait.tid = task_tid(task);
	barrier();
	thread->wait.thread = thread->since_ns ^ (__u64)task->pid << 42;
}

/* Returns the record if it is new. */
static __always_inline struct thread *thread_create(struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread;

	if (!window || !task_tid(task) || task->flags & PF_EXITING)
		return NULL;
	if (target_names(task))
		tid_filter_add(task);
	else if (!views.history)
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		count_lost(LOST_NO_STORAGE);
	if (!thread || thread->wait.thread)
		return NULL;
	thread->offcpu.random = bpf_get_prandom_u32();
	thread->epoch = READ_ONCE(window->epoch);
	thread->since_ns = bpf_ktime_get_ns();
	thread->runtime_mark_ns = task->se.sum_exec_runtime;
	thread->runq.seen_delay = thread->queue.run_delay = task_run_delay(task);
	thread->runq.seen_waits = task->sched_info.pcount;
	if (views.states.enabled)
		states_mark(thread, task);
	thread_take_id(thread, task);
	return thread;
}

SEC("iter/task")
int init_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? thread_create(task) : NULL;

	if (!thread)
		return 0;
	if (views.throttling)
		throttle_mark(thread, task);
	if (!task_is_on_cpu(task) && !thread->wait.start_ns) {
		thread_begin_wait(thread, task, task->__state, thread->since_ns);
		if (views.states.enabled)
			states_wait_found(thread, task);
	}
	return 0;
}

/* Its wait for a first turn is not for the off-CPU view: it has no stack of its own yet. */
SEC("tp_btf/task_newtask")
int BPF_PROG(on_new, struct task_struct *task)
{
	struct thread *thread = thread_create(task);

	if (!thread)
		return 0;
	thread->wait.start_ns = thread->since_ns;
	if (views.states.enabled)
		thread->wait.reason = WAIT_PREEMPTED;
	if (views.history)
		history_birth(thread);
	return 0;
}

/* Where "-- COMMAND" becomes a target. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	thread_create(task);
	return 0;
}

/* Sends the current task's times so far, and leaves it EXITING. */
static __always_inline void send_last_times(struct thread *thread, struct task_struct *task,
					    const struct window *window)
{
	__u32 epoch;

	/* Newer kernels can preempt the caller. */
	WRITE_ONCE(thread->life, EXITING);
	barrier();
	epoch = READ_ONCE(window->epoch);
	if (views.states.counters)
		counters_charge(task);
	/* If its last switch in was missed, no switch out will come to show that. */
	if (thread->wait.start_ns)
		missed_switch_in(thread, task, window, epoch, bpf_ktime_get_ns());
	times_advance(thread, task, &(struct run_delay){ .now_ns = bpf_ktime_get_ns() }, epoch);
	summary_send(thread, task, &thread->closed, epoch_before(epoch));
	summary_send(thread, task, &thread->open, epoch);
	barrier();
}

/*
 * A thread that calls exec takes over its leader's TID, which has times of its own until then. So
 * it ends under its old TID and starts afresh. This fires just after, while it has its old name.
 */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread = thread_of(task);

	if (!window || !thread || thread->life != ALIVE || thread->wait.tid == task_tid(task) ||
	    task != bpf_get_current_task_btf())
		return 0;
	send_last_times(thread, task, window);
	thread->open = thread->closed = (struct thread_times){};
	if (views.states.enabled)
		states_mark(thread, task);
	thread_take_id(thread, task);
	barrier();
	thread->life = ALIVE;
	return 0;
}

/* This fires while iterators can still find the task, so one of the two always has its times. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	const struct window *window = window_get();
	struct thread *thread = thread_of(task);

	if (!window || !thread)
		return 0;
	send_last_times(thread, task, window);
	thread->life = EXITED;
	return 0;
}
