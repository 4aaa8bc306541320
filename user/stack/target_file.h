/* SPDX-License-Identifier: MIT */
/*
 * Careful access to the files of a traced process. All of it can block, so it runs under
 * deadline_run(). Descriptors are O_PATH, which opens no FIFO or device, until target_reopen().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "util.h"

#define TARGET_PATIENCE_NS NSEC_PER_SEC

/* As open(), but returns a negative errno. */
int target_open_path(const char *path, int flags);
/* Finds @path as if @root were "/". @flags and @resolve are further ones for openat2(). */
int target_find(int root, const char *path, int flags, uint64_t resolve);
/* The magic number of the file system that holds @fd, or 0 if that will not say. */
uint32_t target_fs_type(int fd);
/* Turns the O_PATH descriptor of a regular file into a second one that can be read. */
int target_reopen(int path_fd);

/* Whether descriptors are plentiful enough to keep @fd open. */
bool target_may_keep(int fd);
/* Accepts the negative errno of a failed open. */
void target_close(int fd);
/* The same from outside a deadline, for a descriptor that was opened under one. */
void target_let_go(int fd);
