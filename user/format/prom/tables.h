/* SPDX-License-Identifier: MIT */
/* Adds the rows of tables to a store of metrics. */
#pragma once

#include "format/prom/store.h"
#include "model/report.h"

#define PROM_MAX_PICKS 12

/* Part of a table. Rows that differ only in other keys than @labels are merged. */
struct prom_choice {
	const char *command; /* NULL ends a list */
	const char *table;
	const char *labels; /* columns, separated by commas */
	struct prom_pick {
		const char *column;
		const char *help;
	} picks[PROM_MAX_PICKS];
};

/* Adds the report's time, its losses, and the @choices from its tables; with NULL, all of them. */
int prom_add_report(struct prom_store *store, const struct report *report,
		    const struct prom_choice *choices);

/* Adds to a metric of asp's own account. It has the label @collector, unless that is NULL. */
int prom_add_own(struct prom_scope *scope, const char *collector, const struct prom_metric *metric,
		 double value);
