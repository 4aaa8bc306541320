/* SPDX-License-Identifier: MIT */
/* Judges the last few seconds by triage's rules, and says when a finding calls for a save. */
#pragma once

#include "model/run.h"

struct flight_watch_opts {
	const char *program;
	uint64_t kinds;     /* from flight_parse_kinds() */
	uint64_t window_ns; /* longer, if that is too few intervals to show a trend */
	uint64_t hold_off_ns;
};

struct flight_watch;

/* @about has the host and the notes, and must outlive it. NULL when out of memory. */
struct flight_watch *flight_watch_new(const struct flight_watch_opts *opts,
				      const struct run *about);
void flight_watch_free(struct flight_watch *watch);

int flight_watch_add(struct flight_watch *watch, const struct report *report);
/* Ends an interval. */
int flight_watch_commit(struct flight_watch *watch);

/* If a save is due, returns the findings that call for it, and starts the hold-off. */
const char *flight_watch_take(struct flight_watch *watch, bool last_chance);
/* Ends the save that the last take called for. One that failed is due again before long. */
void flight_watch_saved(struct flight_watch *watch, int err);
