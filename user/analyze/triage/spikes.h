/* SPDX-License-Identifier: MIT */
/* Spikes: findings of single seconds, which the mean over a whole run would hide. */
#pragma once

#include "model/run.h"

/* The worst few of each kind, so its size does not follow the length of the run. */
struct spikes;

/* NULL when out of memory. */
struct spikes *spikes_new(void);
void spikes_free(struct spikes *spikes);
/* Drops those found so far. Judging goes on where it was. */
void spikes_forget(struct spikes *spikes);

/*
 * Runs the rules on each interval of @run that is new since the last call. Those shorter than a
 * second are taken together. @run must outlive @spikes, whose stacks outlive the next sweep.
 */
int spikes_judge(struct spikes *spikes, const struct run *run);
/* Whether @run ends in intervals that are too short to have been judged yet. */
bool spikes_lag(const struct spikes *spikes, const struct run *run);
