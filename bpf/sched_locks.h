/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Waits for locks, as the scheduler probe and user space both see them. */
#pragma once

#include "common.h"
#include "sched_wait.h"

/* A task that was seen to exist, and that can hold the lock. */
struct lock_holder {
	struct task_label label;
	__u32 tid; /* in asp's namespace; 0 if the holder is not known */
};

struct lock_wait {
	struct wait_object object; /* a file's ID is its key in wait_files, or 0 */
	struct lock_holder holder; /* when the wait began */
};

struct lock_key {
	__u32 epoch;
	__u32 type;
	__u64 id;
	__u32 pid;
	__u32 tid;
	__u32 holder_tid;
	__u32 zero;
};

struct lock_total {
	__u64 time_ns;
	__u64 waits;
};

struct lock_value {
	struct lock_total total;
	struct task_label label;
	struct task_label holder_label;
};

/* glibc's pthread_mutex_t, on both architectures. */
struct glibc_mutex {
	__u32 word;
	__u32 count;
	__u32 owner;
	__u32 users;
	__u32 kind;
	__u32 spins;
	__u64 robust_list[2];
};

#define LOCK_TID_MASK 0x3fffffff
#define LOCK_TID_LIMIT (4 << 20)

#define MUTEX_TYPE_MASK 3
#define MUTEX_RECURSIVE 1
#define MUTEX_SHARED 128
#define MUTEX_ELISION_FLAGS (256 | 512)

/* Go, Rust and others wait on a bare word just as glibc does, and anything may follow that word. */
static inline __u32 glibc_mutex_owner(const struct glibc_mutex *mutex, __u32 flags)
{
	__u32 sharing = mutex->kind & ~(MUTEX_TYPE_MASK | MUTEX_ELISION_FLAGS);

	if ((mutex->word != 1 && mutex->word != 2) ||
	    sharing != (flags & LOCK_PRIVATE ? 0 : MUTEX_SHARED) ||
	    ((mutex->kind & MUTEX_TYPE_MASK) == MUTEX_RECURSIVE) != (mutex->count > 0) ||
	    !mutex->users || mutex->users >= LOCK_TID_LIMIT || mutex->robust_list[0] ||
	    mutex->robust_list[1])
		return 0;
	return mutex->owner;
}

/* The TID, as the waiter knows it, of the owner in the lock, or 0. It may be no thread's. */
static inline __u32 mutex_owner(const struct glibc_mutex *mutex, __u32 flags)
{
	__u32 tid = flags & LOCK_OWNER_IN_WORD ? mutex->word & LOCK_TID_MASK
					       : glibc_mutex_owner(mutex, flags);

	return tid < LOCK_TID_LIMIT ? tid : 0;
}
