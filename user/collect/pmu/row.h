/* SPDX-License-Identifier: MIT */
/* An interval's counts, added up by the keys of --by, and the figures that come of them. */
#pragma once

#include "collect/pmu/plan.h"
#include "hash.h"

#define TASK_NAME_SIZE 16

/* Each is NONE unless rows are grouped by it. */
struct row_key {
	int pid, tid, socket, cpu;
};

struct tally {
	bool present;
	double enabled_ns;
	double running_ns;
	double covered_ns;             /* enabled, in the readings that ran at all */
	double values[MAX_GROUP_SIZE]; /* scaled up to covered_ns */
};

struct row {
	struct row_key key;
	char comm[TASK_NAME_SIZE];
	bool on_core[MAX_CORE_TYPES];
	double cpu_ns[MAX_CORE_TYPES];
	size_t nr_ticks; /* readings of idle time, each off by up to a clock tick */
	UT_hash_handle hh;
	struct tally tallies[]; /* one per group */
};

/* Finds or adds it. NULL when out of memory. */
struct row *rows_get(struct row **rows, const struct plan *plan, const struct row_key *key);
void rows_sort(struct row **rows);
void rows_clear(struct row **rows);
/* @change is what one group counted in one place since it was last read. */
void tally_add(struct tally *tally, const struct group_reading *change);

/* From best to worst. */
enum figure_status {
	FIGURE_COUNTED,
	FIGURE_SCALED,
	FIGURE_UNDEFINED,
	FIGURE_NOT_SCHEDULED,
	FIGURE_UNSUPPORTED,
	FIGURE_ABSENT, /* not of this row, as a P-core's counter is not of an E-core's */
};

struct figure {
	enum figure_status status;
	double value;   /* NaN unless counted or scaled */
	double running; /* the share of the time that it was counting */
	const char *reason;
};

struct figure figure_of_counter(const struct plan *plan, const struct row *row, int counter);
struct figure figure_of_metric(const struct plan *plan, const struct row *row,
			       const struct metric *metric, double seconds);
const char *figure_status_name(enum figure_status status);
