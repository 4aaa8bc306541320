/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What every BPF object shares with user space: the window, the target, losses and task keys. */
#pragma once

#define COMM_SIZE 16
#define CGROUP_PATH_SIZE 512

#define UID_UNKNOWN ((__u32)-1)

#define WINDOW_CLOSED (1U << 31)
#define WINDOW_EDGES 4

/*
 * Time is cut into epochs, one per interval. Programs file what they see under the current one;
 * user space moves to the next, waits for programs in flight, and has the old one to itself.
 */
struct window {
	__u32 epoch; /* 0 until the window opens; the one after the last has WINDOW_CLOSED */
	__u64 opened_ns;
	__u64 edge_ns[WINDOW_EDGES]; /* when each recent epoch began */
	__u32 births;                /* of the target's processes, in this epoch */
	__u32 max_births;            /* before they are grouped */
	__u64 group_since_ns;        /* processes this young are grouped by name; 0 if none is */
};

enum lost_cause {
	LOST_RING_FULL,
	LOST_MAP_FULL,
	LOST_NO_STORAGE, /* the kernel could not allocate a record for a task or socket */
	LOST_UNSEEN,     /* a switch or wakeup that the scheduler probe learnt of only later */
	NR_LOST_CAUSES,
};

/* How a task that was named as the target passes that on. */
enum mark {
	MARK_NONE,
	MARK_THREAD,  /* to nobody */
	MARK_PROCESS, /* to its new threads */
	MARK_FAMILY,  /* to its new threads and processes */
	MARK_AT_EXEC, /* not a target until its exec, which makes this MARK_FAMILY */
};

enum cgroup_kind {
	CGROUP_UNIFIED,
	CGROUP_V1_CONTROLLER,
	CGROUP_V1_NAMED,
};

enum task_field {
	BY_PID = 1 << 0,
	BY_TID = 1 << 1,
	BY_COMM = 1 << 2,
	BY_UID = 1 << 3,
	BY_CGROUP = 1 << 4,
	BY_PIDNS = 1 << 5,
	BY_CPU = 1 << 6,
};

struct target_config {
	__u64 pidns; /* asp's own, by its kernel address */
	__u32 pidns_level;
	__u32 by; /* of enum task_field: the keys given to --by */
	__u64 comm[COMM_SIZE / 8];
	__u64 comm_mask[COMM_SIZE / 8]; /* zero for any name */
	__u64 cgroup_id;                /* zero for any cgroup */
	__u32 cgroup_kind;
	__u32 cgroup_index; /* of the controller, or the ID of the named hierarchy */
	__u32 marked_only;
	__u32 has_dependencies; /* see dependency.bpf.h */
	__u32 groups_births;    /* see short_lived.bpf.h */
};

/* Cgroup IDs repeat between hierarchies, so a key carries the hierarchy's ID in its top bits. */
#define CGROUP_KEY_SHIFT 48

/* Fields that are not grouped by are zero. None says who a task outside asp's namespace is. */
struct task_key {
	__u64 cgroup;
	__u32 pid;
	__u32 tid;
	__u32 uid;
	__u32 pidns;
	__u32 cpu;
	__u32 short_lived; /* if so, comm stands for the IDs */
	char comm[COMM_SIZE];
};

/* A name that describes a row but does not split it when the task is renamed. */
struct task_label {
	char comm[COMM_SIZE] __attribute__((aligned(8)));
};

/* A task to mark at the start. */
struct named_task {
	__u32 id;
	__u32 is_process;
};

/* What asp cannot learn of itself from user space. */
struct self {
	__u64 now_ns;
	__u64 pidns;
	__u32 pidns_level;
	__s32 controller; /* any one in the hierarchy asked about, or -1 */
};
