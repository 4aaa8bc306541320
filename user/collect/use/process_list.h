/* SPDX-License-Identifier: MIT */
/* Keeps track of the processes, at a cost that stays small with thousands of them. */
#pragma once

#include "collect/use/meter.h"
#include "collect/use/process.h"

struct process_list {
	struct process *processes; /* in order of PID */
	size_t nr, capacity;
	long last_pid; /* that the kernel had handed out at the previous sample */
	size_t round;
	uint64_t interval_ns;    /* when it began */
	double unexplained_cpus; /* busy in the previous sample, but not with any process seen */
};

/* Finds new processes, and brings those that have run up to date. */
void process_list_refresh(struct process_list *known, struct meter *meter);
/* Drops those that are gone, and measures the rest from here on. */
void process_list_begin_interval(struct process_list *known, uint64_t now_ns);
