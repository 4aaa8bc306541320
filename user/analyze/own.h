/* SPDX-License-Identifier: MIT */
/* Tells asp's own processes from those that it watched. */
#pragma once

#include "model/run.h"

/* The process that made @run; 0 if the run does not say. */
int own_pid(const struct run *run);
/* Whether a process is @asp_pid, or a child that helped it. */
bool own_is_process(int asp_pid, double pid, const char *comm);
/* Removes their rows from every table that names processes. */
void own_drop_rows(struct run *run);
