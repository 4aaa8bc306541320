/* SPDX-License-Identifier: MIT */
/* Plain uprobes, each tied to one process. They end with their descriptors, however asp ends. */
#pragma once

#include <bpf/libbpf.h>
#include <sys/types.h>

/* How probes reach their program. */
struct uprobe_method {
	struct bpf_program *program;
	bool multi; /* one link holds many probes, and they go at once; else each is a perf event */
};

/* Before @program is loaded. -EOPNOTSUPP if the kernel has no uprobes. See ASP_DISABLE. */
int uprobe_method_choose(struct uprobe_method *method, struct bpf_program *program,
			 const struct btf *btf);

/* All zeros is not attached. */
struct uprobe_link {
	int multi_fd;
	struct bpf_link *perf;
};

/* Without method->multi, @nr must be 1. @offsets are in the file. */
int uprobe_attach(const struct uprobe_method *method, pid_t pid, const char *path,
		  const __u64 *offsets, const __u64 *cookies, size_t nr, struct uprobe_link *link);
/* Waits for grace periods of RCU, which take tens of milliseconds. */
void uprobe_detach(struct uprobe_link *link);
/* In parallel, so that grace periods overlap. Perf events still have one each, in turn. */
void uprobe_detach_all(struct uprobe_link *const *links, size_t nr);

static inline bool uprobe_is_attached(const struct uprobe_link *link)
{
	return link->multi_fd || link->perf;
}

/* What a hit takes. The kernel emulates a few instructions, and single-steps the rest. */
struct uprobe_costs {
	double emulated_ns, stepped_ns;
	struct uprobe_link links[2]; /* for the caller to detach, when it has the time */
};

/* Times probes with a cookie of 0 on asp's own code. */
int uprobe_measure(const struct uprobe_method *method, struct uprobe_costs *costs);
