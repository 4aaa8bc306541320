/* SPDX-License-Identifier: MIT */
/* Running totals in Prometheus's terms, of bounded size. */
#pragma once

#include "format/prom/names.h"

struct prom_store;
/* Metrics that share their subjects, as the columns of a table share its rows. */
struct prom_scope;
/* One set of labels. */
struct prom_subject;

/* A scope holds @max_subjects; any more share the label overflow="true". NULL if out of memory. */
struct prom_store *prom_store_new(size_t max_subjects);
void prom_store_free(struct prom_store *store);

/*
 * Begins a round of the scope: its gauges are absent until they are given again. With no @table,
 * the scope is asp's own account, which has no bound and never expires. NULL if out of memory.
 */
struct prom_scope *prom_scope_begin(struct prom_store *store, const char *collector,
				    const char *table);
/*
 * @labels are as prom_label_put() writes them. The first @key_length bytes tell subjects apart;
 * the rest only describe one, and stay as first given. NULL if out of memory.
 */
struct prom_subject *prom_subject_get(struct prom_scope *scope, const char *labels,
				      size_t key_length);

int prom_add_number(struct prom_subject *subject, const struct prom_metric *metric, double value);
int prom_add_hist(struct prom_subject *subject, const struct prom_metric *metric,
		  const struct hist *hist);
int prom_add_counts(struct prom_subject *subject, const struct prom_metric *metric,
		    const struct counts *counts);

/* Drops the subjects that no scope has seen for @max_idle_ns. */
void prom_store_age(struct prom_store *store, uint64_t now_ns, uint64_t max_idle_ns);
/* Ends every scope's round, so that a collector that has stopped leaves no gauges behind. */
void prom_store_end_round(struct prom_store *store);

/* The text exposition format. Write errors are left in the stream. */
void prom_store_write(const struct prom_store *store, FILE *file);
