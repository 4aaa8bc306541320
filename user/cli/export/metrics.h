/* SPDX-License-Identifier: MIT */
/* The metrics that asp-export writes. Their names are promises. */
#pragma once

#include "format/prom/store.h"
#include "format/prom/tables.h"

/* What this process costs the machine. NaN is not measured. */
struct footprint {
	double cpu_ns;
	double resident_bytes;
	double nr_fds;
	double map_bytes;  /* as the kernel accounts for its BPF maps */
	double bpf_run_ns; /* only while kernel.bpf_stats_enabled is, or has been, set */
};

/* What it takes from each collector. */
extern const struct prom_choice export_choices[];

/* What it reports about itself. Start with a zeroed one. */
struct account {
	struct footprint counted; /* what the counters hold so far */
	uint64_t start_ns;
	unsigned int new_write_errors;
};

/* @wanted and @running are collectors, separated by commas. */
int account_update(struct account *account, struct prom_store *store, const char *wanted,
		   const char *running);
