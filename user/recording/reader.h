/* SPDX-License-Identifier: MIT */
/* The reader of recordings, and what any reader can be asked to keep. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/run.h"

/* A time in a recording. */
struct moment {
	uint64_t ns;
	enum {
		SINCE_ORIGIN,   /* see run_origin_ns() */
		SINCE_MIDNIGHT, /* in UTC */
		SINCE_1970,
	} base;
};

static inline bool moment_is_given(struct moment moment)
{
	return moment.ns || moment.base != SINCE_ORIGIN;
}

/* The part of a file to keep. Zeroed, it is the whole. */
struct load_opts {
	struct moment from, to;
	const char *only; /* collectors, separated by commas */
	const char *skip;
	const char *sample_type; /* of a pprof profile, or perf's event */
};

static inline bool load_opts_have_range(const struct load_opts *opts)
{
	return moment_is_given(opts->from) || moment_is_given(opts->to);
}

struct reader;

/* Takes over at the file's first line. */
int recording_read(struct reader *reader, char *line);

/* Gives @run, which has at least one report, what today's asp would have recorded. */
int recording_migrate(struct run *run);
