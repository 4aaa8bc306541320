/* SPDX-License-Identifier: MIT */
/* A collector fills tables and never prints. See docs/internals/architecture.md to add one. */
#pragma once

#include "collect/option.h"
#include "model/layout.h"

struct session;

/* Which groups of shared options a collector honours, and what its arguments mean. */
enum collector_flags {
	TAKES_TARGET = 1 << 0,    /* -p, --tid, --comm, --cgroup, -- COMMAND */
	TAKES_STACKS = 1 << 1,    /* --stack-bytes, --max-depth, --budget, --exact */
	TAKES_BTF = 1 << 2,       /* --btf: it loads BPF programs */
	TAKES_DURATION = 1 << 3,  /* [DURATION] */
	TAKES_INTERVAL = 1 << 4,  /* [INTERVAL [COUNT]] */
	SHOWS_ADDRESSES = 1 << 5, /* it honours raw_addresses, so its files are private */
	TRACES_THREADS = 1 << 6,  /* it has requests or thread states, for a Perfetto trace */
	PAGE_HAS_PIDS = 1 << 7,   /* without --by, a page is written as with --by pid */
	NEEDS_TARGET = 1 << 8,    /* it cannot trace the whole machine */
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
	bool loads_last; /* it makes do with what the others leave, and is no source of theirs */
	bool runs_alone; /* it affects its target, so only its own command may run it */
	double max_birth_rate; /* that of run_opts, when it runs alone and without --by */
	const struct option_def *options;
	struct layout layout;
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
	/* Called even if open failed or never ran, and early for a collector that is dropped. */
	void (*close)(void *state);
};

#define COLLECTOR(name) extern const struct collector name##_collector;
#include "collect/registry.def"
#undef COLLECTOR

/* Every collector that is a command, then NULL. */
extern const struct collector *const collectors[];
/* In the default set, but no command. */
extern const struct collector growth_collector;
/* The names of all these, each followed by a comma. */
extern const char collector_names[];

/* What --pmu adds to a tracer: the main counters, in total over the tracer's target. */
extern const struct collector pmu_companion;

const struct collector *collector_by_name(const char *name);
/* NULL if no collector has that name. */
const struct layout *collector_layout(const char *name);
