/* SPDX-License-Identifier: MIT */
/* A whole run in memory: the host, the notes, and every report of every collector. */
#pragma once

#include <string.h>

#include "model/report.h"

/* The report of this name holds the tables "host" and "notes". It comes first, and again last. */
#define RUN_COMMAND "run"

enum {
	HOST_GROUP, /* "run", "system", "cpu", "memory", "setting", "hook" */
	HOST_NAME,
	HOST_VALUE,
	NR_HOST_COLUMNS
};

/* In the host's description: the process that made the run, and the name of its helpers. */
#define FACT_ASP_PID "asp_pid"
#define FACT_ASP_HELPER "asp_helper"
/* For a part that was cut from a recording: when the whole began, in nanoseconds since 1970. */
#define FACT_ORIGIN "origin_ns"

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

/* In a collector's place, for a hint that says why stacks lack names or frames. */
#define NOTE_ON_STACKS "stacks"

static inline bool note_is_on_stacks(const struct cell *note)
{
	return !strcmp(note[NOTE_COLLECTOR].text ?: "", NOTE_ON_STACKS);
}

struct run {
	struct table *host;
	struct table *notes;
	struct report *reports; /* in order of time; those of an interval share their start */
	size_t nr_reports;
	uint64_t start_ns; /* since 1970 */
	uint64_t end_ns;
	struct stack_pool *pool; /* has the names of tables and columns; stacks may go here too */
	const char *path;        /* of the file that it was read from, or NULL */
	const char *inferred_own_names; /* for want of FACT_ASP_HELPER; separated by commas */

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

/* What its times are counted from, wherever people read or type them. */
uint64_t run_origin_ns(const struct run *run);
int run_set_origin(struct run *run, uint64_t origin_ns);

/* Folded stacks and pprof profiles are one report, of no length. */
static inline bool run_is_timeless(const struct run *run)
{
	return run->nr_reports == 1 && !run->reports->duration_ns &&
	       report_table(run->reports, "stacks");
}

/* The processes that are asp's own, which findings and comparisons leave out. */
struct own {
	int pid; /* 0 if unknown */
	const char *names;
};

struct own run_own(const struct run *run);
bool own_has_row(const struct own *own, const struct table *table, size_t row);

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

/*
 * Merges each collector's reports into one, but those of @stepped into one for each @step_ns, or
 * with 0 not at all. More intervals can follow. A mean with no weights counts each interval once.
 */
int run_merge_in_place(struct run *run, const char *stepped, uint64_t step_ns);
/* Lets every stack in @run outlive the next sweep of its pool. */
void run_keep_stacks(const struct run *run);

/* Keeps the first @nr_reports. */
void run_truncate(struct run *run, size_t nr_reports);
/* Drops the intervals whose middle is before @time_ns. */
void run_forget_before(struct run *run, uint64_t time_ns);

/* Adds a report like @header but with no tables, to be built in place. */
struct report *run_append(struct run *run, const struct report *header);
/* Adds an empty table, like @def but with its names copied, to a report of @run. */
struct table *run_append_table(struct run *run, struct report *report, const struct table_def *def);

/*
 * Keeps a live run to a size that does not follow its length, when only its totals will be read.
 * Start with a zeroed one that has @trend.
 */
struct digest {
	const char *trend;    /* the one collector that stays apart in time, in equal steps */
	const char *unwanted; /* tables to empty, by commas: those whose rows never merge */
	bool on_hold;         /* for the caller to set while it needs the latest intervals apart */
	uint64_t nr_intervals, nr_merged;
	uint64_t step_ns; /* 0 while a step is an interval */
};

/*
 * Call it as each interval ends. Now and then it merges what @run has, and makes "[other]" of the
 * lightest stacks if there are very many. The rest outlive the next sweep of their pool.
 */
int digest_interval(struct digest *digest, struct run *run);
/* Puts the last intervals into steps like the others. */
int digest_finish(struct digest *digest, struct run *run);
