/* SPDX-License-Identifier: MIT */
/* A whole run in memory: the host, the notes, and every report of every collector. */
#pragma once

#include "model/report.h"

/* The report of this name holds the tables "host" and "notes". It comes first, and again last. */
#define RUN_COMMAND "run"

enum {
	HOST_GROUP, /* "run", "system", "cpu", "memory", "setting", "hook" */
	HOST_NAME,
	HOST_VALUE,
	NR_HOST_COLUMNS
};

/* The name, in the host's description, of the process that made the run. */
#define FACT_ASP_PID "asp_pid"

enum {
	NOTE_KIND,
	NOTE_COLLECTOR, /* null if the note is about the whole run */
	NOTE_TEXT,
	NR_NOTE_COLUMNS
};

/* The kinds of note. */
#define NOTE_SKIPPED "skipped" /* a collector could not run, or stopped */
#define NOTE_HINT "hint"
#define NOTE_TRUST "trust" /* the share of whole stacks, and what was lost */
#define NOTE_CUT_SHORT "cut-short"
#define NOTE_SAVED "saved"           /* why the flight recorder saved it */
#define NOTE_SIZE_LIMIT "size-limit" /* it had no room for the whole span */

struct run {
	struct table *host;
	struct table *notes;
	struct report *reports; /* in order of time; those of an interval share their start */
	size_t nr_reports;
	uint64_t start_ns; /* since 1970 */
	uint64_t end_ns;
	struct stack_pool *pool; /* has the names of tables and columns; stacks may go here too */

	size_t capacity;
	struct table *about[2];
};

/* NULL when out of memory. */
struct run *run_new(void);
void run_free(struct run *run);

/* Copies all but the stacks, whose pool must outlive the run. Takes RUN_COMMAND reports too. */
int run_add(struct run *run, const struct report *report);
int run_describe(struct run *run, const char *group, const char *name, const char *value);
/* The same note is kept once. */
int run_note(struct run *run, const char *kind, const char *collector, const char *text);

/* The RUN_COMMAND report, for a format. */
struct report run_about(const struct run *run);
/* A value of the host's description, or NULL. */
const char *run_fact(const struct run *run, const char *name);

/* The next report of @command after @previous, or with NULL the first. Skips batches of events. */
const struct report *run_next(const struct run *run, const char *command,
			      const struct report *previous);

#define run_for_each(report, run, command)                                       \
	for (const struct report *report = run_next(run, command, NULL); report; \
	     (report) = run_next(run, command, report))

/* A table of the first report of @command, which in a merged run is the only one; or NULL. */
const struct table *run_table(const struct run *run, const char *command, const char *name);

/*
 * A run with one report per collector, of the intervals whose middle is from @from_ns and before
 * @to_ns. Sums add up, peaks keep the largest, gauges the last, and means their weights. Rates
 * and shares are those of the whole range. @run must outlive it. NULL when out of memory.
 */
struct run *run_merge(const struct run *run, uint64_t from_ns, uint64_t to_ns);

static inline struct run *run_merge_all(const struct run *run)
{
	return run_merge(run, 0, UINT64_MAX);
}

/* Keeps the first @nr_reports. */
void run_truncate(struct run *run, size_t nr_reports);
/* Drops the intervals whose middle is before @time_ns. */
void run_forget_before(struct run *run, uint64_t time_ns);

/* Adds a report like @header but with no tables, to be built in place. */
struct report *run_append(struct run *run, const struct report *header);
/* Adds an empty table, like @def but with its names copied, to a report of @run. */
struct table *run_append_table(struct run *run, struct report *report, const struct table_def *def);
