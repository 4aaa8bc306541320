/* SPDX-License-Identifier: MIT */
/* A file whose tables are too large to load. It stays open in the helper, and is read in pieces. */
#pragma once

#include <sys/stat.h>

#include "stack/ratelimit.h"
#include "sys/helper.h"

#define KEPT_FILE_MAX_READ 4096

struct kept_file {
	int fd; /* the helper's; -1 if there is none */
	struct stat st;
	struct backoff backoff;
};

/* In the helper. The first takes a descriptor of its own, if they are plentiful. */
bool kept_file_open(struct kept_file *file, int fd);
bool kept_file_is_unchanged(const struct kept_file *file);

/*
 * In asp: runs a job that reads the file, if @limit allows it. Returns -ETIME if the file cannot be
 * read just now.
 */
int kept_file_run(struct kept_file *file, struct ratelimit *limit, struct helper_job *job);
/* The same for one read, which gives zeros past the end. -ENOENT means that it never can be. */
int kept_file_read(struct kept_file *file, struct ratelimit *limit, uint64_t offset, void *to,
		   size_t size);
