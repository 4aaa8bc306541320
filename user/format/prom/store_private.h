/* SPDX-License-Identifier: MIT */
#pragma once

#include "format/prom/store.h"
#include "hash.h"

#define MAX_BOUNDS 20
#define OVERFLOW_LABELS ",overflow=\"true\""

/* Bucket i counts the values below 2 ^ exponents[i], which is an edge of struct hist's slots. */
struct prom_bounds {
	size_t nr;
	unsigned char exponents[MAX_BOUNDS];
};

struct prom_series {
	UT_hash_handle hh;
	struct prom_subject *subject;
	uint64_t round; /* in which it was last given a value */
	double value;   /* of a histogram, the sum */
	struct counts parts;
	uint64_t buckets[]; /* not cumulative: one per bound, and one for the rest */
};

struct prom_family {
	UT_hash_handle hh;
	struct prom_metric metric;
	struct prom_series *series;
	const struct prom_scope *scope;
	char help[];
};

struct prom_subject {
	UT_hash_handle hh;
	struct prom_scope *scope;
	uint64_t seen_ns;
	bool seen; /* since the store last aged */
	bool expired;
	char labels[];
};

struct prom_scope {
	UT_hash_handle hh;
	struct prom_store *store;
	struct prom_subject *subjects;
	uint64_t round;
	uint64_t nr_folded;
	bool bounded;
	char labels[];
};

struct prom_store {
	struct prom_scope *scopes;
	struct prom_family *families;
	size_t max_subjects;
};

const struct prom_bounds *prom_bounds_of(const struct prom_metric *metric);
