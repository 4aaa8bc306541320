/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What the thread-state view of the scheduler probe shares with user space. */
#pragma once

#include "common.h"

#define NR_CLASSED_CALLS 512
#define NR_CODE_RULES 12
#define CODE_PREFIX_SIZE 16

/* Every moment of a thread's life is in exactly one. */
enum time_kind {
	TIME_OTHER, /* asleep, for none of the reasons below */
	TIME_IDLE,
	TIME_EXECUTING,
	TIME_QUEUED,
	TIME_THROTTLED,
	TIME_DISK,
	/* If a kernel stack has code of several kinds, the last here wins. */
	TIME_NETWORK,
	TIME_LOCK,
	TIME_PAGE_IN,
	TIME_SWAPPING,
	NR_TIME_KINDS,
};

/* A system call has a time_kind, or one of these if its arguments decide. */
enum call_kind {
	CALL_ON_FILE = NR_TIME_KINDS,
	CALL_FUTEX,
};

/* What a thread uses up while it executes. */
enum meter {
	METER_USER_NS, /* the kernel samples these two at its tick: only their ratio is used */
	METER_SYSTEM_NS,
	METER_CYCLES,
	METER_INSTRUCTIONS,
	NR_METERS,
};

#define NR_COUNTER_METERS (NR_METERS - METER_CYCLES)

/* Kernel functions whose names begin with prefix are of that kind. */
struct code_rule {
	__u64 prefix[CODE_PREFIX_SIZE / 8];
	__u64 mask[CODE_PREFIX_SIZE / 8];
	__u32 kind;
};

struct states_config {
	__u32 enabled;
	__u32 locks;
	__u32 counters;
	__u8 calls[NR_CLASSED_CALLS];
	struct code_rule code[NR_CODE_RULES];
};

/* The start of glibc's pthread_mutex_t, on both architectures. */
struct mutex_head {
	__u32 word;
	__u32 count;
	__u32 owner;
	__u32 users;
	__u32 kind;
};

enum lock_flags {
	LOCK_OWNER_IN_WORD = 1 << 0, /* priority-inheriting or robust */
	LOCK_TIMED = 1 << 1,
};

#define LOCK_TID_MASK 0x3fffffff
#define LOCK_TID_LIMIT (4 << 20)
#define MUTEX_KIND_LIMIT 1024

/* The holder's TID as the waiter knows it, or 0 if this does not look like a held mutex. */
static inline __u32 mutex_holder(const struct mutex_head *mutex, __u32 flags)
{
	__u32 tid = flags & LOCK_OWNER_IN_WORD ? mutex->word & LOCK_TID_MASK : mutex->owner;

	if (!(flags & LOCK_OWNER_IN_WORD) &&
	    (mutex->word - 1 > 1 || !mutex->users || mutex->users >= LOCK_TID_LIMIT ||
	     mutex->kind >= MUTEX_KIND_LIMIT))
		return 0;
	return tid < LOCK_TID_LIMIT ? tid : 0;
}

struct lock_wait {
	__u64 address; /* 0 if the wait is not for a futex that serves as a lock */
	__u32 holder;  /* when the wait began, by mutex_holder() */
	__u32 flags;
};

struct lock_key {
	__u32 epoch;
	__u32 zero;
	__u64 thread;
	struct lock_wait lock;
};

struct lock_value {
	__u64 time_ns;
	__u64 waits;
};

/* The view's part of the record on each thread. */
struct thread_states {
	__u32 reason; /* of enum time_kind: for the wait that it is in, until it is woken */
	struct lock_wait lock;
	__u64 user_mark_ns;
	__u64 system_mark_ns;
	__u64 counted[NR_COUNTER_METERS]; /* in the run that is ending */
};

/* Tells one wait from all others. */
struct wait_id {
	__u64 thread;
	__u64 began_ns;
};

/* One thread's, within one epoch. */
struct state_times {
	__u64 time_ns[NR_TIME_KINDS];
	__u64 meters[NR_METERS];
	/* The lock that the epoch ended on. The waits that ended before it are in a tally. */
	struct lock_wait open_lock;
	__u64 open_lock_began_ns;
	__u64 open_lock_ns;
};

/* A thread as its own PID namespace knows it. */
struct inner_id {
	__u32 pidns; /* 0 for asp's own */
	__u32 tid;
};

struct thread_facts {
	struct task_label process;
	struct inner_id inner;
	__u64 life_user_ns;
	__u64 life_system_ns;
};
