/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What the scheduler probe shares with user space: its settings, its sums and its records. */
#pragma once

#include "common.h"
#include "file_name.h"
#include "hist_layout.h"
#include "local_rows.h"
#include "sched_history.h"
#include "sched_locks.h"
#include "stack.h"

/* A sampling period that takes every wait, unless a filling ring raises it. */
#define MIN_PERIOD_NS 100

#define NR_SYSCALL_RULES 512
#define NR_CODE_RULES 32
#define CODE_PREFIX_SIZE 16
#define NR_EVENT_LOOP_CALLS 4

/* A system call's rule is an enum wait_reason, or one of these if its arguments decide. */
enum syscall_rule {
	CALL_ON_FILE = NR_WAIT_REASONS,
	CALL_FUTEX,
	CALL_FLOCK,
	CALL_FCNTL,
	CALL_SEMOP,
	CALL_HAS_FD = 0x80, /* a flag: its first argument is a file descriptor */
};

/* What a kernel function on a stack is evidence of. */
enum code_kind {
	CODE_NETWORK = 1 << 0,
	CODE_LOCK = 1 << 1,
	CODE_FILE_FAULT = 1 << 2,
	CODE_SWAP = 1 << 3,
	CODE_MOUNT = 1 << 4,
	CODE_TIMER = 1 << 5,
	CODE_INTERRUPT = 1 << 6,
};

/* Kernel functions whose names begin with prefix are of that kind. */
struct code_rule {
	__u64 prefix[CODE_PREFIX_SIZE / 8];
	__u64 mask[CODE_PREFIX_SIZE / 8];
	__u32 kind;
};

struct reason_rules {
	__u8 calls[NR_SYSCALL_RULES];
	struct code_rule code[NR_CODE_RULES];
	__u32 event_loop_calls[NR_EVENT_LOOP_CALLS];
};

/* Where a wait's stack is taken, best first. */
enum capture_point {
	CAPTURE_RESUME,     /* on the way back in, when the wait's length is known */
	CAPTURE_SWITCH_OUT, /* on the way out, by a guess at it */
};

enum thread_kind {
	THREADS_ALL,
	THREADS_USER,
	THREADS_KERNEL,
};

/* Selects waits by the task state that they began in. */
struct state_filter {
	bool enabled;
	bool preempted;
	bool io;    /* uninterruptible, or in iowait */
	bool sleep; /* any other sleep */
	__u32 mask; /* of task states */
};

struct runq_config {
	__u32 enabled;
	__u32 blame;
	__u64 slower_ns;       /* 0 lists none */
	__u64 blame_period_ns; /* shorter waits are sampled for blame */
};

struct offcpu_config {
	__u32 enabled;
	__u32 wakers;
	__u32 capture_point;
	__u32 self_ipi; /* how CAPTURE_RESUME gets into the thread; see sys/self_ipi.h */
	__u32 threads;  /* of enum thread_kind */
	struct state_filter states;
	__u64 backoff_step_ns; /* see offcpu_period() */
	__u64 min_ns;
	__u64 max_ns;
};

struct states_config {
	__u32 enabled;
	__u32 locks;
	__u32 counters;
};

struct sched_config {
	__u32 summaries;  /* keep each thread's times, and hand them over per epoch */
	__u32 throttling; /* tell time throttled from other time runnable */
	__u32 history;    /* asp-why's view: every wait as a record */
	struct runq_config runq;
	struct offcpu_config offcpu;
	struct states_config states;
};

/* A file that was waited for. */
#define WAIT_PATH_LIMIT 512
typedef FILE_NAME(WAIT_PATH_LIMIT) wait_file;

/* asp-runqlat */

struct runq_key {
	__u32 epoch;
	struct task_key task;
};

struct runq_value {
	struct task_label label;
	struct raw_hist hist;
};

typedef LOCAL_ROWS(struct runq_key, struct runq_value, 16) runq_rows;

enum blame_cause {
	BLAME_OTHERS, /* several processes, which asp has put together */
	BLAME_PROCESS,
	BLAME_OUTSIDE,
	BLAME_IDLE,
	BLAME_THROTTLED,
};

struct holder {
	__u32 cause;
	__u32 pid;
};

struct blame_key {
	__u32 epoch;
	struct holder holder;
	struct task_key task;
};

struct blame_value {
	struct task_label label;
	struct task_label holder_label;
	__u64 time_ns;
};

typedef LOCAL_ROWS(struct blame_key, struct blame_value, 32) blame_rows;

/* asp-tsa */

/* Every moment of a thread's life is in exactly one. */
enum tsa_state {
	TSA_OTHER,
	TSA_IDLE,
	TSA_EXECUTING,
	TSA_QUEUED,
	TSA_THROTTLED,
	TSA_DISK,
	TSA_NETWORK,
	TSA_LOCK,
	TSA_PAGE_IN,
	TSA_SWAPPING,
	NR_TSA_STATES,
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

/* One thread's, within one epoch. */
struct state_times {
	__u64 time_ns[NR_TSA_STATES];
	__u64 meters[NR_METERS];
	/* The lock that the epoch ended on. The waits that ended before it are in a tally. */
	struct lock_wait open_lock;
	__u64 open_lock_start_ns;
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

/* One thread's times within one epoch. */
struct thread_times {
	__u64 offcpu_ns; /* in the waits that offcpu_config asks for */
	__u64 lost_ns;   /* of that, in long waits whose stack found no room in the ring */
	__u64 open_wait; /* the start of the wait that the epoch ended in, or 0 */
	__u64 open_ns;   /* its part of offcpu_ns */
	struct state_times states;
};

/* Records in the ring, each of which begins with its kind. */
enum sched_record {
	RECORD_NONE,
	RECORD_SLOW_WAIT,   /* struct slow_wait */
	RECORD_WAIT_SAMPLE, /* struct wait_sample, of a wait that has ended, and its stack */
	RECORD_WAIT_BEGUN,  /* the same, of one in progress */
	RECORD_WAIT_ENDED,  /* the end of that one, with no stack */
	RECORD_WAKER,       /* struct wait_sample, with the waker's key and stack */
	RECORD_FUTEX,       /* struct futex_seen */
	RECORD_WAIT,        /* struct wait_record */
	RECORD_SUMMARY,     /* struct thread_summary */
	RECORD_EXITED,      /* the same, which asp passes on once for a thread that has exited */
	NR_SCHED_RECORDS,
};

struct futex_seen {
	__u32 kind;
	__u32 pid;
	__u64 address;
};

/* A long wait for a CPU. */
struct slow_wait {
	__u32 kind;
	__u32 prev_pid;
	struct wait wait;
	__u64 time_ns;    /* wait.running_ns, unless tracing ended first */
	__u64 latency_ns; /* by the run queue's clock, and within the window */
	__u64 throttled_ns;
	struct task_key task;
	struct task_label label;
	struct task_label prev_label;
};

struct thread_summary {
	__u32 kind;
	__u32 epoch;
	__u64 thread;         /* as in struct wait */
	struct task_key task; /* with PID, TID and name */
	struct thread_times times;
	struct thread_facts facts; /* with the states view */
};

struct wait_sample {
	__u32 kind;
	__u32 epoch;
	struct wait wait;
	__u64 history_start_ns; /* its start_ns in a struct wait_record */
	__u64 time_ns;          /* its part within the epoch */
	/* It was taken with a chance of min(1, weight_ns / period_ns). */
	__u64 weight_ns;
	__u64 period_ns;
	__u64 file;          /* the key in wait_files of the file that it was for, or 0 */
	__u16 spans_edge;    /* it began in an earlier epoch */
	__u16 of_dependency; /* and not of the target: only asp-why has a use for it */
	struct task_key task;
};

/* What the iterator over sleeping threads writes. */
struct sleeper {
	struct wait_sample sample;
	struct stack_sample stack;
};
