/* SPDX-License-Identifier: MIT */
/* What the rules see, and how they report. */
#pragma once

#include <math.h>

#include "analyze/stack_at.h"
#include "analyze/triage/thresholds.h"
#include "model/run.h"
#include "model/units.h"
#include "util.h"

#define MAX_PER_KIND 3

enum kind {
	STOPPED,
	DEADLOCK,
	FD_LIMIT,
	DISK_FULL,
	CPU_THROTTLED,
	CPU_CONTENTION,
	CPU_SATURATED,
	CPU_STEAL,
	THERMAL_THROTTLED,
	IRQ_IMBALANCE,
	SYSCALL_HEAVY,
	PIPELINE_STALLS,
	CPU_BOUND_THREAD,
	LOCK_CONTENTION,
	MEMORY_PRESSURE,
	MEMORY_GROWTH,
	NUMA_REMOTE,
	FILESYSTEM_WAIT,
	DISK_WAIT,
	ACCEPT_BACKLOG,
	NETWORK_SATURATED,
	PACKET_LOSS,
	NR_KINDS
};

#define OF(kind) (1U << (kind))
/* What follows when a process is held up: it keeps its locks, and accepts no connections. */
#define PILE_UPS (OF(LOCK_CONTENTION) | OF(ACCEPT_BACKLOG))

enum gravity {
	NOTABLE, /* how a resource is used, or what will run out */
	WAITING, /* work is delayed */
	FAILING, /* work has stopped, or is refused */
};

/* Where a finding's code path is: in the heaviest stack of its process that fits. */
struct path_query {
	const char *collector; /* NULL if it has none */
	const char *comm;      /* of the thread, to prefer */
	const char *frames;    /* by commas: stack_find() must find one of these */
};

struct finding {
	enum kind kind;
	enum gravity gravity;
	double share; /* how bad, from 0 to 1: of the time lost, or of the limit used */
	int pid;      /* 0 if no process is to blame */
	const char *collector, *table; /* of the evidence */
	struct path_query path;
	const char *tool;    /* to run next, on the process if there is one */
	const char *operand; /* @tool takes it in place of a target and a duration */
	const char *glance;  /* not asp's; given -p, it replaces @tool while the process lives */
	const char *crowd;   /* with no @pid: the name of the brief processes, or storm, to blame */
	char subject[160];
	char evidence[400];
};

struct triage {
	const struct run *intervals;
	const struct run *whole;
	struct table *processes; /* see processes.c */
	int *brief_pids;         /* in order; their times are in the row of their name */
	size_t nr_brief;
	struct table *holders; /* see holders.c */
	int asp_pid;           /* 0 if the run does not say */
	double window_ns;
	double seconds;
	bool targeted;
	bool target_unseen; /* threads were traced, and none belonged to it */

	bool measured[NR_KINDS];
	/* The worst of each kind; the last of each row takes those that are not kept. */
	struct finding found[NR_KINDS][MAX_PER_KIND + 1];
	size_t nr_found[NR_KINDS];
};

/* Returns whether the run holds what it takes to tell. */
typedef bool rule_fn(struct triage *triage);

struct kind_def {
	const char *name;
	const char *label;    /* of what was checked */
	const char *resource; /* that it shows the load to be bound by, if any */
	rule_fn *rule;
	unsigned int causes; /* bits of the kinds that it can be the cause of, and then outranks */
};

extern const struct kind_def kinds[NR_KINDS];

rule_fn find_cpu_throttled, find_cpu_contention, find_cpu_saturated;
rule_fn find_syscall_heavy, find_pipeline_stalls, find_cpu_bound_thread;
rule_fn find_cpu_steal, find_thermal_throttled, find_irq_imbalance;
rule_fn find_stopped, find_deadlock, find_lock_contention;
rule_fn find_memory_pressure, find_memory_growth, find_numa_remote;
rule_fn find_filesystem_wait, find_disk_wait;
rule_fn find_fd_limit, find_disk_full;
rule_fn find_accept_backlog, find_network_saturated, find_packet_loss;

/* finding.c. The result is to be described at once: a worse finding may take its place. */
struct finding *finding_add(struct triage *triage, const struct finding *finding);
#define finding_name(finding, ...) \
	text_append((finding)->subject, sizeof((finding)->subject), __VA_ARGS__)
#define finding_say(finding, ...) \
	text_append((finding)->evidence, sizeof((finding)->evidence), __VA_ARGS__)
void finding_name_process(struct finding *finding, const char *comm);
/* Makes the process in @row, which may be a crowd, the one that @finding blames. */
void finding_blame(const struct triage *triage, struct finding *finding, size_t row);
bool finding_has_culprit(const struct finding *finding);
bool findings_share_culprit(const struct finding *a, const struct finding *b);
void finding_name_by_pid(const struct triage *triage, struct finding *finding);
/* Rules run in the order of enum kind, so one can give way to an earlier one. */
bool triage_has(const struct triage *triage, enum kind kind, int pid);

#define for_each_finding(each, triage, kind)               \
	for (struct finding *each = (triage)->found[kind]; \
	     (each) < (triage)->found[kind] + (triage)->nr_found[kind]; (each)++)

/* rank.c */
double finding_badness(const struct finding *finding);
/* Fills @ranked, worst first, and returns how many there are. */
size_t triage_rank(const struct triage *triage, const struct finding **ranked);

/* lookup.c. A table that the run lacks is empty, and a row that a table lacks is all null. */
const struct table *triage_table(const struct triage *triage, const char *collector,
				 const char *name);
bool triage_has_table(const struct triage *triage, const char *collector, const char *name);
double number_at(const struct table *table, size_t row, const char *name);
/* Null reads as 0, and as "?". */
double amount_at(const struct table *table, size_t row, const char *name);
const char *text_at(const struct table *table, size_t row, const char *name);
int id_at(const struct table *table, size_t row, const char *name);
double column_total(const struct table *table, const char *name);
/* These return nr_rows if there is no such row. */
size_t row_with_text(const struct table *table, const char *name, const char *text);
size_t row_with_id(const struct table *table, const char *name, int id);
size_t row_with_most(const struct table *table, const char *name);
/* Whether a figure of asp-use was above 0 in most intervals, for the row like this merged one. */
bool is_steady(const struct triage *triage, const struct table *table, size_t row,
	       const char *name);

#define for_each_row(row, table) for (size_t row = 0; (row) < (table)->nr_rows; (row)++)

#define PERCENT(value) quantity_of(value, UNIT_RATIO).text
#define DURATION(value) quantity_of(value, UNIT_NS).text
#define BYTES(value) quantity_of(value, UNIT_BYTES).text

/* processes.c */
int processes_gather(struct triage *triage);
void processes_free(struct triage *triage);
/* Whether a row belongs to process @pid, or else to the brief processes called @crowd. */
bool culprit_owns(const struct triage *triage, int pid, const char *crowd,
		  const struct table *table, size_t row);
/* A column of the processes, over the window's length. */
double process_time(const struct triage *triage, size_t row, const char *name);
const char *process_comm(const struct triage *triage, size_t row);
/* "nginx (812)", or for a crowd "brief cc1 processes". */
struct process_title {
	char text[64];
} process_title(const struct triage *triage, size_t row);
bool is_asp(const struct triage *triage, int pid, const char *comm);

/* holders.c */
struct holder {
	int pid;          /* 0 for a storm of processes */
	const char *comm; /* of a storm, the name that ran most; NULL if no one is to blame */
	double time_ns;
};

int holders_gather(struct triage *triage);
/* Who ran for most of the time that the process in row @victim was queued. It may be itself. */
struct holder holder_find(const struct triage *triage, size_t victim);

/* waits.c. Times are as process_time() gives them. */
struct wait_rule {
	struct finding model;
	const char *doing;
	double (*time)(const struct triage *triage, size_t row);
	double alone, together; /* the thresholds for one process, and for the sum of all */
};

/* finding_add(), about the process in @row. Says that its threads spent @time @doing what. */
struct finding *wait_add(struct triage *triage, size_t row, struct finding finding, double time,
			 const char *doing);
/* Adds each process that waits enough alone, or else the worst if all do together. */
void wait_find(struct triage *triage, const struct wait_rule *rule);

/* stopped.c */
bool stack_is_stopped(const struct stack *stack);

/* path.c */
#define FILESYSTEM_FRAMES \
	"request_wait_answer,fuse_simple_,fuse_file_,fuse_read,nfs_,nfs4_,cifs_,ceph_,v9fs_"
/* The outermost frame of this kind in whose name a word starts with one of @parts, or NULL. */
const struct frame *stack_find(const struct stack *stack, enum frame_kind kind, const char *parts);
const struct stack *path_find(const struct triage *triage, const struct finding *finding);
/* As much of the innermost code as fits. */
void path_describe(const struct stack *stack, char *text, size_t size);

/* summary.c: adds the tables "summary" and "checks", and fits the findings to a screen. */
int summary_add(const struct triage *triage, const struct finding *const *ranked, size_t nr,
		struct run *result);
