/* SPDX-License-Identifier: MIT */
/*
 * How far the probed processes are short of CPU, behind other work or a quota. One that gets a
 * quarter of what it wants is delayed by four times the CPU time that a probe takes.
 */
#pragma once

#include "collect/run_opts.h"

/* All zeros at first. */
struct contention {
	struct cpu_times {
		double ran_ns, denied_ns;
	} seen, recent;
	uint64_t next_ns;
};

/* Looks at the threads of @pids, unless it did so only just now. */
int contention_measure(struct contention *contention, const struct id_list *pids);
/* The CPU time that they wanted, over what they got: 1 or more. */
double contention_factor(const struct contention *contention);
