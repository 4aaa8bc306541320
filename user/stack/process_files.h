/* SPDX-License-Identifier: MIT */
/* When to look at a process's files, and when to do without. These fail only for lack of memory. */
#pragma once

#include "stack/process.h"

/* By the time a stack needs a name, the process and even its container may be gone. */
int process_hold(struct processes *processes, struct process *process,
		 const struct mapping *mapping);
/* Gives a file's mapping its image, if that can be had now. */
int process_bind(struct processes *processes, struct process *process, struct mapping *mapping);
/* Brings the perf map up to @time_ns. If one is @expected and there is none, gives a hint. */
int process_update_perf_map(struct processes *processes, struct process *process, uint64_t time_ns,
			    bool expected);

/* Whether reading from it has blocked lately, or from too many others. */
bool process_is_left_alone(const struct processes *processes, const struct process *process);
/* Takes note of why reading from a process failed. */
int process_note_error(struct processes *processes, struct process *process, int err);
