/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Why a thread sleeps, going by the system call that it is in and, if need be, its kernel stack. */
#pragma once

#include "sched_thread.bpf.h"
#include "stack.bpf.h"

#define TASK_STOPPED_OR_TRACED 0xc

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFIFO 0010000
#define ANON_INODE_FS_MAGIC 0x09041934
#define PROC_SUPER_MAGIC 0x9fa0
#define TRACEFS_MAGIC 0x74726163

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_LOCK_PI2 13
#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_PRIVATE_FLAG 0x80
#define FUTEX_WAITERS 0x80000000

#define NO_CALL (~0U)
#define FOREIGN_CALL (~1U) /* of a 32-bit program, whose numbers differ */

/* Deep enough to reach a fault handler from the bottom of the block layer. */
#define REASON_FRAMES 32
#define CODE_CACHE_BITS 11

struct reason_stack {
	__u64 frames[REASON_FRAMES];
};

struct call {
	__u32 number;
	__u64 args[4];
};

static __always_inline struct call call_of(struct task_struct *task)
{
	struct pt_regs *regs = task_regs(task);
	struct call call = { syscall_number(regs), { syscall_args(regs) } };

	if (regs_are_compat(regs) && call.number != NO_CALL)
		call.number = FOREIGN_CALL;
	return call;
}

/* Regular files that have no disk: eventfd and its kin on newer kernels, kmsg and trace_pipe. */
static __always_inline bool file_system_has_streams(__u64 magic)
{
	return magic == ANON_INODE_FS_MAGIC || magic == PROC_SUPER_MAGIC || magic == TRACEFS_MAGIC;
}

static __always_inline __u32 reason_of_file(struct task_struct *task, __u32 fd)
{
	struct file *file = task_file(task, fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!inode)
		return TIME_OTHER;
	switch (BPF_CORE_READ(inode, i_mode) & S_IFMT) {
	case S_IFSOCK:
		return TIME_NETWORK;
	case S_IFIFO:
		return TIME_OTHER;
	case S_IFBLK:
		return TIME_DISK;
	case S_IFREG:
		if (!file_system_has_streams(BPF_CORE_READ(inode, i_sb, s_magic)))
			return TIME_DISK;
	}
	return TIME_IDLE;
}

/* The operation does not tell a lock from a condition variable; the expected value mostly does. */
static __always_inline __u32 reason_of_futex(const struct call *call, struct lock_wait *lock)
{
	__u32 command = call->args[1] & FUTEX_COMMAND_MASK, expected = call->args[2];
	__u32 flags = call->args[3] ? LOCK_TIMED : 0;

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2) {
		flags |= LOCK_OWNER_IN_WORD;
	} else if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) {
		return TIME_IDLE;
	} else if (expected - FUTEX_WAITERS < LOCK_TID_LIMIT) {
		/* musl's plain mutexes look like robust ones, but are private and name no owner. */
		flags |= call->args[1] & FUTEX_PRIVATE_FLAG ? 0 : LOCK_OWNER_IN_WORD;
	} else if (command == FUTEX_WAIT) {
		/* glibc's barriers and musl's condition variables can expect 2 too, 4 bytes in. */
		if (expected != 2 || call->args[0] % 8)
			return TIME_IDLE;
	} else if (!(call->args[1] & FUTEX_PRIVATE_FLAG) || (expected != 2 && expected != 3)) {
		/* 2 and 3 are timed mutexes and rwlocks, or if shared, a TID being joined. */
		return TIME_IDLE;
	}
	lock->address = call->args[0];
	lock->flags = flags;
	return TIME_LOCK;
}

/*
 * The kernel names the function, which unlike /proc/kallsyms takes no CAP_SYSLOG and no time at the
 * start. Not static, so that it is verified once and not for every frame.
 */
__noinline int reason_of_code(__u64 address)
{
	/* The address above the kind: one word, so that CPUs can share the cache without a lock. */
	static __u64 cache[1 << CODE_CACHE_BITS];
	__u64 *slot = &cache[address * 0x9e3779b97f4a7c15 >> (64 - CODE_CACHE_BITS)];
	__u64 cached = READ_ONCE(*slot), name[CODE_PREFIX_SIZE / 8 + 1] = {};
	__u32 kind = TIME_OTHER;

	if (!views.states.enabled || cached >> 8 == address << 8 >> 8)
		return cached & 0xff;
	BPF_SNPRINTF((char *)name, sizeof(name), "%ps", address);
	for (int i = 0; i < NR_CODE_RULES && kind == TIME_OTHER; i++) {
		const volatile struct code_rule *rule = &views.states.code[i];

		if (!(((name[0] & rule->mask[0]) ^ rule->prefix[0]) |
		      ((name[1] & rule->mask[1]) ^ rule->prefix[1])))
			kind = rule->kind;
	}
	WRITE_ONCE(*slot, address << 8 | kind);
	return kind;
}

/* Stack helpers zero what they do not fill. */
static __noinline __u32 reason_of_stack(const struct reason_stack *stack)
{
	__u32 kinds = 0;

	for (int i = 0; i < REASON_FRAMES && stack->frames[i]; i++)
		kinds |= 1U << (reason_of_code(stack->frames[i]) & 31);
	for (int kind = NR_TIME_KINDS - 1; kind >= TIME_NETWORK; kind--) {
		if (kinds & 1U << kind)
			return kind;
	}
	return TIME_OTHER;
}

/* For a wait that its stack did not explain. Sets @lock's address if it is for a futex lock. */
static __noinline __u32 reason_of_call(struct task_struct *task, __u32 state,
				       struct lock_wait *lock)
{
	bool deep = state_is_uninterruptible(state), io = task_in_iowait(task);
	struct call call;
	__u64 number;
	__u32 kind;

	if (state & TASK_STOPPED_OR_TRACED || BPF_CORE_READ_BITFIELD(task, frozen))
		return TIME_OTHER;
	if (task->flags & PF_NO_USER_CODE)
		return io ? TIME_DISK : deep ? TIME_OTHER : TIME_IDLE;
	call = call_of(task);
	if (call.number == NO_CALL)
		return io ? TIME_PAGE_IN : TIME_OTHER;
	number = call.number;
	barrier_var(number);
	kind = number < NR_CLASSED_CALLS ? views.states.calls[number] : TIME_OTHER;
	/* io_uring counts as waiting for I/O whatever its requests are, and is really a poll. */
	if (io && (deep || kind != TIME_IDLE))
		return TIME_DISK;
	if (kind == CALL_ON_FILE)
		kind = reason_of_file(task, call.args[0]);
	/* Nothing waits for work uninterruptibly: the call got stuck on its way. */
	if (deep && (kind == TIME_IDLE || kind == CALL_FUTEX))
		return TIME_OTHER;
	return kind == CALL_FUTEX ? reason_of_futex(&call, lock) : kind;
}
