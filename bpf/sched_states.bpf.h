/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The thread-state view: files each span of a thread's life under what it was doing. */
#pragma once

#include "sched_reason.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct reason_stack);
} reason_stacks SEC(".maps");

TALLY(struct lock_key, struct lock_value, 1) lock_waits SEC(".maps");

/* As the kernel's tick has counted it. */
struct cpu_time {
	__u64 user_ns;
	__u64 system_ns;
};

static __always_inline struct cpu_time task_cpu_time(struct task_struct *task)
{
	return (struct cpu_time){ task->utime, task->stime };
}

/* A run that an epoch's edge cuts through is shared out by time. */
static __always_inline void states_add_run(struct state_times *times, const struct thread *thread,
					   struct cpu_time used, __u64 span_ns, __u64 run_ns)
{
	const struct thread_states *states = &thread->states;
	__u64 share = span_ns < run_ns ? (span_ns << 16) / run_ns : 1 << 16;

	times->time_ns[TIME_EXECUTING] += span_ns;
	times->meters[METER_USER_NS] += (used.user_ns - states->user_mark_ns) * share >> 16;
	times->meters[METER_SYSTEM_NS] += (used.system_ns - states->system_mark_ns) * share >> 16;
	if (!views.states.counters)
		return;
	for (int meter = METER_CYCLES; meter < NR_METERS; meter++)
		times->meters[meter] += states->counted[meter - METER_CYCLES] * share >> 16;
}

/* Adds the span from @from_ns to @to_ns, all of it within @wait. */
static __always_inline void states_add_wait(struct state_times *times, const struct thread *thread,
					    const struct wait *wait, __u64 from_ns, __u64 to_ns)
{
	__u64 queued_ns, woke_ns, throttled_ns, reason = thread->states.reason;

	queued_ns = wait->now_ns - min(wait->runnable_ns, wait->now_ns);
	woke_ns = clamp(queued_ns, from_ns, to_ns);
	throttled_ns = clamp(queued_ns + wait->throttled_ns, from_ns, to_ns) - woke_ns;
	times->time_ns[TIME_THROTTLED] += throttled_ns;
	times->time_ns[TIME_QUEUED] += to_ns - woke_ns - throttled_ns;
	if (thread->wait_state == TASK_RUNNING)
		reason = TIME_QUEUED;
	barrier_var(reason);
	if (reason < NR_TIME_KINDS)
		times->time_ns[reason] += woke_ns - from_ns;
	if (views.states.locks && reason == TIME_LOCK) {
		times->open_lock = thread->states.lock;
		times->open_lock_began_ns = thread->out_ns;
		times->open_lock_ns = woke_ns - from_ns;
	}
}

/* Once the thread's time so far has been added. */
static __always_inline void states_mark(struct thread *thread, struct task_struct *task)
{
	thread->states.user_mark_ns = task->utime;
	thread->states.system_mark_ns = task->stime;
	if (views.states.counters)
		__builtin_memset(thread->states.counted, 0, sizeof(thread->states.counted));
}

/* The thread is leaving the CPU, whose memory is still its own. */
static __noinline void states_wait_begun(void *ctx, struct thread *thread, struct task_struct *task,
					 bool matches)
{
	struct thread_states *states = &thread->states;
	struct reason_stack *stack;
	struct mutex_head mutex;

	states_mark(thread, task);
	states->reason = TIME_OTHER;
	states->lock = (struct lock_wait){};
	if (thread->wait_state == TASK_RUNNING || !matches)
		return;
	if (state_is_uninterruptible(thread->wait_state)) {
		stack = bpf_map_lookup_elem(&reason_stacks, &(__u32){ 0 });
		if (stack && bpf_get_stack(ctx, stack, sizeof(*stack), 0) > 0)
			states->reason = reason_of_stack(stack);
	}
	if (states->reason == TIME_OTHER)
		states->reason = reason_of_call(task, thread->wait_state, &states->lock);
	if (views.states.locks && states->lock.address &&
	    !bpf_probe_read_user(&mutex, sizeof(mutex), (void *)states->lock.address))
		states->lock.holder = mutex_holder(&mutex, states->lock.flags);
}

/* The same for a wait that began before tracing did. For the iterator that enrolls threads. */
static __noinline void states_wait_found(struct thread *thread, struct task_struct *task)
{
	static struct reason_stack stack;
	__u32 state = thread->wait_state, reason = TIME_OTHER;

	if (state_is_uninterruptible(state) &&
	    bpf_get_task_stack(task, &stack, sizeof(stack), 0) > 0)
		reason = reason_of_stack(&stack);
	if (reason == TIME_OTHER)
		reason = reason_of_call(task, state, &thread->states.lock);
	thread->states.reason = reason;
}

/* Moves a wait for a lock, which states_add_wait() has just left open, to the tally. */
static __noinline void states_lock_wait_ended(struct thread *thread)
{
	struct state_times *times = &thread->open.states;
	struct lock_key key = { thread->epoch, 0, thread->id, times->open_lock };
	struct lock_value *value;

	if (!key.lock.address)
		return;
	times->open_lock.address = 0;
	value = times->open_lock_ns ? tally_get(&lock_waits, &key) : NULL;
	if (!value)
		return;
	value->time_ns += times->open_lock_ns;
	value->waits++;
}

static __noinline void states_describe(struct thread_facts *facts, struct task_struct *task)
{
	struct pid *pid = task->thread_pid;

	task_label_fill(&facts->process, task, BY_PID);
	facts->life_user_ns = task->utime;
	facts->life_system_ns = task->stime;
	if (!views.states.locks)
		return;
	facts->inner.pidns = pid->level == target.pidns_level ? 0 : task_pidns(task);
	facts->inner.tid = pid_in_namespace(pid, (__u64)task_pid_namespace(task), pid->level);
}
