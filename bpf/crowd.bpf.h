/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* In a storm of new processes, all but the first few share a row per name. See tracer/crowd.c. */
#pragma once

#include "target.bpf.h"

static __always_inline bool task_is_in_crowd(struct task_struct *task)
{
	const struct window *window = target.births_apart ? window_get() : NULL;
	__u64 since_ns = window ? READ_ONCE(window->crowd_since_ns) : 0;

	return since_ns && task->group_leader->start_time >= since_ns;
}

/* Turns the key of @task, if that is in the crowd, into one that its namesakes share. */
static __always_inline void task_key_join_crowd(struct task_key *key, struct task_struct *task)
{
	if (!task_is_in_crowd(task) || !key->pid)
		return;
	key->pid = key->tid = 0;
	key->in_crowd = true;
	task_copy_comm(key->comm, task);
}
