/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* In a burst of new processes, all but the first few share a row per name. See
 * tracer/short_lived.c. */
#pragma once

#include "target.bpf.h"

static __always_inline bool task_is_short_lived(struct task_struct *task)
{
	const struct window *window = target.groups_births ? window_get() : NULL;
	__u64 since_ns = window ? READ_ONCE(window->group_since_ns) : 0;

	return since_ns && task->group_leader->start_time >= since_ns;
}

/* Turns the key of @task, if that is grouped by name, into one that its namesakes share. */
static __always_inline void task_key_group_by_name(struct task_key *key, struct task_struct *task)
{
	if (!task_is_short_lived(task) || !key->pid)
		return;
	key->pid = key->tid = 0;
	key->short_lived = true;
	task_copy_comm(key->comm, task);
}
