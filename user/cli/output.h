/* SPDX-License-Identifier: MIT */
/* Where a command's data goes, and in which format. Failures are explained on stderr. */
#pragma once

#include "collect/run_opts.h"
#include "format/format.h"
#include "sys/outfile.h"
#include "util.h"

enum output_flags {
	OUTPUT_STACKS = 1 << 0,     /* the data has a table of stacks */
	OUTPUT_PRIVATE = 1 << 1,    /* it quotes stacks, as findings do, or addresses */
	OUTPUT_RECORDS = 1 << 2,    /* like a recording, it overwrites nothing unasked */
	OUTPUT_DATED = 1 << 3,      /* the path is the stem of a new recording's name */
	OUTPUT_NO_THREADS = 1 << 4, /* it is known to have neither requests nor thread states */
};

struct output {
	const char *program;
	const char *path; /* NULL for stdout */
	const struct format *format;
	struct sink sink;
	struct outfile file; /* with a @path */
	bool begun;
	bool has_data; /* more than the host and the notes */
	bool at_once;  /* all of the data is at hand, so no part of it replaces an old file */
	char dated_path[PATH_MAX];
	int err; /* the first write error; -EPIPE if the reader has merely left */
};

/* The one that --format or the ending of -o names, or NULL. */
const struct format *output_format_asked(const struct output_opts *opts);

/*
 * Returns an exit status. An existing file stays whole until an interval's data has been written in
 * its place, and a new one is removed if it never gets any.
 */
int output_open(struct output *output, const char *program, const struct output_opts *opts,
		unsigned int flags);
int output_write(struct output *output, const struct report *report);
/* Ends an interval. */
int output_commit(struct output *output);
/* For data that could not be made: explains @err, and has output_close() return it. */
int output_fail(struct output *output, int err);
/* Returns the first write error. Accepts a zeroed @output. */
int output_close(struct output *output);

/* Writes "@program: ..." to stderr as one line, with any control characters made harmless. */
void message(const char *program, const char *fmt, ...) PRINTF_LIKE(2, 3);
