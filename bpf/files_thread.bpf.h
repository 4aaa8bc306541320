/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What asp-files keeps for each thread: the operation it is in, and the files it knows. */
#pragma once

#include "files_async.bpf.h"
#include "task_state.bpf.h"

#define NR_KNOWN_FILES 8

/*
 * Reading the clock twice is a third of the cost of tracing a cached read. So when a busy row's
 * call has been this quick, the next few that repeat it are taken to last as long, unless they
 * leave the CPU or miss the cache.
 */
#define QUICK_NS 4000
#define UNTIMED_REPEATS 15
#define UNTIMED 1 /* in place of a start time */

/* What was found out about a descriptor. It holds while the stamp stays the same. */
struct known_file {
	__u64 stamp;
	__u64 id;   /* 0 if it is a socket, a pipe or the like */
	__u64 call; /* the number and size of the last one */
	__u16 quick_ns;
	__u16 untimed_repeats; /* that are left */

	/* Where those go: a row keeps its place on a CPU for as long as its epoch lasts. */
	__u16 latency_slot;
	__u16 place;
	__u32 cpu;
	__u32 epoch;
};

struct thread {
	/* The system call or page fault that it is in. */
	__u64 started_ns; /* 0 if none */
	__u64 blocked_ns;
	__u64 missed_bytes;
	__u64 id;   /* of the file, if the call takes a descriptor and always counts */
	__u64 file; /* of a fault, or of a call that takes an address */
	struct file_call call;
	bool slept;
	__u8 slot; /* in known */
	__u32 pid;

	__u64 asleep_ns;  /* since when, in such a call or fault; 0 if it is not */
	__u64 sleeps;     /* the task's own count of them, when a hook last saw it */
	__u64 last_miss;  /* the fault that last missed the cache, by the task's count of them */
	__u64 stack_odds; /* for a fault, as stack_send_early() returns them */
	struct known_file known[NR_KNOWN_FILES];

	/* For the hooks that run in the thread: these are too large for their stack. */
	struct files_io io;
	struct file_ref ref;
};

/* Made at the start and at each task's birth, for possible targets: one lookup is the filter. */
TASK_STORAGE(struct thread) threads SEC(".maps");

/* For asp. The calls of 32-bit programs have other numbers. */
bool saw_compat_call;

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, NULL, 0);
}

/*
 * Paths would tell who a task outside asp's PID namespace is, so those get no record. Nor does asp,
 * which reads files to name stacks.
 */
static __always_inline struct thread *thread_create(struct task_struct *task)
{
	__u32 pid = task_pid(task);
	struct thread *thread;

	if (!pid || pid == settings.asp_pid || pid == settings.helper_pid ||
	    task->flags & (PF_KTHREAD | PF_EXITING) || !target_names(task))
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (thread)
		thread->pid = pid;
	else
		count_lost(LOST_NO_STORAGE);
	return thread;
}

/* A thread has one operation at a time, so its ID can stand for that. */
static __always_inline __u64 stack_token(struct task_struct *task)
{
	return task->pid;
}

static __noinline __u64 stored_file_id(struct file_ref *ref, struct task_struct *task,
				       struct file *file)
{
	if (!file_is_stored(file))
		return 0;
	file_ref_init(ref, task);
	file_ref_set_file(ref, file);
	return file_id(ref);
}

/* The stamp changes when the descriptor is reused, and when its file is renamed or deleted. */
static __always_inline __u64 descriptor_id(struct thread *thread, struct task_struct *task,
					   __u32 fd)
{
	struct known_file *known = &thread->known[fd % NR_KNOWN_FILES];
	struct file *file = task_file(task, fd);
	struct dentry_link link;
	struct path path;
	__u64 stamp;

	if (!file)
		return 0;
	bpf_core_read(&path, sizeof(path), &file->f_path);
	dentry_read_link(&link, path.dentry);
	stamp = hash_mix((__u64)file + !link.hashed, link.hash_len) ^
		hash_mix((__u64)path.dentry << 16, (__u64)path.mnt);
	if (known->stamp != stamp)
		*known = (struct known_file){ .stamp = stamp,
					      .id = stored_file_id(&thread->ref, task, file) };
	return known->id;
}

static __always_inline bool call_always_counts(struct file_call call)
{
	return call.op < FILE_OPEN;
}

static __always_inline bool call_copies(struct file_call call)
{
	return call.args == ARGS_SENDFILE || call.args == ARGS_SPLICE;
}

static __always_inline bool fcntl_locks(__u32 command)
{
	return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	       command == F_OFD_SETLKW;
}

static long note_mapped_file(struct task_struct *task, struct vm_area_struct *vma, __u64 *file)
{
	*file = (__u64)BPF_CORE_READ(vma, vm_file);
	return 0;
}

/* Whether the call may be about a file. */
static __always_inline bool call_prepare(struct thread *thread, struct task_struct *task,
					 struct pt_regs *regs, struct file_call call)
{
	__u64 args[] = { syscall_args(regs) }, file = 0;

	thread->id = thread->started_ns = 0;
	if (call.args == ARGS_FD && call_always_counts(call)) {
		thread->slot = args[0] % NR_KNOWN_FILES;
		thread->id = descriptor_id(thread, task, args[0]);
		return thread->id;
	}
	if (call.args == ARGS_ADDRESS) {
		if (bpf_find_vma(task, args[0], note_mapped_file, &file, 0) == -EBUSY)
			count_lost(LOST_UNSEEN);
		thread->file = file;
		return file;
	}
	return call.args != ARGS_FCNTL || fcntl_locks(args[1]);
}

static __always_inline void operation_begin(struct thread *thread, struct task_struct *task,
					    struct file_call call, __u64 start_ns)
{
	thread->call = call;
	thread->sleeps = task->nvcsw;
	thread->slept = false;
	thread->blocked_ns = thread->missed_bytes = thread->asleep_ns = 0;
	thread->started_ns = start_ns;
}

static __always_inline struct known_file *call_file(struct thread *thread)
{
	return &thread->known[thread->slot % NR_KNOWN_FILES];
}

static __always_inline __u64 call_start_ns(struct thread *thread, struct pt_regs *regs, long number)
{
	__u64 args[] = { syscall_args(regs) }, call = args[2] * NR_FILE_CALLS + number;
	struct known_file *known = call_file(thread);

	if (thread->id && known->call == call && known->untimed_repeats) {
		known->untimed_repeats--;
		return UNTIMED;
	}
	known->call = call;
	known->untimed_repeats = 0;
	return bpf_ktime_get_ns();
}

/* The call is not going to be quick after all. */
static __always_inline void call_start_clock(struct thread *thread)
{
	if (thread->started_ns == UNTIMED)
		thread->started_ns = bpf_ktime_get_ns() - call_file(thread)->quick_ns;
}

/* For a timed call of a busy row. */
static __always_inline void call_note_if_quick(struct thread *thread, const struct files_row *row)
{
	const struct files_io *io = &thread->io;
	const files_local *rows = local_rows_of(io->key.epoch);
	struct known_file *known = call_file(thread);

	if (settings.times_all || !rows || io->latency_ns > QUICK_NS || io->key.error ||
	    !thread->call.has_size)
		return;
	known->quick_ns = io->latency_ns;
	known->untimed_repeats = UNTIMED_REPEATS;
	known->latency_slot = hist_slot(io->latency_ns);
	known->place = ((__u64)row - (__u64)rows->values) / sizeof(*row);
	known->cpu = bpf_get_smp_processor_id();
	known->epoch = io->key.epoch;
}

/* Adds an untimed call to the row of the one that it repeats, which saves making its key. */
static __always_inline bool account_repeat(const struct known_file *known, __u32 epoch, long bytes)
{
	files_local *rows = local_rows_of(epoch);
	__u64 slot = known->latency_slot;
	struct files_row *row;

	barrier_var(slot);
	if (!rows || bytes < 0 || slot >= HIST_SLOTS || known->epoch != epoch ||
	    known->cpu != bpf_get_smp_processor_id())
		return false;
	row = &rows->values[known->place % FILES_LOCAL_ROWS];
	if (row->latency.slots[slot] >= HIST_SLOT_FULL)
		return false;
	row->sums.count++;
	row->sums.bytes += bytes;
	row->latency.slots[slot]++;
	row->latency.sum += known->quick_ns;
	return true;
}

/* One that is older than the window is clipped to it. */
static __always_inline __u64 time_since(__u64 start_ns, __u64 now_ns, const struct window *window)
{
	start_ns = max(start_ns, window->opened_ns);
	return now_ns > start_ns ? now_ns - start_ns : 0;
}

static __always_inline void operation_describe(struct files_io *io, const struct thread *thread,
					       struct task_struct *task, __u32 epoch,
					       __u64 latency_ns)
{
	*io = (struct files_io){
		.key = { .epoch = epoch,
			 .op = thread->call.op,
			 .slept = thread->slept && !call_always_counts(thread->call),
			 .file = thread->id },
		.sums = { .count = 1,
			  .blocked_ns = min(thread->blocked_ns, latency_ns),
			  .misses = !!thread->missed_bytes,
			  .missed_bytes = thread->missed_bytes },
		.latency_ns = latency_ns,
	};
	io_describe(io, task, thread->pid);
}

static __always_inline void operation_locate(struct file_ref *ref, const struct thread *thread,
					     struct task_struct *task, const bool is_current)
{
	file_ref_init(ref, task);
	if (thread->call.args == ARGS_ADDRESS)
		file_ref_set_mapped_file(ref, (void *)thread->file);
	else
		file_ref_set_call(ref, task, thread->call, is_current);
}
