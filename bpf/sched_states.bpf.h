/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The thread-state view: adds each span of a thread's life to one of asp-tsa's states. A run is
 * executing. A wait is in the state of its reason until it is woken, and then throttled or queued.
 */
#pragma once

#include "sched_locks.bpf.h"
#include "sched_reason.bpf.h"

/* Deep enough to reach a fault handler from the bottom of the block layer. */
#define REASON_STACK_SIZE (32 * sizeof(__u64))

/* Reasons that are not listed count as TSA_OTHER. */
static const __u8 state_of_reason[NR_WAIT_REASONS] = {
	[WAIT_PREEMPTED] = TSA_QUEUED, [WAIT_LOCK] = TSA_LOCK,     [WAIT_DISK] = TSA_DISK,
	[WAIT_PAGE_IN] = TSA_PAGE_IN,  [WAIT_SWAP] = TSA_SWAPPING, [WAIT_NETWORK] = TSA_NETWORK,
	[WAIT_POLL] = TSA_IDLE,        [WAIT_ACCEPT] = TSA_IDLE,   [WAIT_TIMER] = TSA_IDLE,
	[WAIT_CONDITION] = TSA_IDLE,   [WAIT_EVENT] = TSA_IDLE,
};

PERCPU_VARIABLE(struct kernel_stack) reason_stacks SEC(".maps");

#define CPU_COUNTERS                                         \
	struct {                                             \
		__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); \
		__uint(max_entries, 1);                      \
		__type(key, __u32);                          \
		__type(value, __u32);                        \
	}

/* One pinned group per CPU, which counts all the time or cannot be read. */
CPU_COUNTERS cpu_cycles SEC(".maps");
CPU_COUNTERS cpu_instructions SEC(".maps");

PERCPU_VARIABLE(__u64[NR_COUNTER_METERS]) last_readings SEC(".maps");

/* Charges this CPU's cycles and instructions to @task, which has had it since the last call. */
static __noinline void counters_charge(struct task_struct *task)
{
	__u64 *last = bpf_map_lookup_elem(&last_readings, &(__u32){ 0 });
	struct thread *thread = task->pid ? thread_of(task) : NULL;
	/* Some stable kernels refuse bpf_perf_event_read_value() to tracing programs. */
	__s64 now[NR_COUNTER_METERS] = {
		(__s64)bpf_perf_event_read(&cpu_cycles, BPF_F_CURRENT_CPU),
		(__s64)bpf_perf_event_read(&cpu_instructions, BPF_F_CURRENT_CPU),
	};

	if (!last || now[0] < 0 || now[1] < 0)
		return;
	for (int i = 0; i < NR_COUNTER_METERS; i++) {
		if (thread)
			thread->states.counted[i] += now[i] - last[i];
		last[i] = now[i];
	}
}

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
	__u64 share = span_ns < run_ns ? (span_ns << 16) / run_ns : 1 << 16;

	times->time_ns[TSA_EXECUTING] += span_ns;
	times->meters[METER_USER_NS] += (used.user_ns - thread->states.user_mark_ns) * share >> 16;
	times->meters[METER_SYSTEM_NS] +=
		(used.system_ns - thread->states.system_mark_ns) * share >> 16;
	if (!views.states.counters)
		return;
	for (int meter = METER_CYCLES; meter < NR_METERS; meter++)
		times->meters[meter] += thread->states.counted[meter - METER_CYCLES] * share >> 16;
}

/* Adds the span from @from_ns to @to_ns, all of it within the current wait. */
static __always_inline void states_add_wait(struct state_times *times, const struct thread *thread,
					    const struct run_delay *delay, __u64 from_ns,
					    __u64 to_ns)
{
	__u64 queued_ns, woke_ns, throttled_ns, reason = thread->wait.reason, state;

	queued_ns = delay->now_ns - min(delay->runnable_ns, delay->now_ns);
	woke_ns = clamp(queued_ns, from_ns, to_ns);
	throttled_ns = clamp(queued_ns + delay->throttled_ns, from_ns, to_ns) - woke_ns;
	times->time_ns[TSA_THROTTLED] += throttled_ns;
	times->time_ns[TSA_QUEUED] += to_ns - woke_ns - throttled_ns;
	barrier_var(reason);
	state = reason < NR_WAIT_REASONS ? state_of_reason[reason] : TSA_OTHER;
	barrier_var(state);
	if (state < NR_TSA_STATES)
		times->time_ns[state] += woke_ns - from_ns;
	if (views.states.locks && reason == WAIT_LOCK) {
		times->open_lock = thread->states.lock;
		times->open_lock_start_ns = thread->wait.start_ns;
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

static __always_inline void states_classify(struct thread *thread, struct task_struct *task,
					    __u32 code, enum caller caller)
{
	wait_classify(&thread->wait, task, code);
	if (views.states.locks)
		lock_identify(thread, task, caller);
}

/* The thread is leaving the CPU, whose memory is still its own. */
static __noinline void states_switch_out(void *ctx, struct thread *thread, struct task_struct *task,
					 bool matches)
{
	struct kernel_stack *stack;
	__u32 code = 0;

	states_mark(thread, task);
	if (!matches && thread->wait.state != TASK_RUNNING) {
		thread->wait.reason = WAIT_UNKNOWN;
		thread->states.lock.object.type = OBJECT_NONE;
		return;
	}
	if (state_is_uninterruptible(thread->wait.state)) {
		stack = bpf_map_lookup_elem(&reason_stacks, &(__u32){ 0 });
		if (stack && bpf_get_stack(ctx, stack, REASON_STACK_SIZE, 0) > 0)
			code = code_kinds_on(stack);
	}
	states_classify(thread, task, code, IN_HOOK);
	if (views.states.locks && thread->states.lock.object.type == OBJECT_FUTEX) {
		futex_find_holder(&thread->states.lock, task);
		futex_announce(thread, task);
	}
}

/* The same for a wait that began before tracing did. Only init_threads() calls it. */
static __noinline void states_wait_found(struct thread *thread, struct task_struct *task)
{
	static struct kernel_stack stack;
	__u32 code = 0;

	if (state_is_uninterruptible(thread->wait.state) &&
	    bpf_get_task_stack(task, &stack, REASON_STACK_SIZE, 0) > 0)
		code = code_kinds_on(&stack);
	states_classify(thread, task, code, IN_ITERATOR);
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
