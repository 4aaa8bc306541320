// SPDX-License-Identifier: MIT
/* The values: a series for each metric and subject. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "format/prom/private.h"

/* 1 us to 17 s: doubling from 66 us to 1 s, where most decisions lie, and fourfold outside. */
static const struct prom_bounds time_bounds = { 20, { 10, 12, 14, 16, 17, 18, 19, 20, 21, 22,
						      23, 24, 25, 26, 27, 28, 29, 30, 32, 34 } };
static const struct prom_bounds number_bounds = { 13,
						  { 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16 } };

const struct prom_bounds *prom_bounds_of(const struct prom_metric *metric)
{
	return metric->unit == UNIT_NS ? &time_bounds : &number_bounds;
}

static struct prom_family *family_get(const struct prom_scope *scope,
				      const struct prom_metric *metric)
{
	struct prom_store *store = scope->store;
	size_t help_size = strlen(metric->help) + 1;
	struct prom_family *family;

	HASH_FIND_STR(store->families, metric->name, family);
	if (family)
		return family;
	family = calloc(1, sizeof(*family) + help_size);
	if (!family)
		return NULL;
	family->scope = scope;
	family->metric = *metric;
	family->metric.help = memcpy(family->help, metric->help, help_size);
	HASH_ADD_STR(store->families, metric.name, family);
	return family;
}

static int series_get(struct prom_subject *subject, const struct prom_metric *metric,
		      struct prom_series **out)
{
	size_t nr_buckets = metric->type == PROM_HISTOGRAM ? prom_bounds_of(metric)->nr + 1 : 0;
	struct prom_family *family = family_get(subject->scope, metric);
	struct prom_series *series;

	if (!family)
		return -ENOMEM;
	/* Two columns that make one name; only a recording that was tampered with has them. */
	if (family->scope != subject->scope || family->metric.type != metric->type ||
	    family->metric.unit != metric->unit || strcmp(family->metric.part, metric->part) != 0)
		return -ENOTUNIQ;
	HASH_FIND_PTR(family->series, &subject, series);
	if (!series) {
		series = calloc(1, sizeof(*series) + nr_buckets * sizeof(*series->buckets));
		if (!series)
			return -ENOMEM;
		series->subject = subject;
		HASH_ADD_PTR(family->series, subject, series);
	}
	*out = series;
	return 0;
}

static double merge_gauge(enum merge merge, double old, double value)
{
	if (merge == MERGE_SUM)
		return old + value;
	return merge == MERGE_MAX ? fmax(old, value) : value;
}

/* A mean or a last value of whatever happened to overflow would describe nothing. */
static bool is_meaningless(const struct prom_subject *subject, const struct prom_metric *metric)
{
	return metric->type == PROM_GAUGE && metric->merge != MERGE_SUM &&
	       metric->merge != MERGE_MAX && !strcmp(subject->labels, OVERFLOW_LABELS);
}

int prom_add_number(struct prom_subject *subject, const struct prom_metric *metric, double value)
{
	struct prom_series *series;
	int err;

	if (isnan(value) || is_meaningless(subject, metric))
		return 0;
	err = series_get(subject, metric, &series);
	if (err)
		return err;
	/* Prometheus takes any step back for a restart, and counts everything again. */
	if (metric->type == PROM_COUNTER)
		series->value += fmax(value, 0);
	else if (series->round == subject->scope->round)
		series->value = merge_gauge(metric->merge, series->value, value);
	else
		series->value = value;
	series->round = subject->scope->round;
	return 0;
}

int prom_add_hist(struct prom_subject *subject, const struct prom_metric *metric,
		  const struct hist *hist)
{
	const struct prom_bounds *bounds = prom_bounds_of(metric);
	struct prom_series *series;
	int err = series_get(subject, metric, &series);

	if (err)
		return err;
	series->value += (double)hist->sum;
	for (size_t slot = 0, bucket = 0; slot < HIST_SLOTS; slot++) {
		if (bucket < bounds->nr && hist_slot_low(slot) >> bounds->exponents[bucket])
			bucket++;
		series->buckets[bucket] += hist_at(hist, slot);
	}
	return 0;
}

int prom_add_counts(struct prom_subject *subject, const struct prom_metric *metric,
		    const struct counts *counts)
{
	struct prom_series *series;

	return series_get(subject, metric, &series) ?: counts_merge(&series->parts, counts);
}

static void family_sweep(struct prom_family *family, bool everything)
{
	hash_for_each_removed(series, family->series) {
		if (!everything && !series->subject->expired) {
			HASH_ADD_PTR(family->series, subject, series);
			continue;
		}
		counts_clear(&series->parts);
		free(series);
	}
}

void prom_families_sweep(struct prom_store *store)
{
	for (struct prom_family *family = store->families; family; family = family->hh.next)
		family_sweep(family, false);
}

void prom_families_free(struct prom_store *store)
{
	hash_for_each_removed(family, store->families) {
		family_sweep(family, true);
		free(family);
	}
}
