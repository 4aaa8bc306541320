/* SPDX-License-Identifier: MIT */
/* Tells asp's own processes from those that it watched. */
#pragma once

#include "model/run.h"

/* Whether it is the process that made @run, where the run says which, or a child that helped. */
bool run_made_by(const struct run *run, double pid, const char *comm);
/* The same, by a row's "pid" and "comm". */
bool row_is_own(const struct run *run, const struct table *table, size_t row);
