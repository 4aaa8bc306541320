/* SPDX-License-Identifier: MIT */
/*
 * The working set by the kernel's idle-page tracking. It goes by page frame, so it counts a shared
 * page once, sees cached files that nobody maps, and leaves the order of reclaim alone.
 */
#pragma once

#include "collect/wss/working_set.h"

struct idle_pages;

/* -EOPNOTSUPP: the kernel lacks it, or asp may not use it. */
int idle_pages_new(struct idle_pages **pages);
void idle_pages_free(struct idle_pages *pages);

/* Empties the set of frames. */
void idle_pages_forget(struct idle_pages *pages);
/* Adds one to it. A page_frame_fn. */
int idle_pages_add(void *pages, uint64_t pfn);
/* Adds all that are charged to the memory cgroup in @dir, or to one below it. */
int idle_pages_add_cgroup(struct idle_pages *pages, const char *dir);

/* These work on that set. */
int idle_pages_mark(struct idle_pages *pages);
int idle_pages_count(struct idle_pages *pages, struct working_set *set);
