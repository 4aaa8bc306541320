/* SPDX-License-Identifier: MIT */
/* asp-record --keep: holds the latest span in memory, and saves it when there is a reason. */
#pragma once

#include "cli/collector_set.h"
#include "cli/flight/watch.h"
#include "recording/ring.h"

#define FLIGHT_DEFAULT_AFTER UINT64_MAX

/* Zeros stand for the defaults, except in @after_ns. */
struct flight_opts {
	uint64_t keep_ns;
	uint64_t max_bytes;
	struct flight_kinds save_on;
	uint64_t after_ns;
	uint64_t hold_off_ns;
	uint64_t max_saves;
	uint64_t max_disk_bytes;
	bool no_final_save;
};

/* For a command whose state has a struct flight_opts called "flight". */
/* clang-format off */
#define FLIGHT_OPTIONS(state)                                                                  \
	{ "keep", .arg = "TIME", OWN_FIELD(OPTION_DURATION, state, flight.keep_ns),            \
	  .min = 100 * NSEC_PER_MSEC,                                                          \
	  .doc = "Hold just the latest TIME, in memory; SIGUSR1 saves it" },                   \
	{ "max-size", .arg = "SIZE", OWN_FIELD(OPTION_BYTES, state, flight.max_bytes),         \
	  .min = RING_MIN_BYTES, .max = 256 << 20,                                             \
	  .doc = "The most that --keep holds, and so the size of a save (32M)" },              \
	{ "save-on", .arg = "KINDS", OWN_FIELD(OPTION_CUSTOM, state, flight.save_on),          \
	  .parse = flight_parse_kinds, .word = flight_kind_word,                               \
	  .doc = "Also save when such a finding appears: slow-requests or any" },              \
	{ "after", .arg = "TIME", OWN_FIELD(OPTION_DURATION, state, flight.after_ns),          \
	  .doc = "Record for TIME after a finding, and then save (30s)" },                     \
	{ "hold-off", .arg = "TIME", OWN_FIELD(OPTION_DURATION, state, flight.hold_off_ns),    \
	  .min = 1, .doc = "The least time between saves for findings (half of --keep)" },     \
	{ "max-saves", .arg = "N", OWN_FIELD(OPTION_NUMBER, state, flight.max_saves),          \
	  .min = 1, .doc = "Save for findings at most N times" },                              \
	{ "max-disk", .arg = "SIZE", OWN_FIELD(OPTION_BYTES, state, flight.max_disk_bytes),    \
	  .min = 256 << 10,                                                                    \
	  .doc = "Remove the oldest saves beyond SIZE (1G with --save-on)" },                  \
	{ "no-final-save", OWN_FIELD(OPTION_FLAG, state, flight.no_final_save),                \
	  .doc = "At the end, discard what --keep holds" }
/* clang-format on */

/* What is wrong with these options, or NULL. */
const char *flight_find_misuse(const struct flight_opts *opts, const struct run_opts *run_opts);
/* Opens and runs @set, and returns an exit status. */
int flight_run(const struct flight_opts *opts, struct collector_set *set);
