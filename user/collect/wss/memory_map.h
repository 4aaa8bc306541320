/* SPDX-License-Identifier: MIT */
/*
 * A process's pages, through /proc. Any of these waits for its memory map, so the helper does the
 * work. Each takes a live thread, and returns -ESRCH if that has gone and -ETIME if it is stuck.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* An entry of smaps. Sizes are in bytes. */
struct mapping_use {
	uint64_t start, end;
	uint64_t device, inode, offset; /* zeros if it has no file */
	uint64_t rss, pss, shared, anonymous, referenced, huge;
	uint64_t hugetlb; /* no part of the rest */
};

/* Start with a zeroed one, and free @items. */
struct mapping_uses {
	struct mapping_use *items;
	size_t nr, capacity;
};

int memory_map_clear_references(pid_t tid);
/* Appends the mappings that have resident pages. */
int memory_map_read_uses(pid_t tid, struct mapping_uses *uses);

typedef int (*page_frame_fn)(void *ctx, uint64_t pfn);

/* Visits the frame of each resident page, which takes CAP_SYS_ADMIN. */
int memory_map_visit_frames(pid_t tid, page_frame_fn fn, void *ctx);
