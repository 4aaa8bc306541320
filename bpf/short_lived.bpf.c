// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Counts the target's new processes, and starts to group them by name when there are too many. */
#include "target.bpf.h"

/* Attached after the tracer's hook, so the task has its mark. It has yet to get its own name. */
SEC("tp_btf/task_newtask")
int BPF_PROG(count_birth, struct task_struct *task)
{
	struct window *window = (struct window *)window_get();

	if (!window || !epoch_is_open(window->epoch) || task->pid != task->tgid ||
	    !task_pid(task) || !target_names(task) ||
	    (target.cgroup_id && !task_in_target_cgroup(task)))
		return 0;
	/* CPUs may race here, which only lets a process or two more stay apart. */
	if (++window->births > window->max_births && !window->group_since_ns)
		window->group_since_ns = task->start_time;
	return 0;
}
