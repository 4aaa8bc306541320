/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Whether a task runs, sleeps or waits for a CPU, as the scheduler has it. */
#pragma once

#include "common.bpf.h"

#define TASK_RUNNING 0
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define __TASK_STOPPED 0x4
#define __TASK_TRACED 0x8
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

#define PF_EXITING 0x4

/* As against being runnable, stopped or frozen. */
static __always_inline bool state_is_sleep(__u32 state)
{
	return state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE);
}

static __always_inline bool state_is_uninterruptible(__u32 state)
{
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
}

/* The state that @prev leaves the CPU in. A waker may have overwritten it already. */
static __always_inline __u32 switch_out_state(__u64 *ctx, bool preempt, struct task_struct *prev)
{
	__u32 state = preempt ? TASK_RUNNING : prev->__state;

	/* A spinlock of PREEMPT_RT, which /proc too shows as uninterruptible. */
	if (state == TASK_RTLOCK_WAIT)
		return TASK_UNINTERRUPTIBLE;
	return state == TASK_WAKING ? ctx[3] : state;
}

static __always_inline struct rq *task_rq(struct task_struct *task)
{
	return task->se.cfs_rq->rq;
}

/* How long @task has been waiting on the run queue that it is on now. */
static __always_inline __u64 task_queued_ns(struct task_struct *task)
{
	__u64 queued = task->sched_info.last_queued, now = task_rq(task)->clock;

	return queued && now > queued ? now - queued : 0;
}
