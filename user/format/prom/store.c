// SPDX-License-Identifier: MIT
/* Which sets of labels have a place, and for how long. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "format/prom/names.h"
#include "format/prom/store_private.h"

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

/* Frees the series of expired subjects. */
static void prom_families_sweep(struct prom_store *store)
{
	for (struct prom_family *family = store->families; family; family = family->hh.next)
		family_sweep(family, false);
}

static void prom_families_free(struct prom_store *store)
{
	hash_for_each_removed(family, store->families) {
		family_sweep(family, true);
		free(family);
	}
}

struct prom_store *prom_store_new(size_t max_subjects)
{
	struct prom_store *store = calloc(1, sizeof(*store));

	if (store)
		store->max_subjects = max_subjects;
	return store;
}

static void scope_sweep(struct prom_scope *scope)
{
	hash_for_each_removed(subject, scope->subjects) {
		size_t key_length = subject->hh.keylen;

		if (subject->expired)
			free(subject);
		else
			HASH_ADD(hh, scope->subjects, labels, key_length, subject);
	}
}

void prom_store_free(struct prom_store *store)
{
	if (!store)
		return;
	prom_families_free(store);
	hash_for_each_removed(scope, store->scopes) {
		hash_free_all(scope->subjects);
		free(scope);
	}
	free(store);
}

struct prom_scope *prom_scope_begin(struct prom_store *store, const char *collector,
				    const char *table)
{
	char labels[3 * PROM_NAME_SIZE];
	struct prom_scope *scope;
	size_t length = snprintf(labels, sizeof(labels), ",collector=\"%s\",table=\"%s\"",
				 prom_word(collector).text, table ? prom_word(table).text : "");

	HASH_FIND(hh, store->scopes, labels, length, scope);
	if (!scope) {
		scope = calloc(1, sizeof(*scope) + length + 1);
		if (!scope)
			return NULL;
		scope->store = store;
		scope->bounded = table;
		memcpy(scope->labels, labels, length);
		HASH_ADD(hh, store->scopes, labels, length, scope);
	}
	scope->round++;
	return scope;
}

static struct prom_subject *subject_find(const struct prom_scope *scope, const char *labels,
					 size_t key_length)
{
	struct prom_subject *subject;

	HASH_FIND(hh, scope->subjects, labels, key_length, subject);
	return subject;
}

static bool is_full(const struct prom_scope *scope)
{
	bool has_overflow = subject_find(scope, OVERFLOW_LABELS, strlen(OVERFLOW_LABELS));

	return scope->bounded &&
	       HASH_COUNT(scope->subjects) - has_overflow >= scope->store->max_subjects;
}

struct prom_subject *prom_subject_get(struct prom_scope *scope, const char *labels,
				      size_t key_length)
{
	struct prom_subject *subject = subject_find(scope, labels, key_length);

	if (!subject && is_full(scope)) {
		scope->nr_folded++;
		labels = OVERFLOW_LABELS;
		key_length = strlen(labels);
		subject = subject_find(scope, labels, key_length);
	}
	if (!subject) {
		subject = calloc(1, sizeof(*subject) + strlen(labels) + 1);
		if (!subject)
			return NULL;
		subject->scope = scope;
		memcpy(subject->labels, labels, strlen(labels) + 1);
		HASH_ADD(hh, scope->subjects, labels, key_length, subject);
	}
	subject->seen = true;
	return subject;
}

/* A cgroup that seldom retransmits keeps that counter for as long as it is seen to run. */
static bool is_seen_anywhere(const struct prom_store *store, const struct prom_subject *subject)
{
	for (const struct prom_scope *scope = store->scopes; scope; scope = scope->hh.next) {
		const struct prom_subject *same =
			subject_find(scope, subject->labels, subject->hh.keylen);

		if (same && same->seen)
			return true;
	}
	return false;
}

void prom_store_age(struct prom_store *store, uint64_t now_ns, uint64_t max_idle_ns)
{
	struct prom_subject *subject;
	struct prom_scope *scope;

	for (scope = store->scopes; scope; scope = scope->hh.next) {
		for (subject = scope->subjects; subject; subject = subject->hh.next) {
			if (!scope->bounded || is_seen_anywhere(store, subject))
				subject->seen_ns = now_ns;
			subject->expired = now_ns - subject->seen_ns > max_idle_ns;
		}
	}
	prom_families_sweep(store);
	for (scope = store->scopes; scope; scope = scope->hh.next) {
		scope_sweep(scope);
		for (subject = scope->subjects; subject; subject = subject->hh.next)
			subject->seen = false;
	}
}

void prom_store_end_round(struct prom_store *store)
{
	for (struct prom_scope *scope = store->scopes; scope; scope = scope->hh.next)
		scope->round++;
}
