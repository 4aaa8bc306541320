/* SPDX-License-Identifier: MIT */
/* What a run means: findings, worst first, what bounds the load, and how far to trust that. */
#pragma once

#include "analyze/triage/kinds.h"
#include "analyze/triage/spikes.h"
#include "model/run.h"

#define TRIAGE_COMMAND "triage"

struct triage_opts {
	char *const *command; /* that was traced, if it is known, for the commands to run next */
	const struct spikes
		*spikes; /* of the same run; without them, it is judged only as a whole */
};

/*
 * A run with one report, which has the tables "findings", "summary" and "checks". @opts may be
 * NULL. @run and the spikes must outlive the result. NULL when out of memory.
 */
struct run *triage_run(const struct run *run, const struct triage_opts *opts);
/* The same, with each finding's code shortened to one line of a screen. */
struct run *triage_screen(const struct run *run, const struct triage_opts *opts);
