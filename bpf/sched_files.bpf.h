/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Names the files that threads wait for, at once: file and process may be gone when asp looks. */
#pragma once

#include "file_in_use.bpf.h"
#include "sched_thread.bpf.h"

LRU_HASH(__u64, wait_file, 1) wait_files SEC(".maps");

/* The hooks cannot interrupt each other, but they can an iterator. */
enum caller {
	IN_HOOK,
	IN_ITERATOR,
	NR_CALLERS,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, NR_CALLERS);
	__type(key, __u32);
	__type(value, struct file_ref);
} file_refs SEC(".maps");

/* Whoever adds the entry fills it in. Not static, so that it is verified once. */
__noinline int wait_file_add(struct file_ref *ref, __u64 key)
{
	static wait_file blank;
	wait_file *file;

	if (!views.summaries || !ref || bpf_map_lookup_elem(&wait_files, &key) ||
	    bpf_map_update_elem(&wait_files, &key, &blank, BPF_NOEXIST))
		return 0;
	file = bpf_map_lookup_elem(&wait_files, &key);
	if (file)
		file_name_fill(&file->head, ref, WAIT_PATH_LIMIT);
	return 0;
}

/* These return the file's key in wait_files, or 0 if there is no file. */
static __always_inline __u64 wait_file_note(struct file_ref *ref)
{
	__u64 key;

	if (!file_ref_is_set(ref))
		return 0;
	key = file_id(ref);
	wait_file_add(ref, key);
	return key;
}

static __noinline __u64 open_file_note(struct task_struct *task, __u64 file, __u32 caller)
{
	struct file_ref *ref = bpf_map_lookup_elem(&file_refs, &caller);

	if (!ref)
		return 0;
	file_ref_init(ref, task);
	file_ref_set_file(ref, (void *)file);
	return wait_file_note(ref);
}

/* For a wait that @task is in, or has only just come back from, if that was for storage. */
static __always_inline __u64 storage_wait_note(struct task_struct *task, __u32 reason, __u32 caller)
{
	struct pt_regs *regs = task_regs(task);
	struct file_call call = file_call_of(syscall_number(regs));
	struct file_ref *ref;

	if ((reason != WAIT_DISK && reason != WAIT_PAGE_IN && reason != WAIT_MOUNT) ||
	    task->flags & PF_NO_USER_CODE)
		return 0;
	ref = bpf_map_lookup_elem(&file_refs, &caller);
	if (!ref)
		return 0;
	file_ref_init(ref, task);
	if (syscall_number(regs) < 0)
		file_ref_set_mapped_file(ref, task_faulting_file(task));
	else if (reason != WAIT_PAGE_IN && !file_ref_set_lookup(ref, task) && call.op &&
		 !regs_are_compat(regs))
		file_ref_set_call(ref, task, call, caller == IN_HOOK);
	return wait_file_note(ref);
}
