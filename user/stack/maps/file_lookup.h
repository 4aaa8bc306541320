/* SPDX-License-Identifier: MIT */
/* Finds the very file that a process mapped, whatever has become of its path, and loads it. */
#pragma once

#include "stack/elf/image.h"

struct code_range {
	uint64_t start, end;
	uint64_t offset; /* of its start, in the file */
};

struct file_id {
	uint64_t dev, ino, generation;
};

/* Tells one content of an inode from another. Times are on the wall clock. */
struct file_stamp {
	uint64_t size;
	uint64_t modified_ns;
	uint64_t written_ns; /* the best guess at when it got this content */
};

struct file_query {
	struct target_ids ids;
	struct file_id id;
	uint64_t start, end; /* where it is mapped */
	int held_fd;         /* from an earlier answer, or -1 */
	bool load;           /* load it, unless it still has the stamp below */
	struct file_stamp known;
	size_t room; /* for its image */
	bool lines;
	/* It is not mapped there, but a copy of its code may be. */
	bool find_copy;
	bool only_huge; /* another file is mapped there, which is no copy unless on hugetlbfs */
	uint64_t base;  /* the start less the offset of any one of the file's mappings */
};

struct file_answer {
	int fd; /* to hold, until target_let_go(); -1 if one is held already, or too many are */
	struct file_stamp stamp;
	bool loaded;
	struct image *image; /* NULL if it is not a usable ELF file */
	struct code_range copy;
};

/*
 * Returns -ETIME if the process or the file system does not answer, -EACCES if asp may not read the
 * file, and -ENOKEY if the process's owner may not.
 */
int file_lookup(const struct file_query *query, const char *path, struct file_answer *answer);
