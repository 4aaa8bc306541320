/* SPDX-License-Identifier: MIT */
/* A collector fills tables and never prints. See docs/architecture.md for how to add one. */
#pragma once

#include "collect/option.h"

struct session;

/* Which groups of shared options a collector honours, and what its arguments mean. */
enum collector_flags {
	TAKES_TARGET = 1 << 0,   /* -p, --tid, --comm, --cgroup, -- COMMAND */
	TAKES_STACKS = 1 << 1,   /* --stack-bytes, --max-depth, --budget, --exact */
	TAKES_BTF = 1 << 2,      /* --btf: it loads BPF programs */
	TAKES_DURATION = 1 << 3, /* [DURATION] */
	TAKES_INTERVAL = 1 << 4, /* [INTERVAL [COUNT]] */
};

/*
 * A session takes all of its collectors through one step before the next. Every callback is
 * optional and returns 0 or a negative errno, best through session_fail().
 *
 * A source, which collectors share through session_source(), is a collector with no command.
 * At every step it comes before those that use it, and it is closed after them.
 */
struct collector {
	const char *name;
	const char *summary;  /* one line, for the list of commands */
	const char *examples; /* the end of --help */
	const char *subject;  /* completes "Tracing ..." */
	const char *keys;     /* that --by takes, separated by commas */
	unsigned int flags;
	double crowd_rate; /* that of run_opts, when it runs alone and without --by */
	const struct option_def *options;
	uint64_t default_duration_ns; /* for a run with no duration, interval or command */

	size_t state_size; /* zeroed, or copied from defaults, and then set by the options */
	const void *defaults;

	/* Checks the options, creates the tables, and tells sources what is needed of them. */
	int (*open)(void *state, struct session *session);
	/* Loads and attaches, on a thread that then ends. Nothing counts yet. */
	int (*load)(void *state);
	/* The window opens. */
	int (*start)(void *state);
	/* Every 100 ms, and whenever a descriptor given to session_watch() is readable. */
	int (*poll)(void *state);
	/* The window closes; the last read follows. */
	int (*stop)(void *state);
	/* Adds the values of the interval that has just ended to the tables, which are empty. */
	int (*read)(void *state);
	/* Called even if open failed or never ran. */
	void (*close)(void *state);
};

#define COLLECTOR(name) extern const struct collector name##_collector;
#include "collect/registry.def"
#undef COLLECTOR

/* Every collector that is a command, then NULL. */
extern const struct collector *const collectors[];
/* Their names, each followed by a comma. */
extern const char collector_names[];

const struct collector *collector_by_name(const char *name);
