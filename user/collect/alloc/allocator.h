/* SPDX-License-Identifier: MIT */
/* Finds the places to probe in a file that holds an allocator. */
#pragma once

#include <linux/types.h>

#include "alloc.h"
#include "stack/maps/mapped_file.h"

#define ALLOCATOR_MAX_PROBES 256

struct probe_place {
	__u64 offset; /* in the file */
	enum probe_kind kind;
	bool emulated;
};

struct allocator {
	int fd; /* the helper's */
	char name[16];
	/* Frees come first, then returns, then the entries that lead to those. */
	struct probe_place places[ALLOCATOR_MAX_PROBES];
	size_t nr_places, nr_frees;
};

/* The files that have been searched. All zeros is none. */
struct allocators {
	struct searched_file *by_key;
};

/* -ENOENT if the mapping's file defines no malloc, and -EREMOTE if a FUSE server has it. */
int allocators_find(struct allocators *allocators, const struct target_ids *ids,
		    const struct mapping *mapping, const struct allocator **allocator);
void allocators_clear(struct allocators *allocators);

/* The part that reads a file, and can block. @path and @ids lead to its debug file. */
int allocator_read(int fd, const char *path, const struct target_ids *ids,
		   struct allocator *allocator);
