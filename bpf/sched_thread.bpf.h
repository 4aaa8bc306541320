/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * What all views of the scheduler probe stand on: the scheduler's own figures for a task, and the
 * record that the probe keeps on each thread.
 *
 * The time that a thread spends runnable comes from the kernel's sched_info, so that most runs
 * need no hook on wakeups.
 */
#pragma once

#include "dependency.bpf.h"
#include "ring.bpf.h"
#include "short_lived.bpf.h"
#include "sched_probe.h"
#include "task_state.bpf.h"

#define TID_FILTER_SIZE 65536
#define CLIP_ABOVE_NS 1000000
/* Bounds the clocks' drift, and the life of an offset taken from a stale reading. */
#define CLOCK_SYNC_NS 1000000
/* From leaving one run queue to joining the next, at most. */
#define MOVE_NS 50000

#define PERCPU_VARIABLE(value_type)                      \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, 1);                  \
		__type(key, __u32);                      \
		__type(value, value_type);               \
	}

/* It is an int in some kernels and a byte in others. */
static __always_inline bool task_is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline bool task_in_iowait(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD(task, in_iowait);
}

static __always_inline bool kernel_delays_dequeue(void)
{
	return bpf_core_field_exists(struct sched_entity, sched_delayed);
}

/* Asleep, but left on the run queue until it has paid back its lag. */
static __always_inline bool task_is_delayed(struct task_struct *task)
{
	return kernel_delays_dequeue() && task->se.sched_delayed;
}

/*
 * All the time @task has ever waited for a CPU, as /proc/PID/schedstat will show it once the wait
 * in progress ends. A migration restarts last_queued, having moved the time so far to run_delay.
 */
static __always_inline __u64 task_run_delay(struct task_struct *task)
{
	return task->sched_info.run_delay + task_queued_ns(task);
}

/* False for nearly every run queue, and cheap enough to ask at each switch. */
static __always_inline bool cfs_rq_was_ever_throttled(struct cfs_rq *cfs_rq)
{
	if (bpf_core_field_exists(cfs_rq->throttled_clock_self_time))
		return cfs_rq->throttled_clock_self_time || cfs_rq->throttle_count;
	if (bpf_core_field_exists(cfs_rq->throttled_clock_pelt_time))
		return cfs_rq->throttled_clock_pelt_time || cfs_rq->throttle_count;
	return false;
}

/* How long a quota, its own or an ancestor's, has held @cfs_rq back in all. Any pointer will do. */
static __noinline __u64 cfs_rq_throttled_ns(struct cfs_rq *cfs_rq)
{
	struct rq *rq = BPF_CORE_READ(cfs_rq, rq);
	__u64 total = 0, since = 0, now = 0;

	if (bpf_core_field_exists(cfs_rq->throttled_clock_self_time)) {
		total = BPF_CORE_READ(cfs_rq, throttled_clock_self_time);
		since = BPF_CORE_READ(cfs_rq, throttled_clock_self);
		now = BPF_CORE_READ(rq, clock);
	} else if (bpf_core_field_exists(cfs_rq->throttled_clock_pelt_time)) {
		total = BPF_CORE_READ(cfs_rq, throttled_clock_pelt_time);
		since = BPF_CORE_READ(cfs_rq, throttled_clock_pelt);
		now = BPF_CORE_READ(rq, clock_pelt) - BPF_CORE_READ(rq, lost_idle_time);
	} else {
		return 0;
	}
	return total +
	       (since && now > since && BPF_CORE_READ(cfs_rq, throttle_count) ? now - since : 0);
}

/*
 * The run queue of @task's group on @cpu, for probe reads. NULL on kernels that keep it in per-CPU
 * memory; those throttle a task only once it runs, so a queued one need not be followed.
 */
static __always_inline struct cfs_rq *task_cfs_rq_on(struct task_struct *task, __u32 cpu)
{
	struct task_group *group = task->sched_task_group;
	struct cfs_rq *cfs_rq = NULL;

	if (bpf_core_field_exists(group->se))
		bpf_probe_read_kernel(&cfs_rq, sizeof(void *), BPF_CORE_READ(group, cfs_rq) + cpu);
	return cfs_rq;
}

struct clock_offset {
	__u64 taken_ns; /* by the run queue's clock */
	__u64 offset_ns;
	__u32 epoch;
};

PERCPU_VARIABLE(struct clock_offset) clock_offsets SEC(".maps");

/*
 * The time of a switch, never before the start of @epoch. Reading CLOCK_MONOTONIC would be a
 * quarter of the hook's cost, so this adds an offset to the run queue's clock, which the scheduler
 * has just updated. It can be out by the delay from a wakeup to its switch.
 */
static __always_inline __u64 switch_clock(struct rq *rq, __u32 epoch)
{
	struct clock_offset *clock = bpf_map_lookup_elem(&clock_offsets, &(__u32){ 0 });
	__u64 rq_ns = rq->clock;

	if (!clock)
		return 0;
	if (rq_ns - clock->taken_ns > CLOCK_SYNC_NS || clock->epoch != epoch)
		*clock = (struct clock_offset){ rq_ns, bpf_ktime_get_ns() - rq_ns, epoch };
	return rq_ns + clock->offset_ns;
}

const volatile struct sched_config views;

enum life {
	ALIVE,
	EXITING, /* the hooks leave its times alone */
	EXITED,  /* and they are in the ring */
};

/* Each view has a part of its own. What every switch touches comes first, to share a cache line. */
struct thread {
	/* The run-queue view: sched_info's totals at the end of the last wait that it counted. */
	struct {
		__u64 seen_delay;
		__u64 seen_waits;
	} runq;

	/* For run_delay_of(). */
	struct {
		__u64 run_delay;       /* task_run_delay() when its last wait for a CPU ended */
		__u64 moved_asleep_ns; /* the run queue's clock, if it was migrated in this sleep */
	} queue;

	/* The current wait. thread is 0 until this record is ready, and start_ns while it runs. */
	struct wait wait;

	/* For sched_times.bpf.h, which sums the time of the next two views. */
	__u64 since_ns;        /* up to when its time is accounted for */
	__u64 runtime_mark_ns; /* the CPU time that it had had by then */
	__u32 epoch;           /* of open */
	__u8 life;

	/* The off-CPU view. A wait is named by its start_ns. */
	struct {
		bool wanted;  /* the current wait passes the filters on state and thread */
		bool sampled; /* decided_wait was drawn, with this weight and period */
		__u64 decided_wait;
		__u64 weight_ns;
		__u64 period_ns;
		__u64 random;
		__u64 backoff_ns;
		__u64 backoff_slot;
		__u64 caught_wait;    /* whose stack asp has read from the process and confirmed */
		__u64 described_wait; /* whose stack it is reading */
		__u64 usual_wait_ns;
		__u64 ipi_sent_ns;
	} offcpu;

	struct thread_times open;

	/* The thread-state view. */
	struct {
		__u64 user_mark_ns;
		__u64 system_mark_ns;
		__u64 counted[NR_COUNTER_METERS]; /* in the run that is ending */
		struct lock_wait lock;
		__u32 futex_epoch; /* in which asp was last told of one of its futexes */
	} states;

	/* For run_delay_of(), with views.throttling. */
	struct {
		__u64 cfs_rq; /* that base_ns is a reading of */
		__u64 base_ns;
		__u64 moved_ns; /* of this wait for a CPU, spent on CPUs that it has since left */
		__u64 moved_throttled_ns;
	} throttle;

	/* The history view: when the current wait began, and how it was ended. */
	struct {
		/* By the true clock, or 0 if asp was not following then. */
		__u64 switch_ns;
		__u64 start_ns;
		__u64 woken_ns;
		struct waker waker;
		bool is_new;
		bool follows_lost;
	} history;

	struct thread_times closed; /* of the epoch before */
};

/*
 * Records are made when tracing starts and when a task is born. The switch hook thus never
 * allocates under the run-queue lock. Except for the history view they are made only for possible
 * targets, so that one lookup is its filter.
 */
TASK_STORAGE(struct thread) threads SEC(".maps");

RING() sched_ring SEC(".maps");

/* By TID, whether a task may be among the named targets. The rest are spared a lookup. */
static bool tid_filter[TID_FILTER_SIZE];

/* For asp, which then attaches the wakeup hook. Most loads never need it. */
bool needs_wakeups;

/* Set by asp while it wants the history view's records. */
bool following;
/* For asp: when one of them last found no room. */
__u64 history_lost_ns;

/*
 * A history puts waits in order with messages, and so needs the true clock. Sums keep to
 * switch_clock(), with which they agree with the kernel's CPU time.
 */
static __always_inline __u64 history_wait_start(const struct thread *thread)
{
	return (views.history ? thread->history.start_ns : 0) ?: thread->wait.start_ns;
}

static __always_inline void tid_filter_add(struct task_struct *task)
{
	/* An exec gives a thread its leader's TID. */
	tid_filter[(__u32)task->pid % TID_FILTER_SIZE] =
		tid_filter[(__u32)task->tgid % TID_FILTER_SIZE] = true;
}

static __always_inline bool task_may_be_named(struct task_struct *task)
{
	return !target.marked_only || tid_filter[(__u32)task->pid % TID_FILTER_SIZE];
}

/* For a task that has a record. */
static __always_inline bool task_is_target(struct task_struct *task)
{
	if (views.history && !(task_may_be_named(task) && target_names(task)))
		return false;
	return target_matches(task);
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	struct thread *thread;

	if (!views.history && !task_may_be_named(task))
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, 0);
	return thread && thread->wait.thread ? thread : NULL;
}

static __always_inline struct thread *live_thread(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? thread_of(task) : NULL;

	return thread && thread->life != EXITED ? thread : NULL;
}

/* Its CPU is the one that it waits for, which need not be the one that runs the hook. */
static __always_inline void waiter_key_fill(struct task_key *key, struct task_struct *task)
{
	task_key_fill(key, task, target.by & ~BY_CPU);
	task_key_group_by_name(key, task);
	if (target.by & BY_CPU)
		key->cpu = task_rq(task)->cpu;
}

/* How long a thread has been runnable as of now_ns. The throttled part counts as coming first. */
struct run_delay {
	__u64 now_ns;
	__u64 runnable_ns;
	__u64 throttled_ns;
};

/* Notes how long @task's run queue has been throttled, as its wait for a CPU may begin. */
static __always_inline void throttle_mark(struct thread *thread, struct task_struct *task)
{
	struct cfs_rq *cfs_rq = task->se.cfs_rq;

	thread->throttle.cfs_rq = (__u64)cfs_rq;
	thread->throttle.base_ns = 0;
	if (!cfs_rq_was_ever_throttled(cfs_rq))
		return;
	thread->throttle.base_ns = cfs_rq_throttled_ns(cfs_rq);
	if (!needs_wakeups)
		needs_wakeups = true;
}

/* Of the last @runnable_ns, all spent on the run queue that @task is on now. */
static __always_inline __u64 throttle_since_mark(const struct thread *thread,
						 struct task_struct *task, __u64 runnable_ns)
{
	struct cfs_rq *cfs_rq = task->se.cfs_rq;
	__u64 base, total;

	if (!cfs_rq_was_ever_throttled(cfs_rq) || !thread->throttle.cfs_rq)
		return 0;
	/* A wakeup leaves no mark on a queue that has never been throttled. */
	base = thread->throttle.cfs_rq == (__u64)cfs_rq ? thread->throttle.base_ns : 0;
	total = cfs_rq_throttled_ns(cfs_rq);
	return total > base ? min(total - base, runnable_ns) : 0;
}

/* @now_ns is 0 if no view needs the time. */
static __always_inline struct run_delay run_delay_of(const struct thread *thread,
						     struct task_struct *task, __u64 now_ns)
{
	__u64 run_delay = task_run_delay(task);
	struct run_delay delay = { .now_ns = now_ns };

	delay.runnable_ns =
		run_delay > thread->queue.run_delay ? run_delay - thread->queue.run_delay : 0;
	if (views.throttling && delay.runnable_ns >= thread->throttle.moved_ns)
		delay.throttled_ns =
			thread->throttle.moved_throttled_ns +
			throttle_since_mark(thread, task,
					    delay.runnable_ns - thread->throttle.moved_ns);
	return delay;
}

/* With no view that follows migrations, this is when it joined the run queue that it is on now. */
static __always_inline __u64 wait_woken_ns(const struct wait *wait, struct task_struct *task,
					   const struct run_delay *delay)
{
	__u64 runnable_ns = delay->runnable_ns;

	if (wait->state == TASK_RUNNING)
		return wait->start_ns;
	if (!views.runq.enabled && !views.throttling)
		runnable_ns = task_run_delay(task) - task->sched_info.run_delay;
	return delay->now_ns - min(runnable_ns, delay->now_ns - wait->start_ns);
}

/* Only a wait this long is worth a look at the clock, to see if it began before the window. */
static __always_inline __u64 clip_to_window(__u64 length_ns)
{
	__u64 window_ns;

	if (length_ns <= CLIP_ABOVE_NS)
		return length_ns;
	window_ns = bpf_ktime_get_ns() - window_opened_ns();
	return min(length_ns, window_ns);
}

/*
 * On many kernels a delayed sleeper that is migrated starts to count as waiting for a CPU. This
 * takes that out again, once it is runnable. Returns false if it was woken while still queued:
 * then only the wakeup hook can tell when.
 */
static __always_inline bool thread_discount_sleep(struct thread *thread, struct task_struct *task)
{
	__u64 queued_ns = task->sched_info.last_queued, moved_ns = thread->queue.moved_asleep_ns;

	if (!moved_ns)
		return true;
	thread->queue.moved_asleep_ns = 0;
	thread->queue.run_delay = task->sched_info.run_delay;
	if (!queued_ns || queued_ns > moved_ns + MOVE_NS)
		return true;
	thread->queue.run_delay = task_run_delay(task);
	needs_wakeups = true;
	if (window_epoch() && task_is_target(task))
		count_lost(LOST_UNSEEN);
	return false;
}

/* The exact remedy: whatever run_delay a sleeper has gathered, it was not runnable until now. */
static __always_inline void thread_woken(struct thread *thread, struct task_struct *task)
{
	if (views.summaries && (!thread->wait.start_ns || thread->wait.state == TASK_RUNNING))
		return;
	thread->queue.run_delay = task_run_delay(task);
	thread->throttle.moved_ns = thread->throttle.moved_throttled_ns =
		thread->queue.moved_asleep_ns = 0;
}
