/* SPDX-License-Identifier: MIT */
/* Many collectors in one window, as asp-record and triage run them. */
#pragma once

#include "collect/run.h"
#include "model/run.h"

#define COLLECTOR_SET_FLAGS (TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION)
/* Shared options that make no sense for it: see struct usage. */
#define COLLECTOR_SET_WITHOUT "pmu"

/* How a collector runs beside the others. */
struct collector_set_member {
	const char *name;
	const char *flags; /* its own options to turn on */
	const char *by;    /* in place of the session's */
	bool on_request;   /* only with --all or --only */
};

/* Start with a zeroed one. Its options go straight to @opts, @all, @only and @skip. */
struct collector_set {
	const char *program;
	struct run_opts opts;
	bool all, count_target;
	struct word_list only, skip;
	/* Ended by one with no name. With NULL: the usual set, and rows by process. */
	const struct collector_set_member *members;
	uint64_t judged_ns; /* if set, a default interval stays short enough for several in this */

	/* Any of these may be NULL. Without .report, the reports are kept in @run. */
	void *ctx;
	int (*started)(void *ctx); /* just after the "Tracing" line */
	void (*interval_ending)(void *ctx);
	int (*report)(void *ctx, const struct report *report);
	int (*interval_done)(void *ctx);

	struct run *run; /* has the host and the notes in any case */
	struct session *session;
	struct containers *containers; /* NULL if they are not to be named */
	struct listener listener;
	struct word_list running;
	bool callback_failed;
	size_t nr_notes_shown;
};

/* For a command whose state has a struct collector_set called "set". */
/* clang-format off */
#define COLLECTOR_SET_OPTIONS(state)                                                      \
	{ "all", OWN_FIELD(OPTION_FLAG, state, set.all),                        \
	  .doc = "Every collector, not just the cheap ones" },                     \
	{ "only", .arg = "LIST", OWN_FIELD(OPTION_WORDS, state, set.only),      \
	  .words = collector_names, .doc = "Just these collectors: use,profile" }, \
	{ "skip", .arg = "LIST", OWN_FIELD(OPTION_WORDS, state, set.skip),      \
	  .words = collector_names, .doc = "Leave out these collectors" },       \
	{ "count-target", OWN_FIELD(OPTION_FLAG, state, set.count_target),      \
	  .doc = "Have pmu count the target alone, which taxes its switches" }
/* clang-format on */

/*
 * These two return an exit status, and explain a failure on stderr unless it is a callback's.
 * A collector that cannot run becomes a note, and the others go on. Intervals default to 1 s.
 */
int collector_set_open(struct collector_set *set);
int collector_set_run(struct collector_set *set);
/* Prints the notes that have come since the last call. */
void collector_set_show_new_notes(struct collector_set *set);
/* Whether --all, --only and --skip choose it. */
bool collector_set_wants(const struct collector_set *set,
			 const struct collector_set_member *member);
/* After the run: 1 if a collector ran out of memory, else the status of "-- COMMAND", or 0. */
int collector_set_exit_status(struct collector_set *set);
/* Also releases @opts. The stacks in @run end here. */
void collector_set_close(struct collector_set *set);

void word_list_add(struct word_list *list, const char *word);
