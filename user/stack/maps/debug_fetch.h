/* SPDX-License-Identifier: MIT */
/*
 * --debuginfod: downloads the debug files that images lack, and has those images loaded again.
 * Stacks are named as they come, so asp waits for downloads, but during a run only briefly.
 */
#pragma once

#include "stack/maps/process_table.h"

struct debug_fetcher {
	struct download *downloads; /* every one that was ever wanted, in that order */
	int stop_fd;                /* ends any wait once it is readable */
	size_t nr_unfinished;
	uint64_t waited_ns; /* during the run */
};

/* Before the run: fetches for all that the known processes have mapped. */
int debug_fetch_mapped(struct debug_fetcher *fetcher, struct process_table *table);
/* For an image that a stack passes through. Returns 1 if it is now out of date, 0, or -ENOMEM. */
int debug_fetch(struct debug_fetcher *fetcher, struct process_table *table,
		const struct image *image);
void debug_fetch_poll(struct debug_fetcher *fetcher, struct process_table *table);
void debug_fetch_clear(struct debug_fetcher *fetcher);
