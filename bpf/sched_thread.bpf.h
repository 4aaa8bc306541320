/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The record that the scheduler probe keeps on each thread, and the wait that it describes. */
#pragma once

#include "crowd.bpf.h"
#include "sched_kernel.bpf.h"
#include "sched_probe.h"

#define SIEVE_SIZE 65536
#define CLIP_ABOVE_NS 1000000
/* From leaving one run queue to joining the next, at most. */
#define MOVE_NS 50000

const volatile struct sched_config views;

enum life {
	ALIVE,
	EXITING, /* the hooks leave its times alone */
	EXITED,  /* and they are in the ring */
};

struct thread {
	__u64 id;              /* 0 until the rest is filled in */
	__u64 moved_asleep_ns; /* the run queue's clock, if it was migrated in this sleep */
	__u64 run_delay;       /* task_run_delay() when its last wait for a CPU ended */
	__u64 seen_delay; /* the same, and how many waits, as of the last that the probe saw end */
	__u64 seen_waits;
	__u64 out_ns;          /* when it left the CPU; 0 while it is on one */
	__u64 since_ns;        /* up to when its time is accounted for */
	__u64 runtime_mark_ns; /* the CPU time that it had had by then */
	__u32 epoch;           /* of open */
	__u32 wait_state;      /* the task state that it left in */
	__u32 wait_class;
	__u8 life;
	struct thread_states states;
	struct thread_times open;

	/* The wait's chance of being sampled, if that was decided before its end. */
	__u64 dice;
	__u64 toll_ns;
	__u64 toll_period;
	__u64 decided_wait;
	__u64 odds_ns;
	__u64 rang_ns; /* when its doorbell was rung */
	__u64 quantum_ns;
	bool sampled;
	__u64 usual_wait_ns;

	__u64 throttle_queue; /* the cfs_rq that throttle_base_ns is a reading of */
	__u64 throttle_base_ns;
	__u64 moved_ns; /* of this wait for a CPU, spent on CPUs that it has since left */
	__u64 moved_throttled_ns;

	__u64 described_wait;       /* by the iterator over sleepers */
	__u64 caught_wait;          /* whose stack asp has read and confirmed */
	struct thread_times closed; /* of the epoch before */
};

/*
 * Records are made when tracing starts and when a task is born, and only for possible targets.
 * The switch hook thus never allocates under the run-queue lock, and one lookup is its filter.
 */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

RING(1 << 20) sched_ring SEC(".maps");

/* By TID, whether a task may have a record: with named targets, the rest are spared the lookup. */
static bool sieve[SIEVE_SIZE];

/* For asp, which then attaches the wakeup hook. Most loads never need it. */
bool needs_wakeups;

static __always_inline void sieve_add(struct task_struct *task)
{
	/* An exec gives a thread its leader's TID. */
	sieve[(__u32)task->pid % SIEVE_SIZE] = sieve[(__u32)task->tgid % SIEVE_SIZE] = true;
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	struct thread *thread;

	if (target.marked_only && !sieve[(__u32)task->pid % SIEVE_SIZE])
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, 0);
	return thread && thread->id ? thread : NULL;
}

/* Its CPU is the one that it waits for, which need not be the one that runs the hook. */
static __always_inline void waiter_key_fill(struct task_key *key, struct task_struct *task)
{
	task_key_fill(key, task, target.by & ~BY_CPU);
	task_key_join_crowd(key, task);
	if (target.by & BY_CPU)
		key->cpu = task_rq(task)->cpu;
}

/* A stretch off the CPU, up to now. It ends with the thread runnable, and that begins throttled. */
struct wait {
	__u64 now_ns;
	__u64 runnable_ns;
	__u64 throttled_ns;
};

/* Notes how long @task's run queue has been throttled, as its wait for a CPU may begin. */
static __always_inline void throttle_mark(struct thread *thread, struct task_struct *task)
{
	struct cfs_rq *cfs_rq = task->se.cfs_rq;

	thread->throttle_queue = (__u64)cfs_rq;
	thread->throttle_base_ns = 0;
	if (!cfs_rq_was_ever_throttled(cfs_rq))
		return;
	thread->throttle_base_ns = cfs_rq_throttled_ns(cfs_rq);
	if (!needs_wakeups)
		needs_wakeups = true;
}

/* Of the last @runnable_ns, all spent on the run queue that @task is on now. */
static __always_inline __u64 throttle_since_mark(const struct thread *thread,
						 struct task_struct *task, __u64 runnable_ns)
{
	struct cfs_rq *cfs_rq = task->se.cfs_rq;
	__u64 base, total;

	if (!cfs_rq_was_ever_throttled(cfs_rq) || !thread->throttle_queue)
		return 0;
	/* A wakeup leaves no mark on a queue that has never been throttled. */
	base = thread->throttle_queue == (__u64)cfs_rq ? thread->throttle_base_ns : 0;
	total = cfs_rq_throttled_ns(cfs_rq);
	return total > base ? min(total - base, runnable_ns) : 0;
}

/* The wait that @task is in. @now_ns is 0 if no view needs the time. */
static __always_inline struct wait wait_of(const struct thread *thread, struct task_struct *task,
					   __u64 now_ns)
{
	__u64 run_delay = task_run_delay(task);
	struct wait wait = { .now_ns = now_ns };

	wait.runnable_ns = run_delay > thread->run_delay ? run_delay - thread->run_delay : 0;
	if (views.throttling && wait.runnable_ns >= thread->moved_ns)
		wait.throttled_ns =
			thread->moved_throttled_ns +
			throttle_since_mark(thread, task, wait.runnable_ns - thread->moved_ns);
	return wait;
}

/* Only a wait this long is worth a look at the clock, to see if it began before the window. */
static __always_inline __u64 wait_clip(__u64 length_ns)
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
	__u64 queued_ns = task->sched_info.last_queued, moved_ns = thread->moved_asleep_ns;

	if (!moved_ns)
		return true;
	thread->moved_asleep_ns = 0;
	thread->run_delay = task->sched_info.run_delay;
	if (!queued_ns || queued_ns > moved_ns + MOVE_NS)
		return true;
	thread->run_delay = task_run_delay(task);
	needs_wakeups = true;
	if (window_epoch() && target_matches(task))
		count_lost(LOST_UNSEEN);
	return false;
}

/* The exact cure: whatever run_delay a sleeper has gathered, it was not runnable until now. */
static __always_inline void thread_woken(struct thread *thread, struct task_struct *task)
{
	if (views.summaries && (!thread->out_ns || thread->wait_state == TASK_RUNNING))
		return;
	thread->run_delay = task_run_delay(task);
	thread->moved_ns = thread->moved_throttled_ns = thread->moved_asleep_ns = 0;
}

static __always_inline void thread_begin_wait(struct thread *thread, struct task_struct *task,
					      __u32 state, __u64 now_ns)
{
	thread->out_ns = now_ns;
	thread->wait_state = state;
	if (state == TASK_RUNNING)
		thread->wait_class = WAIT_PREEMPTED;
	else if (state_is_uninterruptible(state) || task_in_iowait(task))
		thread->wait_class = WAIT_IO;
	else
		thread->wait_class = WAIT_SLEEP;
}
