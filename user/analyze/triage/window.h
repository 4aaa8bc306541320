/* SPDX-License-Identifier: MIT */
/*
 * All that the rules know of a run: its tables, merged over the window and read once into structs.
 * Members are named after their columns. Where a table, a column or a value is missing, a figure is
 * unknown, an ID is 0 and a name is "?".
 */
#pragma once

#include "analyze/triage/figure.h"
#include "model/run.h"
#include "model/wait_reason.h"
#include "util.h"

/* An empty list that was measured says that there are none. */
#define LIST(type)                  \
	struct {                    \
		struct type *items; \
		size_t nr;          \
		bool measured;      \
	}

#define list_for_each(item, list)                                                            \
	for (typeof(*(list).items) *item = (list).items; (item) != (list).items + (list).nr; \
	     (item)++)

/* The item with the largest @member, or NULL. */
#define list_largest(list, member)                                                       \
	({                                                                               \
		typeof(*(list).items) *_best = NULL;                                     \
                                                                                         \
		list_for_each(_item, list) {                                             \
			if (exceeds(_item->member, _best ? _best->member : figure(NAN))) \
				_best = _item;                                           \
		}                                                                        \
		_best;                                                                   \
	})

/* A process. With no PID, the short-lived processes of that name; with no name either, nobody. */
struct who {
	int pid;
	const char *comm;
};

enum state {
	LIFETIME,
	RUNNING,
	IN_KERNEL, /* a part of RUNNING */
	QUEUED,
	THROTTLED,
	SWAPPING,
	PAGING_IN,
	ON_DISK,
	ON_NETWORK,
	ON_LOCK,
	/* These two overlap the others: only off-CPU stacks tell them apart. */
	ON_MOUNT,
	STOPPED,
	NR_STATES
};

struct thread {
	int pid, tid;
	const char *comm;
	const char *crowd; /* known if the row stands for many short-lived processes */
	struct figure ns[NR_STATES];
	struct figure runnable_ns, sleeping_ns, idle_ns;
};

struct process {
	struct who who;
	bool is_main_thread; /* is what it is named after */
	bool is_short_lived; /* its times are in the entry for its name */
	int nr_threads;
	struct figure ns[NR_STATES]; /* summed over its threads */
};

#define WAIT_BIT(reason) (1U << (reason))
#define STOP_REASONS                                                              \
	(WAIT_BIT(WAIT_STOPPED) | WAIT_BIT(WAIT_TRACED) | WAIT_BIT(WAIT_FROZEN) | \
	 WAIT_BIT(WAIT_HALTED))

/* The heaviest come first. */
struct code_sample {
	int pid;
	const char *comm;
	const struct stack *frames;
	struct figure weight;    /* samples, nanoseconds or bytes */
	enum wait_reason reason; /* off the CPU */
};

struct queue_latency {
	int pid;
	const char *comm;
	struct figure mean_ns;
};

/* Who ran while a process was queued. */
struct blame {
	int pid, holder_pid;
	const char *comm, *cause, *holder_comm;
	struct figure time_ns;
};

struct lock {
	int pid, holder_tid;
	const char *name, *type, *holder_comm;
	struct figure wait_ns;
};

struct deadlock_link {
	int cycle, pid, tid, holder_tid;
	const char *comm, *holder_comm;
};

/* How a column went from one interval to the next. */
struct trend {
	int nr_above_zero;
	double below_zero; /* the sum of its values that were */
	double last_third; /* its sum over that part of the window */
};

struct process_usage {
	int pid;
	const char *comm;
	struct figure age_ns, rss_bytes, anon_growth_bytes, fds, fd_limit;
	struct trend anon_trend, data_trend;
};

struct cpu {
	int cpu;
	struct figure cpus, utilization, irq, softirq, steal, temperature_celsius, frequency_hz;
};

struct resource_load {
	struct figure saturation, peak_saturation;
};

struct interrupt {
	const char *irq, *name;
	int device, busiest_cpu;
	struct figure interrupts;
};

struct numa_node {
	int node;
	struct figure local_pages, remote_pages;
};

struct disk {
	const char *disk;
	struct figure utilization, reads_per_second, writes_per_second, wait_ns;
};

/* The heaviest come first. */
struct file_wait {
	int pid;
	const char *comm, *file, *disk;
	enum wait_reason reason;
	struct figure time_ns;
};

struct filesystem {
	const char *mount, *type, *state;
	struct figure response_ns, total_bytes, available_bytes, space_used, inodes_used;
};

struct interface {
	const char *interface;
	struct figure utilization, tx_bytes_per_second, rx_bytes_per_second, queue, queue_drops;
	struct trend queue_trend;
};

struct listener {
	int pid, port, capped;
	const char *comm;
	const char *path; /* of a Unix listener, which has no port, connections or drops */
	struct figure backlog, peak_depth, nonempty_ns, connections, drops;
};

struct flow {
	int pid, sport, dport;
	const char *comm, *daddr;
	const struct counts *segments_by_kind; /* may be NULL */
};

struct service {
	int pid, overlapping;
	const char *service, *comm;
	struct figure requests_per_second, median_ns, p99_ns;
	struct figure slow, slow_ns, continued, typical, typical_ns, long_polls, unanswered;
};

/* Where some of the time of a service's requests went. The heaviest come first. */
struct request_cause {
	int pid, queued;
	const char *service, *kind, *comm, *object;
	const struct stack *frames, *chain;
	struct figure time_ns, typical_ns;
};

struct contained_process {
	int pid;
	const char *container, *container_name, *pod, *namespace;
};

struct window {
	const struct run *run; /* merged */
	struct figure length_ns;
	int nr_intervals;         /* of the trends */
	struct figure last_third; /* the share of the window that they count as that */
	const char *target;       /* its options; NULL for the whole machine */
	bool target_unseen;

	/* Of the target. asp's own processes are left out. */
	LIST(thread) threads;
	LIST(process) processes; /* by PID, and then by name */
	struct figure all_ns[NR_STATES];
	LIST(code_sample) on_cpu, off_cpu, growth;
	LIST(file_wait) file_waits;
	LIST(queue_latency) queue_latencies;
	LIST(blame) blames; /* by the name of the holder */
	LIST(lock) locks;
	LIST(deadlock_link) deadlock_links;
	LIST(process_usage) usages; /* the top processes by each measure, by PID */
	LIST(listener) listeners, unix_listeners;
	LIST(flow) flows;
	LIST(service) services;
	LIST(request_cause) request_causes;
	LIST(contained_process) contained;
	struct figure followed_ns; /* for how long requests were */
	const char *most_awaited_disk;
	struct cgroup_quota {
		struct figure quota_cpus, periods, throttled_periods;
	} quota;
	struct cgroup_memory {
		const char *cgroup;
		struct figure limit_bytes, working_set_bytes, limit_hits, oom_kills;
	} cgroup;

	/* Of the machine. */
	struct cpu cpu;
	LIST(cpu) cpus;
	struct resource_load run_queues, thermal;
	LIST(interrupt) interrupts;
	struct figure ipc, frontend_stalls, backend_stalls, counted_cpus;
	struct machine_memory {
		struct figure total_bytes, available_bytes, oom_kills;
	} memory;
	struct figure memory_stalls, pages_scanned;
	LIST(numa_node) nodes;
	LIST(disk) disks;
	LIST(filesystem) filesystems;
	struct figure open_files, max_open_files;
	LIST(interface) interfaces;
	struct tcp_counters {
		struct figure segments_sent, retransmits, listen_overflows;
	} tcp;

	struct allocation *allocations;
	int err;
};

/* @run must outlive the window, which is to be freed even if this fails. */
int window_read(struct window *w, const struct run *run);
void window_release(struct window *w);
/* Zeroed, and freed with the window. On failure, sets w->err. */
void *window_alloc(struct window *w, size_t nr, size_t size);

static inline bool is_named(const char *name)
{
	return strcmp(name, "?") != 0;
}

/* Thread time over the window's length: 1 is one thread, all of the time. */
static inline struct figure window_share(const struct window *w, struct figure ns)
{
	return ratio(ns, w->length_ns);
}

static inline struct figure per_second(const struct window *w, struct figure amount)
{
	return times(ratio(amount, w->length_ns), figure(NSEC_PER_SEC));
}

/* Whether a figure was above 0 in most intervals. Unknown if there were too few to tell. */
struct answer is_steady(const struct window *w, const struct trend *trend);

/* processes.c */
void processes_gather(struct window *w);
/* NULL if its threads were not traced. */
const struct process *process_find(const struct window *w, struct who who);
/* Whether the row of @pid and @comm belongs to @who. */
bool who_owns(const struct window *w, struct who who, int pid, const char *comm);
/* Process @pid by its own name, or else by @comm; nobody for PID 0. */
struct who who_is(const struct window *w, int pid, const char *comm);
bool who_equals(struct who a, struct who b);
/* Whether the names differ in their digits at most, as those of a pool's workers do. */
bool who_is_like(struct who a, struct who b);
/* NULL if it is in no container, or if that PID was in several. */
const struct contained_process *who_container(const struct window *w, struct who who);

/* "nginx (812)", or "short-lived cc1 processes". */
struct title {
	char text[112];
} who_title(struct who who);
