/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The off-CPU view. Every wait is timed, but walking stacks is dear, so a wait of length d has its
 * stack taken with a chance of min(1, d / quantum), and asp weighs it by the inverse.
 */
#pragma once

#include "sched_thread.bpf.h"
#include "stack.bpf.h"

#define TOLL_PERIOD_BITS 29

/* Set by asp as it runs, to keep to its budget. With 0, every stack is taken. */
__u64 quantum_ns;

/* Handed from sched_switch to the hook that follows it, in the context of the next task. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wait_sample);
} resuming SEC(".maps");

/* See sys/doorbell.h. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} doorbells SEC(".maps");

/* For asp: a CPU has come online, and has none. */
bool needs_doorbells;

static __always_inline bool offcpu_wants_state(const struct thread *thread)
{
	return thread->wait_class & views.offcpu.classes ||
	       thread->wait_state & views.offcpu.state_mask;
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
	__u64 from_ns = max(thread->out_ns, window->opened_ns);

	return until_ns > from_ns ? until_ns - from_ns : 0;
}

/* Whether the wait that @thread is in counts, having lasted @length_ns, if such threads do. */
static __always_inline bool offcpu_wants_wait(const struct thread *thread, __u64 length_ns)
{
	return views.offcpu.enabled && thread->out_ns && offcpu_wants_state(thread) &&
	       length_ns >= views.offcpu.min_ns && length_ns <= views.offcpu.max_ns;
}

/* Knuth's linear congruential generator, which takes no helper call. */
static __always_inline __u32 roll(struct thread *thread)
{
	thread->dice = thread->dice * 6364136223846793005 + 1442695040888963407;
	return thread->dice >> 32;
}

static __always_inline bool chance(__u32 random, __u64 odds_ns, __u64 quantum)
{
	/* The quantum stays below 2^40, so this cannot overflow. */
	return odds_ns >= quantum || (random >> 8) * quantum >> 24 < odds_ns;
}

/*
 * A thread's thousandth sample in a second tells far less than its tenth. So each adds a toll to
 * the thread's own quantum, which halves twice a second: samples go as the root of time waited.
 */
static __always_inline __u64 offcpu_quantum(struct thread *thread)
{
	__u64 period = thread->since_ns >> TOLL_PERIOD_BITS, quantum = READ_ONCE(quantum_ns);

	thread->toll_ns >>= min(period - thread->toll_period, 63);
	thread->toll_period = period;
	return max(quantum, thread->toll_ns);
}

/* Decides for the current wait. A filling ring raises the quantum before asp can react. */
static __always_inline bool offcpu_decide(struct thread *thread, __u64 odds_ns)
{
	__u64 quantum = offcpu_quantum(thread), fill, raised;

	/* Every wait that the window closes on is taken, whatever the budget. */
	if (thread->epoch & WINDOW_CLOSED)
		quantum = min(quantum, MIN_QUANTUM_NS);
	thread->decided_wait = thread->out_ns;
	thread->odds_ns = odds_ns;
	thread->sampled = chance(roll(thread), odds_ns, quantum);
	if (!thread->sampled)
		return false;
	thread->quantum_ns = quantum;
	thread->toll_ns += views.offcpu.sample_toll_ns;
	fill = quantum ? ring_fill(&sched_ring) : 0;
	if (fill < 16)
		return true;
	raised = min(quantum << (fill - 16) / 2, 1ULL << 39);
	thread->quantum_ns = raised;
	thread->sampled = chance(roll(thread), max(odds_ns, quantum), raised);
	return thread->sampled;
}

static __always_inline void wait_sample_fill(struct wait_sample *sample, __u32 kind,
					     const struct thread *thread, struct task_struct *task)
{
	sample->kind = kind;
	sample->epoch = thread->epoch;
	sample->thread = thread->id;
	sample->wait = thread->out_ns;
	sample->time_ns = 0;
	sample->odds_ns = thread->odds_ns;
	sample->quantum_ns = thread->quantum_ns;
	sample->spans_edge = false;
	task_key_fill(&sample->task, task, target.by | BY_COMM | BY_PID);
	sample->task.in_crowd = task_is_in_crowd(task);
}

/* Sends the current task's stack, as that of @thread's wait or of its waker. */
static __always_inline void offcpu_capture(void *ctx, __u32 kind, const struct thread *thread)
{
	struct wait_sample *sample = stack_capture(&sched_ring, ctx, sizeof(*sample));

	if (!sample)
		return;
	wait_sample_fill(sample, kind, thread, bpf_get_current_task_btf());
	ring_submit(&sched_ring, sample);
}

/* The lowest rung has to decide now, and goes by the length of the thread's recent waits. */
static __always_inline void offcpu_wait_begun(void *ctx, struct thread *thread,
					      struct task_struct *task)
{
	if (views.offcpu.capture_point == CAPTURE_SWITCH_OUT && epoch_is_open(thread->epoch) &&
	    offcpu_wants_state(thread) && offcpu_wants_thread(task) &&
	    offcpu_decide(thread, thread->usual_wait_ns ?: ~0ULL))
		offcpu_capture(ctx, RECORD_WAIT_BEGUN, thread);
}

/* Runs in the waker. The wait's own stack follows this decision, so that the two come in pairs. */
static __always_inline void offcpu_waking(void *ctx, struct thread *thread,
					  struct task_struct *task, const struct window *window)
{
	__u64 length_ns = wait_length(thread, window, bpf_ktime_get_ns());

	if (!thread->out_ns || !offcpu_wants_state(thread) || !offcpu_wants_thread(task))
		return;
	if (views.offcpu.capture_point == CAPTURE_RESUME)
		offcpu_decide(thread, length_ns);
	if ((thread->decided_wait == thread->out_ns && thread->sampled) ||
	    thread->caught_wait == thread->out_ns)
		offcpu_capture(ctx, RECORD_WAKER, thread);
}

/* Short waits have other samples to stand for them. */
static __always_inline void offcpu_stack_lost(struct thread *thread, const struct wait_sample *wait)
{
	if (wait->odds_ns >= wait->quantum_ns)
		thread->open.lost_ns += wait->time_ns;
}

/* Interrupts are off until the switch is done, so this one lands in the thread that resumes. */
static __always_inline void offcpu_ring_doorbell(void *ctx, struct thread *thread,
						 struct wait_sample *pending)
{
	__u32 nothing = 0;

	thread->rang_ns = bpf_ktime_get_ns();
	if (!bpf_perf_event_output(ctx, &doorbells, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing)))
		return;
	needs_doorbells = true;
	pending->kind = RECORD_NONE;
	offcpu_stack_lost(thread, pending);
	count_lost(LOST_UNSEEN);
}

/* @time_ns is the part of the wait that lies in the current epoch. */
static __always_inline void offcpu_wait_ended(void *ctx, struct thread *thread,
					      struct task_struct *task, __u64 length_ns,
					      __u64 time_ns)
{
	bool decided = thread->decided_wait == thread->out_ns;
	bool caught = thread->caught_wait == thread->out_ns;
	struct wait_sample *sample;

	if (views.offcpu.capture_point == CAPTURE_SWITCH_OUT) {
		thread->usual_wait_ns = (thread->usual_wait_ns * 7 + length_ns) / 8;
		if (!caught && !(decided && thread->sampled))
			return;
		sample = ring_reserve(&sched_ring, sizeof(*sample));
	} else {
		/* The wait for a CPU after the wakeup may have made a short wait a long one. */
		if (decided && length_ns >= offcpu_quantum(thread) &&
		    thread->odds_ns < length_ns / 2)
			decided = false;
		if (!(decided ? thread->sampled : offcpu_decide(thread, length_ns)))
			return;
		sample = bpf_map_lookup_elem(&resuming, &(__u32){ 0 });
		if (sample && sample->kind != RECORD_NONE)
			count_lost(LOST_UNSEEN);
	}
	if (!sample)
		return;
	wait_sample_fill(sample, RECORD_WAIT_ENDED, thread, task);
	sample->time_ns = time_ns;
	sample->spans_edge = time_ns < length_ns;
	if (views.offcpu.capture_point == CAPTURE_SWITCH_OUT)
		ring_submit(&sched_ring, sample);
	else if (views.offcpu.doorbell)
		offcpu_ring_doorbell(ctx, thread, sample);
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
	if (!thread || thread->id != pending->thread) {
		count_lost(LOST_UNSEEN); /* the hook did not fire while that thread had the CPU */
		return 0;
	}
	sample = stack_capture(&sched_ring, ctx, sizeof(*sample));
	if (!sample) {
		offcpu_stack_lost(thread, pending);
		return 0;
	}
	*sample = *pending;
	sample->kind = RECORD_WAIT;
	stack = (void *)(sample + 1);
	stack->flags |= STACK_RESUMED;
	if (views.offcpu.doorbell)
		stack->cost_ns += stack->time_ns - thread->rang_ns;
	ring_submit(&sched_ring, sample);
	return 0;
}
