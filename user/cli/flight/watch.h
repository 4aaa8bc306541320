/* SPDX-License-Identifier: MIT */
/* Judges the last few seconds by triage's rules, and says when a finding calls for a save. */
#pragma once

#include "analyze/triage/triage.h"
#include "model/run.h"

/* The argument of --save-on: a set of triage's kinds of finding. */
struct flight_kinds {
	bool given;
	bool any;
	bool named[TRIAGE_NR_KINDS];
};

/* For an OPTION_CUSTOM whose field is a struct flight_kinds. */
const char *flight_parse_kinds(const char *arg, void *field);
bool flight_names_kind(const struct flight_kinds *kinds, const char *name);
const char *flight_kind_word(size_t index);

struct flight_watch_opts {
	const char *program;
	struct flight_kinds kinds;
	uint64_t window_ns; /* longer, if that is too few intervals to show a trend */
	uint64_t after_ns;  /* from a finding to its save */
	uint64_t hold_off_ns;
};

struct flight_watch;

/* @about has the host and the notes, and must outlive it. NULL when out of memory. */
struct flight_watch *flight_watch_new(const struct flight_watch_opts *opts,
				      const struct run *about);
void flight_watch_free(struct flight_watch *watch);

int flight_watch_add(struct flight_watch *watch, const struct report *report);
/* Ends an interval. */
int flight_watch_commit(struct flight_watch *watch, bool is_last);

/*
 * If a save is due, returns the findings that call for it, and starts the hold-off. @reach_ns is
 * how far back a save would go.
 */
const char *flight_watch_take(struct flight_watch *watch, uint64_t reach_ns, bool last_chance);
/* Ends the save that the last take called for. One that failed is due again before long. */
void flight_watch_saved(struct flight_watch *watch, int err);
