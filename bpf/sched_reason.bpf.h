/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The one classifier of waits. It goes by the task's state, then for an uninterruptible wait by the
 * functions on its kernel stack, and then by the system call that it is in. The tables of functions
 * and calls are in user/collect/sched/reasons.c.
 *
 * It runs only where a view needs the reason: at each switch for thread states, for sampled waits
 * alone for off-CPU stacks, and never for run-queue latency.
 */
#pragma once

#include "file_in_use.bpf.h"
#include "sched_thread.bpf.h"
#include "stack.bpf.h"

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_LOCK_PI2 13
#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_PRIVATE_FLAG 0x80
#define FUTEX_WAITERS 0x80000000

#define NO_CALL (~0U)
#define FOREIGN_CALL (~1U) /* of a 32-bit program, whose numbers differ */

#define CODE_CACHE_BITS 13

const volatile struct reason_rules rules;

/* Leaf first. The stack helpers zero what they do not fill. */
struct kernel_stack {
	__u64 frames[STACK_KERNEL_FRAMES];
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

static __always_inline __u32 reason_of_file(struct task_struct *task, __u32 fd)
{
	struct file *file = task_file(task, fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!inode)
		return WAIT_OTHER;
	switch (inode_type(inode)) {
	case S_IFSOCK:
		return WAIT_NETWORK;
	case S_IFIFO:
		return WAIT_PIPE;
	case S_IFBLK:
		return WAIT_DISK;
	case S_IFREG:
		if (!file_system_has_streams(BPF_CORE_READ(inode, i_sb, s_magic)))
			return WAIT_DISK;
	}
	return WAIT_EVENT;
}

static __always_inline __u32 reason_is_lock(struct wait_object *object, __u32 type, __u64 id)
{
	object->type = type;
	object->id = id;
	return WAIT_LOCK;
}

static __always_inline __u32 reason_of_fcntl(const struct call *call, struct wait_object *object)
{
	__u32 command = call->args[1];

	if (command != F_SETLKW && command != F_OFD_SETLKW)
		return WAIT_OTHER;
	return reason_is_lock(object, command == F_SETLKW ? OBJECT_POSIX_LOCK : OBJECT_OFD_LOCK,
			      (__u32)call->args[0]);
}

/* The operation does not tell a lock from a condition variable; the expected value mostly does. */
static __always_inline __u32 reason_of_futex(const struct call *call, struct wait_object *object)
{
	__u32 command = call->args[1] & FUTEX_COMMAND_MASK, expected = call->args[2];
	__u32 flags = call->args[3] ? LOCK_TIMED : 0;

	object->type = OBJECT_FUTEX;
	object->id = call->args[0];
	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2) {
		flags |= LOCK_OWNER_IN_WORD;
	} else if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) {
		return WAIT_CONDITION;
	} else if (expected - FUTEX_WAITERS < LOCK_TID_LIMIT) {
		/* musl's plain mutexes look like robust ones, but are private and name no owner. */
		flags |= call->args[1] & FUTEX_PRIVATE_FLAG ? 0 : LOCK_OWNER_IN_WORD;
	} else if (command == FUTEX_WAIT) {
		/* glibc's barriers and musl's condition variables can expect 2 too, 4 bytes in. */
		if (expected != 2 || call->args[0] % 8)
			return WAIT_CONDITION;
	} else if (!(call->args[1] & FUTEX_PRIVATE_FLAG) || (expected != 2 && expected != 3)) {
		/* 2 and 3 are timed mutexes and rwlocks, or if shared, a TID being joined. */
		return WAIT_CONDITION;
	}
	object->flags = flags | (call->args[1] & FUTEX_PRIVATE_FLAG ? LOCK_PRIVATE : 0);
	return WAIT_LOCK;
}

static __always_inline bool is_wait_for_work(__u32 reason)
{
	return reason >= WAIT_POLL && reason <= WAIT_EVENT;
}

static __noinline __u32 reason_of_call(struct task_struct *task, bool uninterruptible,
				       struct wait_object *object)
{
	bool io = task_in_iowait(task);
	struct call call;
	__u64 number;
	__u32 rule;

	if (task->flags & PF_NO_USER_CODE)
		return io ? WAIT_DISK : uninterruptible ? WAIT_OTHER : WAIT_EVENT;
	call = call_of(task);
	if (call.number == NO_CALL)
		return io ? WAIT_PAGE_IN : WAIT_OTHER;
	number = call.number;
	barrier_var(number);
	rule = number < NR_SYSCALL_RULES ? rules.calls[number] : WAIT_OTHER;
	if (rule & CALL_HAS_FD) {
		object->type = OBJECT_FD;
		object->id = (__u32)call.args[0];
		rule &= ~CALL_HAS_FD;
	}
	/* io_uring counts as waiting for I/O whatever its requests are, and is really a poll. */
	if (io && (uninterruptible || !is_wait_for_work(rule)))
		return WAIT_DISK;
	if (rule == CALL_ON_FILE)
		rule = reason_of_file(task, call.args[0]);
	/* Nothing waits for work uninterruptibly: the call got stuck on its way. */
	if (uninterruptible && (is_wait_for_work(rule) || rule == CALL_FUTEX))
		return WAIT_OTHER;
	switch (rule) {
	case CALL_FUTEX:
		return reason_of_futex(&call, object);
	case CALL_FLOCK:
		return reason_is_lock(object, OBJECT_FLOCK, (__u32)call.args[0]);
	case CALL_FCNTL:
		return reason_of_fcntl(&call, object);
	case CALL_SEMOP:
		return reason_is_lock(object, OBJECT_SEMAPHORE, (__u32)call.args[0]);
	}
	return rule;
}

/*
 * The enum code_kind of the function at @address, or 0. The kernel names the function, which unlike
 * /proc/kallsyms takes no CAP_SYSLOG and no time at the start. Not static, so that it is verified
 * once and not for every frame.
 */
__noinline int code_kind_at(__u64 address)
{
	/* The address above the kind: one word, so that CPUs can share the cache without a lock. */
	static __u64 cache[1 << CODE_CACHE_BITS];
	__u64 *slot = &cache[address * 0x9e3779b97f4a7c15 >> (64 - CODE_CACHE_BITS)];
	__u64 cached = READ_ONCE(*slot), name[CODE_PREFIX_SIZE / 8 + 1] = {};
	__u32 kind = 0;

	if (!views.summaries || cached >> 8 == address << 8 >> 8)
		return cached & 0xff;
	BPF_SNPRINTF((char *)name, sizeof(name), "%ps", address);
	for (int i = 0; i < NR_CODE_RULES && !kind; i++) {
		const volatile struct code_rule *rule = &rules.code[i];

		if (!(((name[0] & rule->mask[0]) ^ rule->prefix[0]) |
		      ((name[1] & rule->mask[1]) ^ rule->prefix[1])))
			kind = rule->kind;
	}
	WRITE_ONCE(*slot, address << 8 | kind);
	return kind;
}

/* All the kinds of code on @stack. Likewise not static. */
__noinline int code_kinds_on(const struct kernel_stack *stack)
{
	__u32 kinds = 0;

	if (!views.summaries || !stack)
		return 0;
	for (int i = 0; i < STACK_KERNEL_FRAMES && stack->frames[i]; i++)
		kinds |= code_kind_at(stack->frames[i]);
	return kinds;
}

/*
 * Sets the reason and the object of @wait, which @task is in or has only just come back from.
 * @code is code_kinds_on() its stack, and matters only if the wait is uninterruptible.
 */
static __always_inline void wait_classify(struct wait *wait, struct task_struct *task, __u32 code)
{
	__u32 state = wait->state;
	bool uninterruptible = state_is_uninterruptible(state);

	wait->object = (struct wait_object){};
	if (state == TASK_RUNNING)
		wait->reason = WAIT_PREEMPTED;
	else if (state & (__TASK_STOPPED | __TASK_TRACED))
		wait->reason = state & __TASK_TRACED ? WAIT_TRACED : WAIT_STOPPED;
	else if (state & TASK_FROZEN || BPF_CORE_READ_BITFIELD(task, frozen))
		wait->reason = WAIT_FROZEN;
	else if (!uninterruptible ||
		 !(code & (CODE_SWAP | CODE_FILE_FAULT | CODE_LOCK | CODE_NETWORK)))
		wait->reason = reason_of_call(task, uninterruptible, &wait->object);
	else if (code & (CODE_SWAP | CODE_FILE_FAULT))
		wait->reason = code & CODE_SWAP ? WAIT_SWAP : WAIT_PAGE_IN;
	else if (code & CODE_LOCK)
		wait->reason = reason_is_lock(&wait->object, OBJECT_KERNEL_LOCK, 0);
	else
		wait->reason = WAIT_NETWORK;
}

/* For a wait whose stack has been taken. That also shows mounts, which sleep interruptibly too. */
static __always_inline void wait_classify_sample(struct wait *wait, struct task_struct *task,
						 const struct stack_sample *stack)
{
	__u32 code;

	if (!stack_config.kernel)
		return;
	code = code_kinds_on((const void *)stack->kernel);
	if (wait->reason == WAIT_UNKNOWN)
		wait_classify(wait, task, code);
	/* These filesystems have kernel threads, which wait for work in the same code. */
	if (code & CODE_MOUNT && wait->state != TASK_RUNNING && !(task->flags & PF_KTHREAD))
		wait->reason = WAIT_MOUNT;
}

/* The current task, with @stack, is waking another. Under an interrupt it is only a bystander. */
static __always_inline struct waker waker_classify(const struct stack_sample *stack)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 code = code_kinds_on((const void *)stack->kernel);

	if (code & CODE_TIMER)
		return (struct waker){ .kind = WAKER_TIMER };
	if (code & CODE_INTERRUPT || !task->pid)
		return (struct waker){ .kind = WAKER_INTERRUPT };
	return (struct waker){ WAKER_THREAD, task_tid(task) };
}
