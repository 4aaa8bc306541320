/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The history view: while asp-why is following requests, it gets every wait of every thread, the
 * target's or not, together with who ended it.
 */
#pragma once

#include "sched_locks.bpf.h"
#include "sched_reason.bpf.h"

/* A thread can be woken on its way to sleep, a little before it leaves the CPU. */
#define EARLY_WAKING_NS 50000
/* A shorter wait is not worth the look at its file's path. */
#define NAMED_FILE_NS 500000

PERCPU_VARIABLE(bool) in_hrtimer SEC(".maps");

static __always_inline void history_note_hrtimer(bool running)
{
	bool *flag = bpf_map_lookup_elem(&in_hrtimer, &(__u32){ 0 });

	if (flag)
		*flag = running;
}

/*
 * Interrupts and softirqs have a stack of their own, and @ctx lies on whichever is in use. Only
 * one that comes from user mode may borrow the task's, which is then in no system call.
 */
static __always_inline bool is_in_interrupt(void *ctx, struct task_struct *task)
{
	struct pt_regs *regs = task_regs(task);
	__u64 bottom = (__u64)BPF_CORE_READ(task, stack), top = (__u64)regs;

	barrier_var(top);
	if ((__u64)ctx < bottom)
		return true;
	if ((__u64)ctx > top)
		return true;
	return syscall_number(regs) < 0 && !(task->flags & (PF_EXITING | PF_NO_USER_CODE));
}

/* Runs in the waker. A kernel thread only does what an interrupt has left to it. */
static __always_inline void history_waking(void *ctx, struct thread *thread)
{
	const bool *timer = bpf_map_lookup_elem(&in_hrtimer, &(__u32){ 0 });
	struct task_struct *waker = bpf_get_current_task_btf();

	thread->history.woken_ns = bpf_ktime_get_ns();
	if (waker->flags & PF_KTHREAD || is_in_interrupt(ctx, waker))
		thread->history.waker =
			(struct waker){ .kind = timer && *timer ? WAKER_TIMER : WAKER_INTERRUPT };
	else
		thread->history.waker = (struct waker){ WAKER_THREAD, task_tid(waker) };
}

/* A new thread's history goes on in its parent's. */
static __always_inline void history_birth(struct thread *thread)
{
	thread->history.woken_ns = thread->since_ns;
	thread->history.waker =
		(struct waker){ WAKER_THREAD, task_tid(bpf_get_current_task_btf()) };
	thread->history.is_new = true;
}

/*
 * One reading for both threads: asp-why tells by it that one took the other's place. It is kept in
 * their records, since on Linux 6.1 the switch hook has no BPF stack to spare.
 */
static __always_inline void history_time_switch(struct thread *leaving, struct thread *arriving)
{
	__u64 now_ns = READ_ONCE(following) ? bpf_ktime_get_ns() : 0;

	if (leaving)
		leaving->history.switch_ns = now_ns;
	if (arriving)
		arriving->history.switch_ns = now_ns;
}

/* What asp-why needs beyond the reason. @task must still be in the call that it waits in. */
static __always_inline void history_classify(struct wait_record *record, struct task_struct *task)
{
	struct wait *wait = &record->wait;
	struct call call;

	/* Thread states have seen its kernel stack too, if it is of the target. */
	if (!views.states.enabled || wait->reason == WAIT_UNKNOWN)
		wait_classify(wait, task, 0);
	if (wait->reason != WAIT_POLL)
		return;
	call = call_of(task);
	for (int i = 0; i < NR_EVENT_LOOP_CALLS; i++)
		record->flags |= call.number == rules.event_loop_calls[i] ? WAIT_IN_EVENT_LOOP : 0;
	/* Older interpreters sleep in select() or poll() on nothing. */
	if (!(record->flags & WAIT_IN_EVENT_LOOP) && !call.args[0])
		wait->reason = WAIT_TIMER;
}

static __always_inline bool wait_is_on_file(const struct wait *wait)
{
	return (wait->object.type == OBJECT_FD && wait->reason == WAIT_DISK) ||
	       (wait->object.type >= OBJECT_FLOCK && wait->object.type <= OBJECT_OFD_LOCK);
}

static __always_inline void history_describe(struct wait_record *record,
					     const struct thread *thread, struct task_struct *task)
{
	record->kind = RECORD_WAIT;
	record->pid = task_pid(task);
	record->wait = thread->wait;
	record->wait.start_ns = history_wait_start(thread);
	record->flags = (thread->history.is_new ? WAIT_IS_FIRST : 0) |
			(thread->history.follows_lost ? WAIT_FOLLOWS_LOST : 0);
	record->other_tid = 0;
	record->file = record->throttled_ns = 0;
	task_label_fill(&record->label, task, BY_TID);
	task_label_fill(&record->process, task, BY_PID);
}

static __always_inline bool history_was_woken(const struct thread *thread)
{
	return (thread->wait.state != TASK_RUNNING || thread->history.is_new) &&
	       thread->history.woken_ns + EARLY_WAKING_NS >= history_wait_start(thread);
}

/* @task is getting the CPU from @prev, or with none, got it while the probe was not looking. */
static __noinline void history_wait_ended(struct thread *thread, struct task_struct *task,
					  struct task_struct *prev, const struct run_delay *delay)
{
	struct wait_record *record = ring_reserve(&sched_ring, sizeof(*record));
	struct wait *wait;

	if (!record) {
		thread->history.follows_lost = true;
		history_lost_ns = delay->now_ns;
		return;
	}
	wait = &record->wait;
	history_describe(record, thread, task);
	thread->history.follows_lost = false;
	wait->running_ns = max(delay->now_ns, wait->start_ns);
	if (history_was_woken(thread)) {
		wait->woken_ns = clamp(thread->history.woken_ns, wait->start_ns, wait->running_ns);
		wait->waker = thread->history.waker;
	} else {
		wait->woken_ns = max(wait_woken_ns(wait, task, delay), wait->start_ns);
		wait->waker = (struct waker){};
	}
	record->throttled_ns = delay->throttled_ns;
	if (prev) {
		record->other_tid = task_tid(prev);
		history_classify(record, task);
		if (wait->woken_ns - wait->start_ns >= NAMED_FILE_NS && wait_is_on_file(wait))
			record->file = open_file_note(task, (__u64)task_file(task, wait->object.id),
						      IN_HOOK);
	}
	ring_submit(record);
}

static __always_inline void history_switch_in(struct thread *thread, struct task_struct *task,
					      struct task_struct *prev,
					      const struct run_delay *delay)
{
	if (READ_ONCE(following))
		history_wait_ended(thread, task, prev, delay);
	thread->history.start_ns = thread->history.woken_ns = 0;
	thread->history.is_new = false;
}

/* Writes every thread, with the wait that it is in, if any. */
SEC("iter/task")
int list_open_waits(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;
	struct wait_record record = {};
	struct wait *wait = &record.wait;
	struct lock_wait lock = {};
	__u64 file;

	if (!task || !thread || task->flags & PF_KTHREAD)
		return 0;
	history_describe(&record, thread, task);
	wait->running_ns = 0;
	wait->waker = (struct waker){};
	wait->woken_ns = wait->state == TASK_RUNNING ? wait->start_ns : 0;
	if (history_was_woken(thread)) {
		wait->woken_ns = max(thread->history.woken_ns, wait->start_ns);
		wait->waker = thread->history.waker;
	}
	if (wait->start_ns)
		history_classify(&record, task);
	if (wait->start_ns && wait_is_on_file(wait)) {
		file = (__u64)task_file(task, wait->object.id);
		lock.object = wait->object;
		record.file = open_file_note(task, file, IN_ITERATOR);
		if (wait->reason == WAIT_LOCK)
			file_lock_find_holder(&lock, file, (__u64)BPF_CORE_READ(task, thread_pid));
		record.other_tid = lock.holder.tid;
	} else if (views.states.locks && thread->states.lock.object.type == OBJECT_FUTEX) {
		record.other_tid = thread->states.lock.holder.tid;
	}
	bpf_seq_write(ctx->meta->seq, &record, sizeof(record));
	return 0;
}
