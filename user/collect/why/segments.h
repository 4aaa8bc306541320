/* SPDX-License-Identifier: MIT */
/* A walk laid out in time, and cut down to a size that can be kept and drawn. */
#pragma once

#include "collect/why/walk.h"

/* It outlives the history. Its stack lasts until the next sweep of the pool. */
struct segment {
	uint64_t from_ns, to_ns;
	enum link_kind kind;
	unsigned int depth;    /* those that follow it at a greater depth explain it */
	unsigned int nr_parts; /* it stands for this many in a row, and is like the largest */
	uint32_t pid, tid;     /* 0 if unknown */
	uint32_t waker_tid;    /* likewise */
	const struct stack *stack;
	uint64_t file;
	char comm[COMM_SIZE];
	char object[UNIX_NAME_SIZE + 4];
};

struct segments {
	struct segment *items; /* in order of time, each before those that explain it */
	size_t nr;
};

/* Replaces @segments with at most @max, from the latest walk. Reorders its visits. */
int segments_from_walk(struct segments *segments, struct walk *walk, size_t max);

const char *link_kind_name(enum link_kind kind);
