/* SPDX-License-Identifier: MIT */
/* The columns that say whose a row is. A table that has them has them first. */
#pragma once

#include "collect/tracer/tracer.h"
#include "sys/cgroup.h"

#define TASK_KEYS "pid,tid,comm,uid,cgroup,pidns,cpu"

enum task_column {
	COL_PID,
	COL_TID,
	COL_COMM,
	COL_SHORT_LIVED,
	COL_UID,
	COL_CGROUP,
	COL_CONTAINER,
	COL_UNIT,
	COL_PIDNS,
	COL_CPU,
	NR_TASK_COLUMNS,
};

#define TASK_COLUMNS                                                                        \
	[COL_PID] = { "pid", "PID", .width = 7 }, [COL_TID] = { "tid", "TID", .width = 7 }, \
	[COL_COMM] = { "comm", "COMM", TYPE_TEXT, .width = COMM_SIZE - 1 },                 \
	[COL_SHORT_LIVED] = { "crowd", NULL, TYPE_TEXT }, [COL_UID] = { "uid", "UID" },     \
	[COL_CGROUP] = { "cgroup", "CGROUP", TYPE_TEXT },                                   \
	[COL_CONTAINER] = { "container", "CONTAINER", TYPE_TEXT, .merge = MERGE_LAST },     \
	[COL_UNIT] = { "unit", "UNIT", TYPE_TEXT, .merge = MERGE_LAST },                    \
	[COL_PIDNS] = { "pidns", "PIDNS" }, [COL_CPU] = { "cpu", "CPU", .width = 3 }

/* The task fields named by --by, of enum task_field. */
__u32 task_fields_asked(const struct session *session);

/* How many new processes get rows of their own before they are grouped by name; 0: all do. */
__u32 short_lived_max_births(const struct session *session);

/* session_table(), with only the task columns of @by showing. */
struct table *task_table(struct session *session, const struct table_def *def, __u32 by);

/* The task columns of a row, and the text that they point to. */
struct task_cells {
	struct cell cells[NR_TASK_COLUMNS];
	struct cgroup_owner owner;
	char comm[COMM_SIZE];
};

/* For one task that makes many rows; otherwise use task_table_add(). */
int task_cells_fill(struct tracer *tracer, const struct table *table, const struct task_key *key,
		    const struct task_label *label, struct task_cells *task);

/* table_add(), once the task columns of @cells are filled in. @label may be NULL. */
int task_table_add(struct tracer *tracer, struct table *table, const struct task_key *key,
		   const struct task_label *label, struct cell *cells);

/* How many entries a TALLY() needs if its keys differ only in the task fields @by. */
__u32 task_tally_size(const struct session *session, __u32 by);
