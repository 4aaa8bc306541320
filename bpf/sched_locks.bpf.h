/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * asp-tsa --locks: which lock a thread waits for, who holds it, and the sums of those waits.
 *
 * The holder is looked up as the waiter goes to sleep. No kernel lock is taken, so every pointer is
 * read by probe, every walk is bounded, and a number counts only once it has led to a task.
 */
#pragma once

#include "sched_files.bpf.h"

#define XA_SLOTS 64
#define XA_NODE_TAG 2
#define PID_TREE_DEPTH 4
/* Two for each lock or request on the file. */
#define MAX_LOCK_STEPS 96
#define MAX_FDS_SEARCHED 64

TALLY(struct lock_key, struct lock_value, 1) lock_waits SEC(".maps");
/* The waits that found no room there. */
PERCPU_TALLY(struct lock_total) other_lock_waits SEC(".maps");

/* Before Linux 6.9, which moved these to struct file_lock_core. */
struct file_lock___6_1 {
	struct file_lock *fl_blocker;
	struct list_head fl_list;
	struct list_head fl_blocked_requests;
	struct list_head fl_blocked_member;
	unsigned int fl_pid;
	wait_queue_head_t fl_wait;
	struct file *fl_file;
} __attribute__((preserve_access_index));

#define file_lock_offset(field)                                              \
	(bpf_core_type_exists(struct file_lock_core)                         \
		 ? bpf_core_field_offset(struct file_lock_core, flc_##field) \
		 : bpf_core_field_offset(struct file_lock___6_1, fl_##field))

/* Zeros if @pid has no number that deep. */
static __always_inline struct upid upid_at(struct pid *pid, __u32 level)
{
	struct upid upid = {};

	if (BPF_CORE_READ(pid, level) >= level)
		bpf_probe_read_kernel(&upid, sizeof(upid),
				      (void *)pid->numbers + level * sizeof(upid));
	return upid;
}

/* As find_task_by_pid_ns(), which BPF cannot call on older kernels. NULL unless it has memory. */
static __noinline struct task_struct *user_task_by_tid(struct pid_namespace *ns, __u32 tid)
{
	void *entry = BPF_CORE_READ(ns, idr.idr_rt.xa_head), *link;
	struct task_struct *task;
	struct pid *pid;

	for (int i = 0; i < PID_TREE_DEPTH && ((__u64)entry & 3) == XA_NODE_TAG; i++) {
		struct xa_node *node = entry - XA_NODE_TAG;
		__u64 slot = (tid >> (BPF_CORE_READ(node, shift) & 31)) % XA_SLOTS;

		entry = pointer_at((void *)node->slots + slot * sizeof(void *));
	}
	pid = entry;
	if ((__u32)upid_at(pid, BPF_CORE_READ(ns, level)).nr != tid)
		return NULL;
	link = BPF_CORE_READ(pid, tasks[PIDTYPE_PID].first);
	task = link - bpf_core_field_offset(struct task_struct, pid_links);
	return link && BPF_CORE_READ(task, mm) ? task : NULL;
}

/* A task outside asp's PID namespace stays unknown. */
static __always_inline void holder_fill(struct lock_holder *holder, struct task_struct *task)
{
	struct upid upid = upid_at(BPF_CORE_READ(task, thread_pid), target.pidns_level);

	if ((__u64)upid.ns != target.pidns)
		return;
	holder->tid = upid.nr;
	bpf_core_read(holder->label.comm, COMM_SIZE, &task->comm);
}

/* @task is the current one, whose memory can thus be read. */
static __noinline void futex_find_holder(struct lock_wait *lock, struct task_struct *task)
{
	struct glibc_mutex mutex;
	struct task_struct *holder;
	__u32 tid;

	if (bpf_probe_read_user(&mutex, sizeof(mutex), (void *)lock->object.id))
		return;
	tid = mutex_owner(&mutex, lock->object.flags);
	holder = tid ? user_task_by_tid(task_pid_namespace(task), tid) : NULL;
	if (holder &&
	    (!(lock->object.flags & LOCK_PRIVATE) || BPF_CORE_READ(holder, tgid) == task->tgid))
		holder_fill(&lock->holder, holder);
}

static __always_inline struct pid *request_sleeper(void *request)
{
	wait_queue_head_t *queue = request + file_lock_offset(wait);
	struct wait_queue_entry *entry = (void *)BPF_CORE_READ(queue, head.next) -
					 bpf_core_field_offset(struct wait_queue_entry, entry);
	struct task_struct *task = BPF_CORE_READ(entry, private);

	return BPF_CORE_READ(task, thread_pid);
}

/* Each lock in the list @granted is the root of a tree of blocked requests. Finds @waiter's. */
static __always_inline void *find_blocking_lock(void *granted, struct pid *waiter)
{
	void *head = granted, *node = pointer_at(granted), *root = NULL, *parent = NULL;

	for (int step = 0; step < MAX_LOCK_STEPS; step++) {
		if (node != head) {
			if (parent) {
				parent = node - file_lock_offset(blocked_member);
				if (request_sleeper(parent) == waiter)
					return root;
			} else {
				parent = root = node - file_lock_offset(list);
			}
			head = parent + file_lock_offset(blocked_requests);
			node = pointer_at(head);
		} else if (!parent) {
			break;
		} else if (parent == root) {
			node = pointer_at(root + file_lock_offset(list));
			parent = NULL;
			head = granted;
		} else {
			node = pointer_at(parent + file_lock_offset(blocked_member));
			parent = pointer_at(parent + file_lock_offset(blocker));
			head = parent + file_lock_offset(blocked_requests);
		}
	}
	return NULL;
}

static __always_inline void *blocking_lock(struct file *file, __u32 type, struct pid *waiter)
{
	struct file_lock_context *locks = BPF_CORE_READ(file, f_inode, i_flctx);
	struct list_head *granted = type == OBJECT_FLOCK ? &locks->flc_flock : &locks->flc_posix;
	void *first = pointer_at(granted), *lock = first - file_lock_offset(list);
	void *requests = lock + file_lock_offset(blocked_requests);

	if (!first || first == granted)
		return NULL;
	/* These need no search, however many wait: every flock covers the whole file. */
	if (type == OBJECT_FLOCK ||
	    (pointer_at(first) == granted && pointer_at(requests) != requests))
		return lock;
	return find_blocking_lock(granted, waiter);
}

/* False only if it is certain: a table too large to search may have it. */
static __always_inline bool task_may_have_open(struct task_struct *task, struct inode *inode)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file **files = BPF_CORE_READ(table, fd);

	if (BPF_CORE_READ(table, max_fds) > MAX_FDS_SEARCHED)
		return true;
	for (int fd = 0; fd < MAX_FDS_SEARCHED; fd++) {
		struct file *file = pointer_at(files + fd);

		if (file && BPF_CORE_READ(file, f_inode) == inode)
			return true;
	}
	return false;
}

/* Not static, so that it is verified once; it takes a struct file and a struct pid as numbers. */
__noinline int file_lock_find_holder(struct lock_wait *lock, __u64 file_address,
				     __u64 waiter_address)
{
	struct pid *waiter = (void *)waiter_address;
	struct file *file = (void *)file_address;
	struct task_struct *holder;
	void *blocker;
	__u32 pid;

	if (!(views.states.locks || views.history) || !lock)
		return 0;
	blocker = blocking_lock(file, lock->object.type, waiter);
	if (!blocker || bpf_probe_read_kernel(&pid, sizeof(pid), blocker + file_lock_offset(pid)))
		return 0;
	/* The lock remembers who took it, who may since have left it to a child. */
	holder = user_task_by_tid(upid_at(waiter, 0).ns, pid);
	if (holder && task_may_have_open(holder, BPF_CORE_READ(file, f_inode)))
		holder_fill(&lock->holder, holder);
	return 0;
}

/* Notes the lock that @thread waits for, if any, and for a file's lock its path and holder. */
static __always_inline void lock_identify(struct thread *thread, struct task_struct *task,
					  enum caller caller)
{
	struct lock_wait *lock = &thread->states.lock;
	__u64 file;

	lock->object.type = OBJECT_NONE;
	if (thread->wait.reason != WAIT_LOCK)
		return;
	*lock = (struct lock_wait){ .object = thread->wait.object };
	if (lock->object.type < OBJECT_FLOCK || lock->object.type > OBJECT_OFD_LOCK)
		return;
	file = (__u64)task_file(task, lock->object.id);
	lock->object.id = file ? open_file_note(task, file, caller) : 0;
	file_lock_find_holder(lock, file, (__u64)BPF_CORE_READ(task, thread_pid));
}

/* Lets asp read the process's mappings while it lives. Only a name is lost if this fails. */
static __always_inline void futex_announce(struct thread *thread, struct task_struct *task)
{
	struct futex_seen *seen;

	if (thread->states.futex_epoch == thread->epoch)
		return;
	thread->states.futex_epoch = thread->epoch;
	seen = ring_try_reserve(&sched_ring, sizeof(*seen));
	if (!seen)
		return;
	*seen = (struct futex_seen){ RECORD_FUTEX, task_pid(task), thread->states.lock.object.id };
	ring_submit(seen);
}

static __always_inline struct lock_total *lock_total_of(const struct thread *thread,
							struct task_struct *task)
{
	const struct lock_wait *lock = &thread->open.states.open_lock;
	struct lock_key key = {
		.epoch = thread->epoch,
		.type = lock->object.type,
		.id = lock->object.id,
		.pid = task_pid(task),
		.tid = thread->wait.tid,
		.holder_tid = lock->holder.tid,
	};
	struct lock_value *value = tally_try(&lock_waits, &key);

	if (!value)
		return bpf_map_lookup_elem(&other_lock_waits, &(__u32){ key.epoch % 2 });
	task_label_fill(&value->label, task, BY_TID);
	value->holder_label = lock->holder.label;
	return &value->total;
}

/* Moves a wait for a lock, which states_add_wait() has just left open, to the tally. */
static __noinline void lock_wait_ended(struct thread *thread, struct task_struct *task)
{
	struct state_times *times = &thread->open.states;
	struct lock_total *total;

	if (!times->open_lock.object.type)
		return;
	total = times->open_lock_ns ? lock_total_of(thread, task) : NULL;
	times->open_lock.object.type = OBJECT_NONE;
	if (!total)
		return;
	__sync_fetch_and_add(&total->time_ns, times->open_lock_ns);
	__sync_fetch_and_add(&total->waits, 1);
}

/* Writes the waits for futexes that nothing has ended yet. */
SEC("iter/task")
int list_lock_waits(struct bpf_iter__task *ctx)
{
	struct thread *thread = live_thread(ctx);
	struct task_struct *task = ctx->task;

	if (task && thread && thread->states.lock.object.type == OBJECT_FUTEX &&
	    task->__state & TASK_INTERRUPTIBLE)
		bpf_seq_write(ctx->meta->seq, &thread->wait, sizeof(thread->wait));
	return 0;
}
