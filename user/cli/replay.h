/* SPDX-License-Identifier: MIT */
/* Gives a run that is in memory to a format, in the shape that the format takes. */
#pragma once

#include "analyze/triage/triage.h"
#include "cli/output.h"
#include "model/run.h"

/* The first collector that has stacks, or NULL. */
const char *replay_stack_source(const struct run *run);

/*
 * A format that takes a whole run gets every interval. Any other gets one report per collector,
 * or one for each @interval_ns if that is not 0. A format of stacks gets those of one collector,
 * since samples and times do not add up.
 */
int replay(struct output *output, const struct run *run, uint64_t interval_ns);

/*
 * Writes what triage makes of @run, unless the format is one that keeps the run itself. If @opts
 * is NULL or has no spikes, it looks for them in the intervals of @run.
 */
int findings_write(struct output *output, const struct run *run, const struct triage_opts *opts);
