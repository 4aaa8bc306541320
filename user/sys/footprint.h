/* SPDX-License-Identifier: MIT */
/* What this process costs the machine. */
#pragma once

/* NaN is not measured. */
struct footprint {
	double cpu_ns;
	double resident_bytes;
	double nr_fds;
	double map_bytes;  /* as the kernel accounts for its BPF maps */
	double bpf_run_ns; /* only while kernel.bpf_stats_enabled is, or has been, set */
};

int footprint_read(struct footprint *footprint);
