/* SPDX-License-Identifier: MIT */
/* Formats read tables and know no collector. */
#pragma once

#include <stdio.h>

#include "model/layout.h"
#include "model/report.h"

/* A destination, and what a format remembers about it between reports. */
struct sink {
	FILE *file;
	size_t width; /* of the terminal; 0 if lines may be any length */
	bool timestamps;
	bool milliseconds; /* histogram rows in msecs, not usecs */
	bool headings;     /* several commands report, so each is named */
	const struct layout *(*layout_of)(const char *command); /* for a page; it may give NULL */
	void *state; /* the format's own, released by its finish() */
};

struct format {
	const char *name;
	const char *endings; /* of the file names that imply it, separated by commas */
	const char *binary;  /* unless it is text, what to call it: "a recording" */
	bool needs_stacks;
	bool needs_threads; /* requests, or the states of threads; without, finish() is -ENODATA */
	bool whole_run;     /* it wants the host, the notes and every interval: see model/run.h */
	/* Write errors are left in the stream, for the caller to find. */
	int (*write)(struct sink *sink, const struct report *report);
	/* Optional: all of an interval's reports are in. */
	int (*commit)(struct sink *sink);
	/* Optional: called once, after the last report. */
	int (*finish)(struct sink *sink);
};

extern const struct format html_format, prom_format, pprof_format, recording_format;
extern const struct format text_format, json_format, folded_format, perfetto_format;

/* Every format, then NULL. */
extern const struct format *const formats[];

const struct format *format_by_name(const char *name);
const struct format *format_by_ending(const char *path);
