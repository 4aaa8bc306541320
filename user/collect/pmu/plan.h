/* SPDX-License-Identifier: MIT */
/* What to count: the metrics asked for, their events, and the groups that those are opened in. */
#pragma once

#include "sys/pmu/encode.h"
#include "sys/pmu/formula.h"

#define MAX_COUNTERS 256
#define MAX_GROUP_SIZE 16
#define NONE (-1)
/* The first group is led by task-clock. It always runs, and so times the others. */
#define CLOCK_GROUP 0

struct request {
	const char *const *events; /* lists, as -e takes them */
	size_t nr_events;
	const char *select;   /* metrics and sets */
	const char *fallback; /* selected, where they exist, if nothing else is asked for */
	const char *own_file;
	bool topdown;
	bool whole_machine;
	struct formula_facts facts;
};

struct counter {
	char name[EVENT_NAME_SIZE];
	char pmu[64];
	struct event event;
	int core;   /* its type of core, or NONE */
	int leader; /* the counter that must lead its group, or NONE */
	bool shown;
	bool unsupported;
	struct problem reason;
};

/* Counters that run at the same moments. It is opened once for each part of its events. */
struct group {
	int members[MAX_GROUP_SIZE];
	size_t nr_members;
};

struct metric {
	const struct definition *def;
	struct formula formula;
	int counters[FORMULA_MAX_EVENTS]; /* one for each of the formula's events */
	int core;
	int group; /* that holds its events, or NONE if they do not fit one */
};

struct plan {
	struct machine machine;
	struct model_library *library;
	struct counter counters[MAX_COUNTERS];
	size_t nr_counters;
	struct metric *metrics;
	size_t nr_metrics;
	struct group *groups;
	size_t nr_groups;
	bool on_tasks;                     /* groups are opened on tasks, not on CPUs */
	struct cpu_mask short_of_counters; /* CPUs found to have fewer free ones than others */
};

/* Finds the machine's models. @file and @model may be NULL. -EINVAL if either is to blame. */
int plan_new(struct plan **plan, const char *file, const char *model, struct problem *problem);
void plan_free(struct plan *plan);
/* Chooses counters and metrics. -EINVAL if the request is to blame. */
int plan_select(struct plan *plan, const struct request *request, struct problem *problem);
/* Tries the counters on the kernel, and packs those that exist into groups that run on @cpus. */
int plan_group(struct plan *plan, const struct cpu_mask *cpus, struct problem *problem);
/* If @group cannot run on @cpu, packs all groups anew and returns true. */
bool plan_regroup_for(struct plan *plan, const struct group *group, int cpu);

/* Returns the counter's index. -ENOENT if this type of core has no such event. */
int plan_counter(struct plan *plan, int core, const char *name, struct problem *problem);
/* Forgets the counters from @first on. */
void plan_drop_counters(struct plan *plan, size_t first);

/* The counter's place in the group, or NONE. */
int group_position(const struct group *group, int counter);
/* The leader's event, whose parts and CPUs are those of the whole group. */
const struct event *group_event(const struct plan *plan, const struct group *group);

/* Where a group is opened, and how. */
struct group_site {
	size_t part;
	pid_t pid;
	int cpu;
	unsigned long flags;
	bool inherit, threads_only, on_exec, pinned;
};

/* Opens the group disabled, one descriptor a member. On failure, none is left open. */
int group_open(const struct plan *plan, const struct group *group, const struct group_site *site,
	       int *fds, struct problem *problem);
void group_close(const int *fds, size_t nr_fds);

/* As the kernel writes it. */
struct group_reading {
	uint64_t nr_values;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t values[MAX_GROUP_SIZE];
};
