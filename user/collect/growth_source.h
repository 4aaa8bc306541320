/* SPDX-License-Identifier: MIT */
/*
 * The source of the stacks that make processes' memory grow. It follows the kernel's count of each
 * process's resident anonymous pages, so it sees page faults, huge pages and MAP_POPULATE alike,
 * whatever the allocator or runtime, and places no uprobe. What is given back is not subtracted.
 */
#pragma once

#include "collect/stack_source.h"
#include "common.h"

/* What one stack added in an interval. A task's bytes are counted, and shared out by sampling. */
struct growth {
	struct task_key task;     /* by the fields of --by, and BY_COMM */
	struct named_stack named; /* user frames only; "[unsampled]" if there are none */
	uint64_t bytes;
};

struct growth_source;

/* For open. */
int growth_source_get(struct session *session, struct growth_source **source);
/* For open: rows are to be of one process each, whatever --by says. */
void growth_source_split_by_pid(struct growth_source *source);

/* For read: the rows of the interval just ended, of which there are *@nr. */
const struct growth *growth_source_rows(const struct growth_source *source, size_t *nr);
