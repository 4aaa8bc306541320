/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The off-CPU view. Every wait is timed, but a stack costs too much to take for each. So about one
 * is taken for each period of time waited: a wait of length d is sampled with a chance of
 * min(1, d / period), and asp weighs it by the inverse.
 *
 * The stack is taken as the thread resumes, when the wait's length is known. sched_switch still
 * runs in the previous task, so it leaves the sample in `resuming` for a second hook. Threads that
 * never resume are found by an iterator, and asp reads their stacks from the process.
 */
#pragma once

#include "sched_files.bpf.h"
#include "sched_reason.bpf.h"

#define BACKOFF_HALF_LIFE_BITS 29

/* Set by asp as it runs, to keep to its budget. With 0, every stack is taken. */
__u64 period_ns;

/* Set by asp for each pass over the sleepers: which to describe, and how to sample them. */
__u64 sleepers_since_ns;
__u64 sleepers_period_ns;

/* Handed from sched_switch to the hook that follows it, in the context of the next task. */
PERCPU_VARIABLE(struct wait_sample) resuming SEC(".maps");

/* See sys/self_ipi.h. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} self_ipi_events SEC(".maps");

/* For asp: a CPU has come online, and has no such event yet. */
bool needs_self_ipi;

static __always_inline bool offcpu_wants_state(struct task_struct *task, __u32 state)
{
	const volatile struct state_filter *filter = &views.offcpu.states;

	if (!filter->enabled)
		return true;
	if (state == TASK_RUNNING)
		return filter->preempted;
	return state & filter->mask ||
	       (state_is_uninterruptible(state) || task_in_iowait(task) ? filter->io
									: filter->sleep);
}

static __always_inline bool offcpu_wants_thread(struct task_struct *task)
{
	return views.offcpu.threads == THREADS_ALL ||
	       !!(task->flags & PF_KTHREAD) == (views.offcpu.threads == THREADS_KERNEL);
}

/* A wait's length counts from the window's opening: what came before is unknown. */
static __always_inline __u64 wait_length(const struct thread *thread, const struct window *window,
					 __u64 until_ns)
{
	__u64 from_ns = max(thread->wait.start_ns, window->opened_ns);

	return until_ns > from_ns ? until_ns - from_ns : 0;
}

/* Whether the wait that @thread is in counts, having lasted @length_ns. */
static __always_inline bool offcpu_wants_wait(const struct thread *thread, __u64 length_ns)
{
	return views.offcpu.enabled && thread->wait.start_ns && thread->offcpu.wanted &&
	       length_ns >= views.offcpu.min_ns && length_ns <= views.offcpu.max_ns;
}

/* Knuth's linear congruential generator, which takes no helper call. */
static __always_inline __u32 next_random(struct thread *thread)
{
	thread->offcpu.random = thread->offcpu.random * 6364136223846793005 + 1442695040888963407;
	return thread->offcpu.random >> 32;
}

/* True with a chance of min(1, @weight_ns / @period). */
static __always_inline bool is_drawn(__u32 random, __u64 weight_ns, __u64 period)
{
	/* The period stays below 2^40, so this cannot overflow. */
	return weight_ns >= period || (random >> 8) * period >> 24 < weight_ns;
}

/*
 * A thread's thousandth sample in a second tells far less than its tenth, so a thread backs off:
 * each sample lengthens its own period, which halves twice a second. The number of its samples
 * then grows as the square root of the time that it waits.
 */
static __always_inline __u64 offcpu_period(struct thread *thread)
{
	__u64 slot = thread->since_ns >> BACKOFF_HALF_LIFE_BITS, period = READ_ONCE(period_ns);

	thread->offcpu.backoff_ns >>= min(slot - thread->offcpu.backoff_slot, 63);
	thread->offcpu.backoff_slot = slot;
	return max(period, thread->offcpu.backoff_ns);
}

/* Whether to sample the current wait. A filling ring raises the period before asp can react. */
static __always_inline bool offcpu_decide(struct thread *thread, __u64 weight_ns)
{
	__u64 period = offcpu_period(thread), fill, raised;

	/* Every wait that the window closes on is taken, whatever the budget. */
	if (thread->epoch & WINDOW_CLOSED)
		period = min(period, MIN_PERIOD_NS);
	thread->offcpu.decided_wait = thread->wait.start_ns;
	thread->offcpu.weight_ns = weight_ns;
	thread->offcpu.sampled = is_drawn(next_random(thread), weight_ns, period);
	if (!thread->offcpu.sampled)
		return false;
	thread->offcpu.period_ns = period;
	thread->offcpu.backoff_ns += views.offcpu.backoff_step_ns;
	fill = period ? ring_fill(&sched_ring) : 0;
	if (fill < 16)
		return true;
	raised = min(period << (fill - 16) / 2, 1ULL << 39);
	thread->offcpu.period_ns = raised;
	thread->offcpu.sampled = is_drawn(next_random(thread), max(weight_ns, period), raised);
	return thread->offcpu.sampled;
}

static __always_inline void wait_sample_fill(struct wait_sample *sample, __u32 kind,
					     const struct thread *thread, struct task_struct *task)
{
	sample->kind = kind;
	sample->epoch = thread->epoch;
	sample->wait = thread->wait;
	sample->history_start_ns = history_wait_start(thread);
	sample->time_ns = sample->file = 0;
	sample->weight_ns = thread->offcpu.weight_ns;
	sample->period_ns = thread->offcpu.period_ns;
	sample->spans_edge = false;
	sample->of_dependency = target.has_dependencies && !task_is_target(task);
	task_key_fill(&sample->task, task, target.by | BY_COMM | BY_PID);
	sample->task.short_lived = task_is_short_lived(task);
}

/* Not static, so that it is verified once and not for each size of record. */
__noinline int offcpu_classify_current(struct wait_sample *sample, const struct stack_sample *stack)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!views.offcpu.enabled || !sample || !stack)
		return 0;
	wait_classify_sample(&sample->wait, task, stack);
	sample->file = storage_wait_note(task, sample->wait.reason, IN_HOOK);
	return 0;
}

/* The fallback, CAPTURE_SWITCH_OUT, has to decide now, and goes by the thread's recent waits. */
static __always_inline void offcpu_switch_out(void *ctx, struct thread *thread,
					      struct task_struct *task)
{
	struct wait_sample *sample;

	if (views.offcpu.capture_point != CAPTURE_SWITCH_OUT || !epoch_is_open(thread->epoch) ||
	    !thread->offcpu.wanted || !offcpu_decide(thread, thread->offcpu.usual_wait_ns ?: ~0ULL))
		return;
	sample = stack_capture(&sched_ring, ctx, sizeof(*sample));
	if (!sample)
		return;
	wait_sample_fill(sample, RECORD_WAIT_BEGUN, thread, task);
	offcpu_classify_current(sample, (void *)(sample + 1));
	stack_submit(sample, sizeof(*sample));
}

/* Runs in the waker. The wait's own stack follows this decision, so that the two come in pairs. */
static __always_inline void offcpu_waking(void *ctx, struct thread *thread,
					  const struct window *window)
{
	__u64 length_ns = wait_length(thread, window, bpf_ktime_get_ns());
	__u64 start_ns = thread->wait.start_ns;
	struct wait_sample *sample;

	if (!start_ns || !thread->offcpu.wanted)
		return;
	if (views.offcpu.capture_point == CAPTURE_RESUME)
		offcpu_decide(thread, length_ns);
	if (!(thread->offcpu.decided_wait == start_ns && thread->offcpu.sampled) &&
	    thread->offcpu.caught_wait != start_ns)
		return;
	sample = stack_capture(&sched_ring, ctx, sizeof(*sample));
	if (!sample)
		return;
	thread->wait.waker = waker_classify((void *)(sample + 1));
	wait_sample_fill(sample, RECORD_WAKER, thread, bpf_get_current_task_btf());
	stack_submit(sample, sizeof(*sample));
}

/* Short waits have other samples to stand for them. */
static __always_inline void offcpu_stack_lost(struct thread *thread, const struct wait_sample *wait)
{
	if (wait->weight_ns >= wait->period_ns)
		thread->open.lost_ns += wait->time_ns;
}

/* Interrupts are off until the switch is done, so this one lands in the thread that resumes. */
static __always_inline void offcpu_send_self_ipi(void *ctx, struct thread *thread,
						 struct wait_sample *pending)
{
	__u32 nothing = 0;

	thread->offcpu.ipi_sent_ns = bpf_ktime_get_ns();
	if (!bpf_perf_event_output(ctx, &self_ipi_events, BPF_F_CURRENT_CPU, &nothing,
				   sizeof(nothing)))
		return;
	needs_self_ipi = true;
	pending->kind = RECORD_NONE;
	offcpu_stack_lost(thread, pending);
	count_lost(LOST_UNSEEN);
}

/* @time_ns is the part of the wait that lies in the current epoch. */
static __always_inline void offcpu_switch_in(void *ctx, struct thread *thread,
					     struct task_struct *task, const struct window *window,
					     const struct run_delay *delay, __u64 time_ns)
{
	__u64 length_ns = wait_length(thread, window, delay->now_ns);
	bool decided = thread->offcpu.decided_wait == thread->wait.start_ns;
	bool caught = thread->offcpu.caught_wait == thread->wait.start_ns;
	bool needs_stack = false;
	struct wait_sample *sample;

	if (views.offcpu.capture_point == CAPTURE_SWITCH_OUT) {
		thread->offcpu.usual_wait_ns = (thread->offcpu.usual_wait_ns * 7 + length_ns) / 8;
		caught |= decided && thread->offcpu.sampled;
	} else {
		/* The wait for a CPU after the wakeup may have made a short wait a long one. */
		if (decided && length_ns >= offcpu_period(thread) &&
		    thread->offcpu.weight_ns < length_ns / 2)
			decided = false;
		needs_stack = decided ? thread->offcpu.sampled : offcpu_decide(thread, length_ns);
	}
	if (needs_stack) {
		sample = bpf_map_lookup_elem(&resuming, &(__u32){ 0 });
		if (sample && sample->kind != RECORD_NONE)
			count_lost(LOST_UNSEEN);
	} else {
		sample = caught ? ring_reserve(&sched_ring, sizeof(*sample)) : NULL;
	}
	if (!sample)
		return;
	wait_sample_fill(sample, RECORD_WAIT_ENDED, thread, task);
	sample->wait.woken_ns = wait_woken_ns(&thread->wait, task, delay);
	sample->wait.running_ns = delay->now_ns;
	sample->time_ns = time_ns;
	sample->spans_edge = time_ns < length_ns;
	if (!needs_stack)
		ring_submit(sample);
	else if (views.offcpu.self_ipi)
		offcpu_send_self_ipi(ctx, thread, sample);
}

/* A thread that has just got the CPU back still has the stack that it slept with. */
static __always_inline int offcpu_resumed(void *ctx)
{
	struct wait_sample *pending = bpf_map_lookup_elem(&resuming, &(__u32){ 0 }), *sample;
	struct stack_sample *stack;
	struct thread *thread;

	if (!pending || pending->kind == RECORD_NONE)
		return 0;
	pending->kind = RECORD_NONE;
	thread = thread_of(bpf_get_current_task_btf());
	if (!thread || thread->wait.thread != pending->wait.thread) {
		count_lost(LOST_UNSEEN); /* the hook did not fire while that thread had the CPU */
		return 0;
	}
	sample = stack_capture(&sched_ring, ctx, sizeof(*sample));
	if (!sample) {
		offcpu_stack_lost(thread, pending);
		return 0;
	}
	*sample = *pending;
	sample->kind = RECORD_WAIT_SAMPLE;
	stack = (void *)(sample + 1);
	stack->flags |= STACK_RESUMED;
	offcpu_classify_current(sample, stack);
	if (views.offcpu.self_ipi)
		stack->cost_ns += stack->time_ns - thread->offcpu.ipi_sent_ns;
	stack_submit(sample, sizeof(*sample));
	return 0;
}

/* Writes the process of each traced thread that has a user side. */
SEC("iter/task")
int list_processes(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u32 pid;

	if (!task || !task->mm || !live_thread(ctx) || !task_is_target(task))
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
	__u64 start_ns, length_ns;

	if (!window || !task || !thread)
		return 0;
	start_ns = READ_ONCE(thread->wait.start_ns);
	length_ns = wait_length(thread, window, bpf_ktime_get_ns());
	if (start_ns > sleepers_since_ns || start_ns == thread->offcpu.caught_wait ||
	    !offcpu_wants_wait(thread, length_ns) ||
	    !(task_is_target(task) || task_is_dependency(task)) ||
	    !is_drawn(bpf_get_prandom_u32(), length_ns, sleepers_period_ns))
		return 0;
	thread->offcpu.described_wait = start_ns;
	wait_sample_fill(&sleeper.sample, RECORD_WAIT_BEGUN, thread, task);
	sleeper.sample.wait.start_ns = start_ns;
	sleeper.sample.weight_ns = length_ns;
	sleeper.sample.period_ns = sleepers_period_ns;
	stack_describe_sleeper(&sleeper.stack, task);
	wait_classify_sample(&sleeper.sample.wait, task, &sleeper.stack);
	sleeper.sample.file = storage_wait_note(task, sleeper.sample.wait.reason, IN_ITERATOR);
	bpf_seq_write(ctx->meta->seq, &sleeper, sizeof(sleeper));
	return 0;
}

/* Writes the threads that have not run since they were described: what asp read is theirs. */
SEC("iter/task")
int confirm_sleepers(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);

	if (!thread || !thread->offcpu.described_wait)
		return 0;
	/* A write that does not fit is run again. */
	if (thread->offcpu.described_wait == READ_ONCE(thread->wait.start_ns)) {
		if (bpf_seq_write(ctx->meta->seq, &thread->wait.thread,
				  sizeof(thread->wait.thread)))
			return 0;
		thread->offcpu.caught_wait = thread->offcpu.described_wait;
	}
	thread->offcpu.described_wait = 0;
	return 0;
}
