/* SPDX-License-Identifier: MIT */
/* asp-alloc's tables. */
#pragma once

#include "collect/alloc/suspects.h"

struct alloc_tables {
	struct session *session;
	struct tracer *tracer;
	struct table *processes, *probing, *callers, *stacks;
	struct table *leaks, *held; /* NULL without --leaks */
	struct coverage coverage;
};

int alloc_tables_open(struct alloc_tables *tables, struct session *session, bool leaks);

/* What an interval's sampled flows are multiplied by. */
struct alloc_scale {
	double total;
	double rate; /* NaN if the windows cannot tell */
};

/* For read. */
int alloc_tables_add_site(struct alloc_tables *tables, const struct site *site,
			  struct alloc_scale scale);
/* After the last site. */
void alloc_tables_set_shares(struct alloc_tables *tables);
int alloc_tables_add_target(struct alloc_tables *tables, const struct target *target,
			    const struct heap *heap, struct alloc_scale scale);
/* A leak_fn. */
int alloc_tables_add_leak(void *tables, const struct target *target, const struct leak *leak);
/* @totals are those of the interval. */
int alloc_tables_add_probing(struct alloc_tables *tables, const struct prober_totals *totals,
			     uint64_t nr_samples);
