/* SPDX-License-Identifier: MIT */
/* The tables of asp-syscalls. */
#pragma once

#include "collect/syscalls/names.h"
#include "collect/tracer/task_columns.h"

struct call_rows {
	uint64_t top;
	bool by_time;
	bool histograms;

	struct tracer *tracer;
	__u8 traits[NR_CALLS];
	struct table *calls;
	struct table *errors;
	struct table *unfinished;
};

/* The first three fields are options; @by is of enum task_field. */
int call_rows_open(struct call_rows *rows, struct session *session, __u32 by);

/* Callbacks for the rows of a tally and for single calls; @ctx is the call_rows. */
int call_rows_add_row(void *ctx, const void *key, const void *value);
int call_rows_add_call(void *ctx, const void *record, size_t size);

/* Works out what needs an interval's totals. */
void call_rows_finish(struct call_rows *rows);
