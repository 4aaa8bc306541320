/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Processes outside the target that its requests wait for. asp-why gets their stacks too. */
#pragma once

#include "target.bpf.h"

/* By PID, the time until which it counts: a PID is used again. */
LRU_HASH(__u32, __u64, 1024) asp_dependencies SEC(".maps");

static __always_inline bool task_is_dependency(struct task_struct *task)
{
	const __u64 *until_ns;

	if (!target.has_dependencies)
		return false;
	until_ns = bpf_map_lookup_elem(&asp_dependencies, &(__u32){ task_pid(task) });
	return until_ns && *until_ns > bpf_ktime_get_ns();
}
