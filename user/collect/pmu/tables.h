/* SPDX-License-Identifier: MIT */
/* The tables of asp-pmu. */
#pragma once

#include "collect/pmu/counter_set.h"
#include "collect/session.h"

/* Every table starts with these. */
enum {
	KEY_PID,
	KEY_TID,
	KEY_COMM,
	KEY_SOCKET,
	KEY_CPU,
	KEY_PMU,
	NR_KEYS
};

/* clang-format off */
#define KEY_COLUMNS \
	{ "pid", "PID", .type = TYPE_INT }, \
	{ "tid", "TID", .type = TYPE_INT }, \
	{ "comm", "COMM", TYPE_TEXT, .merge = MERGE_LAST }, \
	{ "socket", "SOCKET", .type = TYPE_INT }, \
	{ "cpu", "CPU", .type = TYPE_INT }, \
	{ "pmu", "PMU", .type = TYPE_TEXT }

/* And ends with how far to trust its value. */
#define TRUST_COLUMNS \
	{ "running_ratio", "COUNTED", TYPE_REAL, UNIT_RATIO, .merge = MERGE_MEAN }, \
	{ "status", "STATUS", TYPE_TEXT, .merge = MERGE_LAST }, \
	{ "reason", NULL, TYPE_TEXT, .merge = MERGE_LAST }
/* clang-format on */

struct pmu_tables {
	struct session *session;
	const struct counter_set_scope *scope;
	struct table *counters, *metrics;
	struct table *tree, *causes; /* with --topdown */
	bool stock_names;            /* asp-profile knows the model's events by the same names */
};

int pmu_tables_open(struct pmu_tables *tables, bool topdown);
int pmu_tables_fill(const struct pmu_tables *tables, double seconds);

struct table *pmu_table(const struct pmu_tables *tables, const struct table_def *def);
void pmu_key_cells(struct cell *cells, const struct row *row, const char *pmu);
void pmu_trust_cells(struct cell *cells, const struct figure *figure);

int topdown_open(struct pmu_tables *tables);
int topdown_fill(const struct pmu_tables *tables, double seconds);

/* The tables of --list, which are filled at once. */
int pmu_list(struct session *session, const struct plan *plan);
