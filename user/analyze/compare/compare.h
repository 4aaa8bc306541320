/* SPDX-License-Identifier: MIT */
/* What differs between two runs. docs/internals/methods.md explains the method. */
#pragma once

#include "model/run.h"

#define COMPARE_COMMAND "compare"

/*
 * A run whose first report, COMPARE_COMMAND, has the tables "summary", "environment", "functions",
 * "paths", "metrics", "percentiles", "runs" and "run_notes". Then each collector of stacks has a
 * report with the table "stacks", weighed "before" and "after". Both runs lose the rows of asp's
 * own processes, and must outlive it. NULL when out of memory.
 */
struct run *compare_runs(struct run *before, struct run *after);
