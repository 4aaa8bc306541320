/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The scheduler probe: one per-thread state machine, of which each collector is a view. */
#pragma once

#include "common.h"
#include "hist_layout.h"
#include "local_rows.h"
#include "sched_states.h"
#include "stack.h"

/* As good as none, except that a filling ring can still raise it. */
#define MIN_QUANTUM_NS 100

/* Where a wait's stack is taken, best first. */
enum capture_point {
	CAPTURE_RESUME,     /* on the way back in, when the wait's length is known */
	CAPTURE_SWITCH_OUT, /* on the way out, by a guess at it */
};

/* Every wait is in exactly one. */
enum wait_class {
	WAIT_PREEMPTED = 1 << 0,
	WAIT_IO = 1 << 1,
	WAIT_SLEEP = 1 << 2,
	WAIT_ANY = WAIT_PREEMPTED | WAIT_IO | WAIT_SLEEP,
};

enum thread_kind {
	THREADS_ALL,
	THREADS_USER,
	THREADS_KERNEL,
};

struct runq_config {
	__u32 enabled;
	__u32 blame;
	__u64 slower_ns; /* 0 lists none */
};

struct offcpu_config {
	__u32 enabled;
	__u32 wakers;
	__u32 capture_point;
	__u32 doorbell; /* the way back in is reached by an interrupt that the probe raises */
	__u32 threads;  /* of enum thread_kind */
	/* A wait counts if it is in one of the classes or its task state is in the mask. */
	__u32 classes;
	__u32 state_mask;
	__u64 sample_toll_ns; /* see offcpu_quantum() */
	__u64 min_ns;
	__u64 max_ns;
};

struct sched_config {
	__u32 has_prev_state; /* sched_switch has a fourth argument */
	__u32 summaries;      /* keep each thread's times, and hand them over per epoch */
	__u32 throttling;     /* tell time throttled from other time runnable */
	struct runq_config runq;
	struct offcpu_config offcpu;
	struct states_config states;
};

/* asp-runqlat */

struct runq_key {
	__u32 epoch;
	struct task_key task;
};

struct runq_value {
	struct task_label label;
	struct raw_hist hist;
};

typedef LOCAL_ROWS(struct runq_key, struct runq_value, 8) runq_rows;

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

/* One thread's times within one epoch. */
struct thread_times {
	__u64 offcpu_ns; /* in the waits that offcpu_config asks for */
	__u64 lost_ns;   /* of that, in long waits whose stack found no room in the ring */
	__u64 open_wait; /* the wait that the epoch ended in, or 0 */
	__u64 open_ns;   /* its part of offcpu_ns */
	struct state_times states;
};

/* Records in the ring, each of which begins with its kind. */
enum sched_record {
	RECORD_NONE,
	RECORD_SLOW_WAIT,
	RECORD_SUMMARY,
	RECORD_WAIT,       /* followed by the stack */
	RECORD_WAIT_BEGUN, /* likewise; a RECORD_WAIT_ENDED will weigh it */
	RECORD_WAIT_ENDED,
	RECORD_WAKER, /* followed by the waker's stack, and with its key */
};

struct slow_wait {
	__u32 kind;
	__u32 prev_pid;
	__u64 time_ns;
	__u64 latency_ns;
	__u64 throttled_ns;
	struct task_key task;
	struct task_label label;
	struct task_label prev_label;
};

struct thread_summary {
	__u32 kind;
	__u32 epoch;
	__u64 thread;         /* unlike a TID, never reused or changed */
	struct task_key task; /* with PID, TID and name */
	struct thread_times times;
	struct thread_facts facts; /* with the states view */
};

struct wait_sample {
	__u32 kind;
	__u32 epoch;
	__u64 thread;
	__u64 wait;    /* when it began, which tells it from the thread's other waits */
	__u64 time_ns; /* its part within the epoch */
	/* It was taken with a chance of min(1, odds_ns / quantum_ns). */
	__u64 odds_ns;
	__u64 quantum_ns;
	__u32 spans_edge; /* it began in an earlier epoch */
	struct task_key task;
};

/* What the iterator over sleeping threads writes. */
struct sleeper {
	struct wait_sample wait;
	struct stack_sample stack;
};
