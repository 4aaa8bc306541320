// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Marks the target's tasks, passes marks on, remembers removed cgroups, and names kernel code. */
#include "dependency.bpf.h"
#include "heap_map.bpf.h"

#define CLONE_THREAD 0x10000
#define MAX_CONTROLLERS 32
#define SYMBOL_SIZE 576 /* a function's name and its module's */

int hierarchy_asked;
struct self self;
char symbol[SYMBOL_SIZE];

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct named_task);
	__type(value, __u32);
} named_tasks SEC(".maps");

LRU_HASH(__u64, char[CGROUP_PATH_SIZE], 1) removed_cgroups SEC(".maps");

static __always_inline int find_controller(struct css_set *cset)
{
	int count = bpf_core_field_size(cset->subsys) / sizeof(void *);

	for (int i = 0; i < MAX_CONTROLLERS && i < count; i++) {
		struct cgroup_subsys_state *css;

		bpf_probe_read_kernel(&css, sizeof(void *), (void **)cset->subsys + i);
		if (BPF_CORE_READ(css, cgroup, root, hierarchy_id) == hierarchy_asked)
			return i;
	}
	return -1;
}

/* Never attached: asp runs it once, as itself. */
SEC("raw_tp")
int describe_self(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	self.now_ns = bpf_ktime_get_ns();
	self.pidns = (__u64)task_pid_namespace(task);
	self.pidns_level = BPF_CORE_READ(task, thread_pid, level);
	self.controller = find_controller(BPF_CORE_READ(task, cgroups));
	return 0;
}

/* Never attached. A profile has a few hundred addresses; /proc/kallsyms formats 100,000 or more. */
SEC("raw_tp")
int name_address(__u64 *ctx)
{
	static const char format[] = "%ps";
	__u64 addr = ctx[0];

	return bpf_snprintf(symbol, sizeof(symbol), format, &addr, sizeof(addr)) < 0;
}

static __always_inline void set_mark(struct task_struct *task, __u32 mark)
{
	if (!bpf_task_storage_get(&asp_marks, task, &mark, BPF_LOCAL_STORAGE_GET_F_CREATE))
		count_lost(LOST_NO_STORAGE);
}

SEC("iter/task")
int mark_named(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct named_task name = { .is_process = true };
	__u32 *mark;

	if (!task)
		return 0;
	name.id =
		pid_in_namespace(task->group_leader->thread_pid, self.pidns, self.pidns_level & 63);
	mark = bpf_map_lookup_elem(&named_tasks, &name);
	if (!mark) {
		name.id = pid_in_namespace(task->thread_pid, self.pidns, self.pidns_level & 63);
		name.is_process = false;
		mark = bpf_map_lookup_elem(&named_tasks, &name);
	}
	if (mark)
		set_mark(task, *mark);
	return 0;
}

/* Unlike sched_process_fork, this also fires for io_uring's workers. */
SEC("tp_btf/task_newtask")
int BPF_PROG(mark_new, struct task_struct *task, __u64 clone_flags)
{
	__u32 *mark = bpf_task_storage_get(&asp_marks, bpf_get_current_task_btf(), NULL, 0);

	if (mark && (*mark == MARK_FAMILY || (*mark == MARK_PROCESS && clone_flags & CLONE_THREAD)))
		set_mark(task, *mark);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(mark_exec, struct task_struct *task)
{
	__u32 *mark = bpf_task_storage_get(&asp_marks, task, NULL, 0);

	if (mark && *mark == MARK_AT_EXEC)
		*mark = MARK_FAMILY;
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(remember_cgroup, struct cgroup *cgroup, const char *path)
{
	__u64 key = cgroup_key(cgroup);
	char *copy = tally_get(&removed_cgroups, &key);

	if (copy)
		bpf_probe_read_kernel_str(copy, CGROUP_PATH_SIZE, path);
	return 0;
}
