/* SPDX-License-Identifier: MIT */
/* Finds the very file that a process mapped, whatever has become of its path, and loads it. */
#pragma once

#include "stack/file_stamp.h"
#include "stack/target.h"

struct file_id {
	uint64_t dev, ino, generation;
};

struct file_query {
	struct target_ids ids;
	struct file_id id;
	uint64_t start, end; /* where it is mapped */
	int held_fd;         /* from an earlier answer, or -1 */
	bool load;           /* load it, unless it still has the stamp below */
	struct file_stamp known;
};

struct file_answer {
	int fd; /* to hold, until target_let_go(); -1 if one is held already, or too many are */
	struct file_stamp stamp;
	bool loaded;
	struct image *image; /* NULL if it is not a usable ELF file */
};

/*
 * Returns -ETIME if the process or the file system does not answer, -EACCES if asp may not read the
 * file, and -ENOKEY if the process's owner may not.
 */
int file_lookup(const struct file_query *query, const char *path, struct file_answer *answer);
