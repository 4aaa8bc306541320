/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What the scheduler knows of a task, however this kernel keeps it. */
#pragma once

#include "common.bpf.h"

#define TASK_RUNNING 0
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000

#define PF_EXITING 0x4

/* Older names for the time that a run queue has spent throttled. */
struct cfs_rq___5_15 {
	u64 throttled_clock_task;
	u64 throttled_clock_task_time;
} __attribute__((preserve_access_index));

static __always_inline bool state_is_uninterruptible(__u32 state)
{
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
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

/* The state that @prev leaves the CPU in. A waker may have overwritten it already. */
static __always_inline __u32 switch_out_state(__u64 *ctx, bool has_prev_state, bool preempt,
					      struct task_struct *prev)
{
	__u32 state = preempt ? TASK_RUNNING : prev->__state;

	/* A spinlock of PREEMPT_RT, which /proc too shows as uninterruptible. */
	if (state == TASK_RTLOCK_WAIT)
		return TASK_UNINTERRUPTIBLE;
	if (state != TASK_WAKING)
		return state;
	return has_prev_state ? ctx[3] : TASK_INTERRUPTIBLE;
}

static __always_inline struct rq *task_rq(struct task_struct *task)
{
	return task->se.cfs_rq->rq;
}

/*
 * All the time @task has ever waited for a CPU, as /proc/PID/schedstat will show it once the wait
 * in progress ends. A migration restarts last_queued, having moved the time so far to run_delay.
 */
static __always_inline __u64 task_run_delay(struct task_struct *task)
{
	__u64 queued = task->sched_info.last_queued, now = task_rq(task)->clock;

	return task->sched_info.run_delay + (queued && now > queued ? now - queued : 0);
}

/* False for nearly every run queue, and cheap enough to ask at each switch. */
static __always_inline bool cfs_rq_was_ever_throttled(struct cfs_rq *cfs_rq)
{
	struct cfs_rq___5_15 *old = (void *)cfs_rq;

	if (bpf_core_field_exists(cfs_rq->throttled_clock_self_time))
		return cfs_rq->throttled_clock_self_time || cfs_rq->throttle_count;
	if (bpf_core_field_exists(cfs_rq->throttled_clock_pelt_time))
		return cfs_rq->throttled_clock_pelt_time || cfs_rq->throttle_count;
	if (bpf_core_field_exists(old->throttled_clock_task_time))
		return old->throttled_clock_task_time || cfs_rq->throttle_count;
	return false;
}

/* How long a quota, its own or an ancestor's, has held @cfs_rq back in all. Any pointer will do. */
static __noinline __u64 cfs_rq_throttled_ns(struct cfs_rq *cfs_rq)
{
	struct cfs_rq___5_15 *old = (void *)cfs_rq;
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
	} else if (bpf_core_field_exists(old->throttled_clock_task_time)) {
		total = BPF_CORE_READ(old, throttled_clock_task_time);
		since = BPF_CORE_READ(old, throttled_clock_task);
		now = BPF_CORE_READ(rq, clock_task);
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
