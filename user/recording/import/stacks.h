/* SPDX-License-Identifier: MIT */
/* Gathers the stacks of another tool's file into reports. */
#pragma once

#include "recording/import/import.h"

#define NO_STACK "[no stack]"

struct import {
	/* For the caller to set. */
	struct reader *reader;
	const char *command;
	const char *weight; /* the name of its column */
	enum unit unit;
	bool has_ids;
	bool is_differential; /* its columns are "before" and "after" */

	struct table *stacks;
	const struct frame **frames; /* of the sample to come */
	size_t depth, capacity;
	size_t pooled; /* bytes that have been charged for */
};

struct import_sample {
	const char *comm;
	int64_t pid, tid;
	double before, weight;
};

/* Fails if the options ask for times or collectors that @kind, such as "a profile", lacks. */
int import_check_opts(const struct reader *reader, const char *kind, bool has_times);
/* Says which of @names were left out for @chosen. Fails if that is NULL: none was as asked. */
int import_offer_types(struct reader *reader, const struct counts *names, const char *chosen);

/* Adds a report to the run. It must stay the last one until import_end(), which completes it. */
int import_begin(struct import *import, uint64_t start_ns, uint64_t duration_ns);
int import_end(struct import *import);
void import_release(struct import *import);

/* Takes a frame of the run's pool, or NULL for want of memory. Frames go root first. */
int import_push(struct import *import, const struct frame *frame);
void import_reverse_frames(struct import *import);
/* Adds a sample with the frames that were pushed since the last one. */
int import_add(struct import *import, const struct import_sample *sample);
