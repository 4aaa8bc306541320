/* SPDX-License-Identifier: MIT */
/* Events by name, and perf_event_open(). */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "sys/pmu/machine.h"

struct event_part {
	struct perf_event_attr attr; /* size, type, config and the modifiers; the rest is zero */
	char pmu[64];
	enum pmu_kind kind;
	struct cpu_mask cpus; /* the online CPUs to open it on */
};

/* One part as a rule; one per core type on hybrid CPUs, and one per unit of an uncore PMU. */
struct event {
	struct event_part *parts;
	size_t nr_parts;
};

/*
 * Takes perf's generic names ("cycles", "LLC-load-misses"), sysfs names ("msr/tsc/",
 * "cpu/event=0x3c,umask=1/"), raw codes ("r1a0") and the names in this CPU's model, each with
 * modifiers (":u", ":k", ":pp"). -ENODEV: the machine lacks its PMU. -EINVAL, -ENOENT: a bad name.
 * Only opening an event shows whether it can be counted.
 */
int event_parse(const char *name, struct event *event, struct problem *problem);
void event_release(struct event *event);
/* The part that counts on @cpu, or NULL. */
const struct event_part *event_part_on(const struct event *event, int cpu);

/* Returns a close-on-exec descriptor, or a negative errno. */
int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
	      unsigned long flags);
/*
 * For a CPU's event whose read_format is PERF_FORMAT_TOTAL_TIME_ENABLED. -ENODEV: the CPU has been
 * offline, however briefly, which ends its events. -EBUSY: it is pinned, and got no counter.
 */
int perf_check_alive(int fd);

enum perf_trial {
	PERF_TRIAL_COUNTS,
	PERF_TRIAL_SILENT,  /* it counted nothing, or the machine refused it as unsupported */
	PERF_TRIAL_UNKNOWN, /* no privilege, no free counter, or asp is on another type of core */
};

/* Counts an event that any code causes over a brief loop. @leader is NULL if it needs none. */
enum perf_trial perf_try(const struct perf_event_attr *attr, const struct perf_event_attr *leader);

/* Whether an error from perf_open() means that the machine cannot count or sample the event. */
bool perf_is_unsupported(int err);
/* The cause of such an error and its remedy, to follow "cannot count EVENT: ". */
const char *perf_explain(const struct perf_event_attr *attr, int err);
