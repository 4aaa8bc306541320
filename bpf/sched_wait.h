/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * A wait is one stretch that a thread spends off the CPU:
 *
 *	start_ns             woken_ns                    running_ns
 *	   |----- blocked ------|----- on a run queue -------|
 *
 * The scheduler probe keeps each thread's current wait, and every record about a single wait holds
 * a copy. A field is filled in only where some view needs it, and is otherwise 0.
 */
#pragma once

/* Why a thread left the CPU. sched_reason.bpf.h decides. */
enum wait_reason {
	WAIT_UNKNOWN,
	WAIT_PREEMPTED, /* it stayed runnable */
	WAIT_LOCK,
	WAIT_DISK,
	WAIT_PAGE_IN,
	WAIT_SWAP,
	WAIT_MOUNT, /* FUSE or a network filesystem; told apart only where there is a stack */
	WAIT_NETWORK,
	WAIT_PIPE,

	/* The usual ways to wait for work. */
	WAIT_POLL,
	WAIT_ACCEPT,
	WAIT_TIMER,
	WAIT_CONDITION, /* a futex that is not a lock */
	WAIT_EVENT,     /* a signal, child, message or device, or work for a kernel thread */

	WAIT_STOPPED,
	WAIT_TRACED,
	WAIT_FROZEN,
	WAIT_HALTED, /* stopped or frozen: older recordings do not always say which */
	WAIT_OTHER,
	NR_WAIT_REASONS,
};

enum wait_object_type {
	OBJECT_NONE,
	OBJECT_FD,
	OBJECT_FUTEX, /* by its address */
	OBJECT_FLOCK, /* these three by the file's descriptor */
	OBJECT_POSIX_LOCK,
	OBJECT_OFD_LOCK,
	OBJECT_SEMAPHORE, /* by the ID of its System V set */
	OBJECT_KERNEL_LOCK,
	NR_OBJECT_TYPES,
};

enum futex_lock_flags {
	LOCK_OWNER_IN_WORD = 1 << 0, /* priority-inheriting or robust */
	LOCK_TIMED = 1 << 1,
	LOCK_PRIVATE = 1 << 2, /* to one process */
};

struct wait_object {
	__u64 id;
	__u32 type;
	__u32 flags;
};

enum waker_kind {
	WAKER_UNKNOWN,
	WAKER_THREAD,
	WAKER_TIMER,
	WAKER_INTERRUPT, /* any other */
};

struct waker {
	__u32 kind;
	__u32 tid; /* of a WAKER_THREAD in asp's PID namespace */
};

/* Times are those of bpf_ktime_get_ns(). A wait in progress lacks those that are still to come. */
struct wait {
	__u64 thread;   /* unlike a TID, never reused */
	__u64 start_ns; /* unique within the thread; for a wait older than asp, when asp found it */
	__u64 woken_ns;
	__u64 running_ns;
	__u32 tid;
	__u16 state; /* the task state that it left the CPU in */
	__u16 reason;
	struct wait_object object;
	struct waker waker;
};
