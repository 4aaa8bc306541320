/* SPDX-License-Identifier: MIT */
/* A thread that places and removes asp-alloc's probes, as duty.h plans. */
#pragma once

#include "collect/alloc/allocator.h"
#include "sys/uprobe.h"

struct alloc_bpf;
struct prober;

struct prober_opts {
	struct alloc_bpf *skel;
	struct uprobe_method method;
	double share;            /* of its time that the target may lose; 0 for no limit */
	int64_t clock_offset_ns; /* the kernel's clock, less asp's */
};

/* Running totals. */
struct prober_totals {
	double wall_ns;
	double probed_ns;
	double represented_ns; /* by that */
	double frees_seen_ns; /* how much of the program's undisturbed time that makes, for frees */
	double lost_ns;       /* by the target */
	uint64_t nr_windows;
	uint64_t nr_saturated; /* of those: see duty_lead_is_saturated() */
	uint64_t nr_contended; /* see duty_is_contended() */
	bool interrupted;      /* the probes have been removed at some time */
	int err;               /* the latest failure to attach */
};

/* Measures what a probe costs. */
int prober_new(const struct prober_opts *opts, struct prober **prober);
/* Places the probes that have been added, and starts the thread. */
int prober_start(struct prober *prober);
/* Removes all probes. */
void prober_stop(struct prober *prober);
/* Accepts NULL. */
void prober_free(struct prober *prober);

/* @allocator must outlive the prober. -E2BIG if there is no room for its probes. */
int prober_add(struct prober *prober, pid_t pid, unsigned int slot,
	       const struct allocator *allocator);
void prober_remove(struct prober *prober, pid_t pid);

/* How many CPUs the probed processes have kept busy of late, and their contention_factor(). */
void prober_set_load(struct prober *prober, double cpus, double contention);
struct prober_totals prober_totals(struct prober *prober);
