/* SPDX-License-Identifier: MIT */
/*
 * The lines of `perf script`. A sample begins with a heading, in which -F can leave out any field:
 *
 *	COMM PID/TID [CPU] MISC TIME: PERIOD EVENT: REST
 *
 * With call graphs, its frames follow, one to a line and leaf first. Without, REST ends in its one
 * frame, unless it is a tracepoint's text. A frame is "ADDRESS SYMBOL+0xOFFSET (FILE)".
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/stack.h"

/* A part of a line. */
struct excerpt {
	const char *start;
	size_t length;
};

struct perf_heading {
	struct excerpt comm, event;
	int64_t pid, tid;
	uint64_t time_ns, period;
	bool has_ids, has_time, has_period; /* the first only if it has both */
	const char *rest;
	const char *frame; /* within the rest, or NULL */
};

/* False if nothing in @line marks it as a heading, which leaves all of it as the comm. */
bool perf_parse_heading(const char *line, struct perf_heading *heading);

bool perf_is_frame(const char *line);
/* These cut up @line, and leave @frame pointing into it. */
void perf_parse_frame(char *line, struct frame *frame);
/* What -F +srcline puts below a frame. False if it is no such line. */
bool perf_parse_source(char *line, struct frame *frame);
