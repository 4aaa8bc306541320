/* SPDX-License-Identifier: MIT */
/* How far to trust a merged run. */
#pragma once

#include "model/run.h"

/* By all collectors. */
uint64_t run_lost(const struct run *run);
/* The same by cause, added to @lost. An event that several collectors lack counts once. */
int run_count_losses(const struct run *run, struct counts *lost);
bool run_was_cut_short(const struct run *run);
/* The share of @collector's weight whose stacks are whole; NAN if it has none. */
double run_whole_stacks(const struct run *run, const char *collector);
/* The same for the samples that the budget left without a stack. */
double run_unsampled(const struct run *run, const char *collector);
/* The share of off-CPU time for which other threads' samples stand, or NAN. */
double run_estimated_waits(const struct run *run);
