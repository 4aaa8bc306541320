/* SPDX-License-Identifier: MIT */
/*
 * The probes of all processes, in the groups in which they are attached. One thread adds and
 * removes groups, and another does the rest, which can take long.
 */
#pragma once

#include "collect/alloc/allocator.h"
#include "sys/uprobe.h"

enum link_state {
	LINK_UNUSED,
	LINK_WANTED,
	LINK_UNWANTED,
};

/* A run of an allocator's places, in one process. */
struct link {
	_Atomic enum link_state state;
	pid_t pid;
	unsigned int slot;
	const struct allocator *allocator;
	size_t first, nr;
	bool failed;
	struct uprobe_link uprobes;
	__u64 hits_seen[2];
	double cost; /* of its latest hits, as a share of the time */
};

struct links {
	struct uprobe_method method;
	struct uprobe_costs costs;
	const volatile __u64 *hits; /* BPF's counters */
	struct link all[ALLOC_MAX_LINKS];
	int err;
};

int links_add(struct links *links, pid_t pid, unsigned int slot, const struct allocator *allocator);
void links_remove(struct links *links, pid_t pid);

/* Attaches those that are missing, or of those only the probes of frees. */
void links_attach(struct links *links, bool only_frees);
/* What the hits of the last @wall_ns have cost. */
double links_take_cost_ns(struct links *links, double wall_ns);
/*
 * Detaches those that cost @min_cost or more, and those no longer wanted.
 * Returns the cost of the hits that went uncounted meanwhile.
 */
double links_detach(struct links *links, double min_cost);
/* Takes the breakpoints out of the processes' forks. */
void links_shed_forks(struct links *links);
void links_clear(struct links *links);
