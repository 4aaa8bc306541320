/* SPDX-License-Identifier: MIT */
/* Options as data: the command line parses them, and --help is drawn from them. */
#pragma once

#include "collect/run_opts.h"

/* Each names the type of the field that receives the value. */
enum option_type {
	OPTION_FLAG,     /* bool */
	OPTION_TEXT,     /* const char * */
	OPTION_NUMBER,   /* uint64_t, from min to max */
	OPTION_BYTES,    /* uint64_t, from min to max; takes K, M and G */
	OPTION_DURATION, /* uint64_t nanoseconds, from min; a bare number is seconds */
	OPTION_USECS,    /* the same, but a bare number is microseconds */
	OPTION_PERCENT,  /* double, above 0 and up to 100 */
	OPTION_IDS,      /* struct id_list; adds to it */
	OPTION_WORDS,    /* struct word_list; adds to it */
	OPTION_CUSTOM,   /* whatever parse() takes */
	OPTION_IGNORED,  /* none: accepted so that scripts written for bcc keep working */
};

/* To give a shared option a letter, list just the two: { "cgroup", .key = 'c' }. */
struct option_def {
	const char *name;  /* NULL ends a table */
	const char *alias; /* a second long name, left out of --help */
	char key;
	const char *arg; /* NULL if it takes none */
	const char *doc; /* NULL leaves it out of --help */
	enum option_type type;
	size_t offset;
	bool shared;         /* the offset is into struct run_opts, not the collector's state */
	const char *implies; /* the argument that a flag stands for: -P is --by pid */
	const char *words;   /* that an OPTION_WORDS may hold, and that the shell completes */
	uint64_t min, max;   /* a max of 0 is no limit */
	/* For the shell, if its words are in a table: each in turn, then NULL. */
	const char *(*word)(size_t index);
	/* Returns NULL, or else what was expected: "a state name or a mask". */
	const char *(*parse)(const char *arg, void *field);
};

#define OWN_FIELD(kind, state, field) .type = (kind), .offset = offsetof(state, field)
#define SHARED_FIELD(kind, field) OWN_FIELD(kind, struct run_opts, field), .shared = true
#define INTERVAL_FIELD SHARED_FIELD(OPTION_DURATION, interval_ns), .min = 10 * NSEC_PER_MSEC

/* Flags that mean the same in several of bcc's tools. */
#define OPTION_GROUP_BY(letter, long_name, word)                                              \
	.name = (long_name), .key = (letter), .doc = "Same as --by " word, .implies = (word), \
	SHARED_FIELD(OPTION_WORDS, by)
#define OPTION_TIMESTAMP                                                            \
	.name = "timestamp", .key = 'T', .doc = "Print the time above each report", \
	SHARED_FIELD(OPTION_FLAG, output.timestamps)
#define OPTION_MILLISECONDS                                                          \
	.name = "milliseconds", .key = 'm', .doc = "Histogram rows in milliseconds", \
	SHARED_FIELD(OPTION_FLAG, output.milliseconds)
#define OPTION_FOLDED                                                                        \
	.name = "folded", .key = 'f', .doc = "Same as --format folded", .implies = "folded", \
	SHARED_FIELD(OPTION_TEXT, output.format)
#define OPTION_USER_STACKS                                                        \
	.name = "user-stacks-only", .key = 'U', .doc = "Leave out kernel frames", \
	SHARED_FIELD(OPTION_FLAG, stacks.user_only)
#define OPTION_KERNEL_STACKS                                                      \
	.name = "kernel-stacks-only", .key = 'K', .doc = "Leave out user frames", \
	SHARED_FIELD(OPTION_FLAG, stacks.kernel_only)
#define OPTION_DELIMITED                                                                    \
	.name = "delimited", .key = 'd', .doc = "Put a '-' between user and kernel frames", \
	SHARED_FIELD(OPTION_FLAG, stacks.delimit)
