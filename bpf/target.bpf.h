/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Which tasks are traced, and what they are called. Tasks must be BTF pointers. */
#pragma once

#include "common.bpf.h"

#define MAX_CGROUP_DEPTH 24
#define MAX_HIERARCHIES 20

/* Constant by the time it is verified, so a filter that is not in use costs nothing. */
const volatile struct target_config target SEC(".rodata.target");

/* On the task itself, so a mark never passes to another task that reuses its PID. */
TASK_STORAGE(__u32) asp_marks SEC(".maps");

/* @pid's number in the namespace @ns, which is @level deep; 0 if it has none there. */
static __noinline __u32 pid_in_namespace(struct pid *pid, __u64 ns, __u32 level)
{
	struct upid upid = {};

	if (!pid || pid->level < level)
		return 0;
	bpf_probe_read_kernel(&upid, sizeof(upid), (void *)pid->numbers + level * sizeof(upid));
	return (__u64)upid.ns == ns ? upid.nr : 0;
}

/* IDs are those of asp's own PID namespace: 0 for a task outside it, and for the idle task. */
static __always_inline __u32 task_tid(struct task_struct *task)
{
	if (!target.pidns_level)
		return task->pid;
	return pid_in_namespace(task->thread_pid, target.pidns, target.pidns_level);
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	if (!target.pidns_level)
		return task->tgid;
	return pid_in_namespace(task->group_leader->thread_pid, target.pidns, target.pidns_level);
}

/* Not the idle task, which is everyone's, nor one that is being reaped and has no PID anywhere. */
static __always_inline bool task_is_outsider(struct task_struct *task)
{
	return target.pidns_level && task->pid && task->thread_pid && !task_tid(task);
}

static __always_inline struct pid_namespace *task_pid_namespace(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = (void *)pid->numbers + BPF_CORE_READ(pid, level) * sizeof(*upid);

	return BPF_CORE_READ(upid, ns);
}

static __noinline __u32 task_pidns(struct task_struct *task)
{
	struct pid_namespace *ns = task_pid_namespace(task);

	return BPF_CORE_READ(ns, ns.inum);
}

/* For probe reads. NULL if @fd is not open. */
static __always_inline struct file *task_file(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = task->files->fdt;
	struct file *file = NULL;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
	return file;
}

/* A hierarchy with no controller is reached only through a list, which takes probe reads. */
static __noinline struct cgroup *task_named_cgroup(struct task_struct *task)
{
	struct list_head *head = &task->cgroups->cgrp_links, *node = BPF_CORE_READ(head, next);

	for (int i = 0; i < MAX_HIERARCHIES && node != head; i++) {
		struct cgrp_cset_link *link;
		struct cgroup *cgroup;

		link = (void *)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		cgroup = BPF_CORE_READ(link, cgrp);
		if (BPF_CORE_READ(cgroup, root, hierarchy_id) == (int)target.cgroup_index)
			return cgroup;
		node = BPF_CORE_READ(node, next);
	}
	return NULL;
}

/* The task's cgroup in the hierarchy of --cgroup. */
static __always_inline struct cgroup *task_target_cgroup(struct task_struct *task)
{
	if (target.cgroup_kind == CGROUP_V1_NAMED)
		return task_named_cgroup(task);
	if (target.cgroup_kind == CGROUP_V1_CONTROLLER)
		return task->cgroups->subsys[target.cgroup_index]->cgroup;
	return task->cgroups->dfl_cgrp;
}

#define cgroup_read(cgroup, a, b) \
	(target.cgroup_kind == CGROUP_V1_NAMED ? BPF_CORE_READ(cgroup, a, b) : (cgroup)->a->b)

/* @cgroup must be in the hierarchy of --cgroup. */
static __always_inline bool cgroup_in_target(struct cgroup *cgroup)
{
	for (int i = 0; i < MAX_CGROUP_DEPTH && cgroup; i++) {
		if (cgroup_read(cgroup, kn, id) == target.cgroup_id)
			return true;
		if (!cgroup_read(cgroup, self.cgroup, level))
			break;
		cgroup = cgroup_read(cgroup, self.parent, cgroup);
	}
	return false;
}

static __always_inline __u64 cgroup_key(struct cgroup *cgroup)
{
	return cgroup_read(cgroup, kn, id) | (__u64)cgroup_read(cgroup, root, hierarchy_id)
						     << CGROUP_KEY_SHIFT;
}

/* With several hierarchies and no --cgroup to pick one, the more specific of cpu and unified. */
static __noinline __u64 task_cgroup_key(struct task_struct *task)
{
	struct cgroup *cgroup = task_target_cgroup(task), *cpu;

	if (!target.cgroup_id && bpf_core_field_exists(task->sched_task_group)) {
		cpu = task->cgroups->subsys[bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id)]
			      ->cgroup;
		if (cpu->level >= cgroup->level)
			cgroup = cpu;
	}
	return cgroup_key(cgroup);
}

/* @comm must be aligned to 8 bytes. */
static __always_inline void task_copy_comm(char comm[COMM_SIZE], struct task_struct *task)
{
	const __u64 *from = (const __u64 *)task->comm;

	((__u64 *)comm)[0] = from[0];
	((__u64 *)comm)[1] = from[1];
}

/* Likewise. */
static __always_inline bool comm_is_target(const char comm[COMM_SIZE])
{
	const __u64 *words = (const __u64 *)comm;

	return !(((words[0] ^ target.comm[0]) & target.comm_mask[0]) |
		 ((words[1] ^ target.comm[1]) & target.comm_mask[1]));
}

/* The half of the filter that holds for a task's whole life: -p, --tid and -- COMMAND. */
static __always_inline bool target_names(struct task_struct *task)
{
	__u32 *mark;

	if (!target.marked_only)
		return true;
	mark = bpf_task_storage_get(&asp_marks, task, NULL, 0);
	return mark && *mark != MARK_AT_EXEC;
}

/* Out of line, as task_cgroup_key() is: the verifier spends time even on copies that are dead. */
static __noinline bool task_in_target_cgroup(struct task_struct *task)
{
	return cgroup_in_target(task_target_cgroup(task));
}

/* The half that can change at any moment: --comm and --cgroup. */
static __always_inline bool target_matches(struct task_struct *task)
{
	if (target.comm_mask[0] && !comm_is_target(task->comm) &&
	    !comm_is_target(task->group_leader->comm))
		return false;
	return !target.cgroup_id || task_in_target_cgroup(task);
}

/* With no filter, that includes tasks outside asp's PID namespace: check task_pid() for those. */
static __always_inline bool target_wants(struct task_struct *task)
{
	return target_matches(task) && target_names(task);
}

static __always_inline bool target_is_everything(void)
{
	return !target.marked_only && !target.comm_mask[0] && !target.cgroup_id;
}

/* @by is of enum task_field. A thread's key includes its process; an outsider's is blank. */
static __always_inline void task_key_fill(struct task_key *key, struct task_struct *task, __u32 by)
{
	*key = (struct task_key){};
	if (by & (BY_PID | BY_TID))
		key->pid = task_pid(task);
	if (by & BY_TID)
		key->tid = task_tid(task);
	if (by & BY_CPU)
		key->cpu = bpf_get_smp_processor_id();
	if (by & (BY_COMM | BY_UID | BY_CGROUP | BY_PIDNS) && !key->pid && task_is_outsider(task)) {
		key->uid = UID_UNKNOWN;
		return;
	}
	if (by & BY_COMM)
		task_copy_comm(key->comm, task);
	if (by & BY_UID)
		key->uid = task->real_cred->uid.val;
	if (by & BY_CGROUP)
		key->cgroup = task_cgroup_key(task);
	if (by & BY_PIDNS)
		key->pidns = task_pidns(task);
}

static __always_inline void task_label_fill(struct task_label *label, struct task_struct *task,
					    __u32 by)
{
	if (by & BY_TID)
		task_copy_comm(label->comm, task);
	else if (by & BY_PID)
		task_copy_comm(label->comm, task->group_leader);
}
