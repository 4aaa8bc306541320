/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Which file a task is working on: in a system call, a look-up or a page fault. */
#pragma once

#include "file_name.bpf.h"
#include "file_calls.h"
#include "regs.bpf.h"
#include "target.bpf.h"

#define AT_FDCWD (-100)
#define ANON_INODE_FS_MAGIC 0x09041934
#define PROC_SUPER_MAGIC 0x9fa0
#define TRACEFS_MAGIC 0x74726163

#define F_SETLK 6
#define F_SETLKW 7
#define F_OFD_SETLK 37
#define F_OFD_SETLKW 38

#define FAULT_SEARCH_WORDS 128
#define MIN_PAGE_SIZE 4096
#define MAX_PAGE_SIZE 65536

const volatile struct file_calls file_calls;

/* What the system call that @task is in does, going by its number alone. */
static __always_inline struct file_call file_call_of(__u64 number)
{
	struct file_call call = {};

	barrier_var(number);
	if (number < NR_FILE_CALLS) {
		call.op = file_calls.by_number[number].op;
		call.args = file_calls.by_number[number].args;
		call.has_size = file_calls.by_number[number].has_size;
	}
	return call;
}

/* Regular files that have no disk: eventfd and its kin on newer kernels, kmsg and trace_pipe. */
static __always_inline bool file_system_has_streams(__u64 magic)
{
	return magic == ANON_INODE_FS_MAGIC || magic == PROC_SUPER_MAGIC || magic == TRACEFS_MAGIC;
}

/* As against a socket, a pipe, a terminal or the like. */
static __always_inline bool file_is_stored(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 type = inode_type(inode);

	return (type == S_IFREG || type == S_IFBLK || type == S_IFDIR) &&
	       !file_system_has_streams(BPF_CORE_READ(inode, i_sb, s_magic));
}

static __always_inline void file_ref_set_path(struct file_ref *ref, const struct path *path)
{
	ref->mnt = (__u64)BPF_CORE_READ(path, mnt);
	ref->dentry = (__u64)BPF_CORE_READ(path, dentry);
}

/* Makes @ref blank, apart from the root that @task sees. */
static __always_inline void file_ref_init(struct file_ref *ref, struct task_struct *task)
{
	struct fs_struct *fs = BPF_CORE_READ(task, fs);

	ref->root_mnt = (__u64)BPF_CORE_READ(fs, root.mnt);
	ref->root_dentry = (__u64)BPF_CORE_READ(fs, root.dentry);
	ref->mnt = ref->dentry = ref->inode = ref->name = ref->name_is_user = 0;
}

static __always_inline void file_ref_set_file(struct file_ref *ref, struct file *file)
{
	file_ref_set_path(ref, &file->f_path);
	ref->inode = (__u64)BPF_CORE_READ(file, f_mapping, host);
}

/* What overlayfs maps is the file of a layer, which newer kernels give that layer's path. */
static __always_inline void file_ref_set_mapped_file(struct file_ref *ref, struct file *file)
{
	struct backing_file *backing = (void *)file;
	struct super_block *sb;

	file_ref_set_file(ref, file);
	if (!bpf_core_field_exists(backing->user_path))
		return;
	/* The flag that tells such a file has moved about, and is not in BTF. */
	sb = BPF_CORE_READ(backing, user_path.dentry, d_sb);
	if (BPF_CORE_READ(sb, s_magic) == OVERLAYFS_SUPER_MAGIC &&
	    BPF_CORE_READ(backing, user_path.mnt, mnt_sb) == sb)
		file_ref_set_path(ref, &backing->user_path);
}

static __always_inline void file_ref_set_name(struct file_ref *ref, struct task_struct *task,
					      int directory, __u64 name)
{
	struct file *file = task_file(task, directory);
	struct fs_struct *fs = BPF_CORE_READ(task, fs);

	file_ref_set_path(ref, directory == AT_FDCWD ? &fs->pwd : &file->f_path);
	ref->name = name;
}

/* If @task is looking a name up, the kernel has its own copy, and knows how far it has come. */
static __always_inline bool file_ref_set_lookup(struct file_ref *ref, struct task_struct *task)
{
	struct nameidata *lookup = BPF_CORE_READ(task, nameidata);

	if (!lookup)
		return false;
	file_ref_set_name(ref, task, BPF_CORE_READ(lookup, dfd),
			  (__u64)BPF_CORE_READ(lookup, name, name));
	ref->inode = (__u64)BPF_CORE_READ(lookup, path.dentry, d_inode);
	return true;
}

static __always_inline __u32 call_source_fd(struct pt_regs *regs, struct file_call call)
{
	__u64 args[] = { syscall_args(regs) };

	return call.args == ARGS_SENDFILE ? args[1] : args[0];
}

/* From the arguments of the call that @task is in. Only the current task's memory can be read. */
static __always_inline void file_ref_set_call(struct file_ref *ref, struct task_struct *task,
					      struct file_call call, const bool is_current)
{
	struct pt_regs *regs = task_regs(task);
	__u64 args[] = { syscall_args(regs) };
	struct file *file;

	if (call.args <= ARGS_SPLICE || (call.args == ARGS_FD_AND_NAME && !args[1])) {
		file = task_file(task, call_source_fd(regs, call));
		if (file_is_stored(file))
			file_ref_set_file(ref, file);
	} else if (call.args <= ARGS_FD_AND_NAME && !file_ref_set_lookup(ref, task) && is_current) {
		file_ref_set_name(ref, task, call.args == ARGS_NAME ? AT_FDCWD : args[0],
				  call.args == ARGS_NAME ? args[0] : args[1]);
		ref->name_is_user = true;
	}
}

static __always_inline bool file_ref_is_set(const struct file_ref *ref)
{
	return ref->dentry || ref->name;
}

struct fault_search {
	__u64 top, mm, file;
};

static long try_fault_at(__u32 words, struct fault_search *search)
{
	struct vm_fault *fault = (void *)(search->top - words * sizeof(long));
	__u64 page = BPF_CORE_READ(fault, address);
	struct vm_area_struct *vma;

	if (!page || page % MIN_PAGE_SIZE ||
	    BPF_CORE_READ(fault, real_address) - page >= MAX_PAGE_SIZE)
		return false;
	vma = BPF_CORE_READ(fault, vma);
	if ((__u64)BPF_CORE_READ(vma, vm_mm) != search->mm || page < BPF_CORE_READ(vma, vm_start) ||
	    page >= BPF_CORE_READ(vma, vm_end))
		return false;
	search->file = (__u64)BPF_CORE_READ(vma, vm_file);
	return true;
}

/*
 * The mapped file in which @task's own code has faulted, or NULL. No tracepoint tells that on every
 * kernel, and none of a task that is already asleep. But the fault's struct vm_fault is near the
 * top of the kernel stack, and is easy to know: an address twice, and a mapping that covers it.
 */
static __noinline struct file *task_faulting_file(struct task_struct *task)
{
	struct pt_regs *regs = task_regs(task);
	struct fault_search search = { .top = (__u64)pointer_at(&regs),
				       .mm = (__u64)BPF_CORE_READ(task, mm) };

	if (search.mm && syscall_number(regs) < 0)
		bpf_loop(FAULT_SEARCH_WORDS, try_fault_at, &search, 0);
	return (void *)search.file;
}
