/* SPDX-License-Identifier: MIT */
/* Writes tracks, and events on them, as packets. After a failure, each call does nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "model/table.h"

/* Start with a zeroed one that has @file. */
struct trace_file {
	FILE *file;
	int err;
	uint64_t last_id; /* of a track or a flow */
	bool has_begun;
	struct track *tracks; /* those that are asked for again */
};

struct trace_event {
	uint64_t time_ns, track;
	const char *name;
	uint64_t flow_from, flow_to; /* an arrow leaves it, or ends at it */
	/* Its details: the cells of this row whose columns are in the list. */
	const struct table *table;
	size_t row;
	const char *columns;
};

/* A new track. Perfetto shows those of one @name and @parent as one. A @parent may be 0. */
uint64_t trace_add_track(struct trace_file *trace, uint64_t parent, const char *name);
/* These return the same track each time. A name may be NULL, and be given later. */
uint64_t trace_group(struct trace_file *trace, const char *name);
uint64_t trace_process(struct trace_file *trace, int32_t pid, const char *name);
uint64_t trace_thread(struct trace_file *trace, int32_t pid, int32_t tid, const char *name);

/* Slices of one track must nest. */
void trace_begin(struct trace_file *trace, const struct trace_event *event);
void trace_end(struct trace_file *trace, uint64_t track, uint64_t time_ns);
void trace_instant(struct trace_file *trace, const struct trace_event *event);
/* Gives a counter a value for a span of time. Outside such spans it is 0. */
void trace_percent(struct trace_file *trace, uint64_t parent, const char *name, uint64_t from_ns,
		   uint64_t to_ns, double percent);

/* Returns the first error. */
int trace_finish(struct trace_file *trace);
