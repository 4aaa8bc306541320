/* SPDX-License-Identifier: MIT */
/* Looks for files with no more rights than the owner of a process has. */
#pragma once

#include "stack/owner.h"

/* As target_find(), but only a regular file that @owner can read, or with O_DIRECTORY reach. */
int owner_find(const struct owner *owner, int root, const char *path, int flags);
/* Whether that leads to the file @fd. */
bool owner_finds_too(const struct owner *owner, int root, const char *path, int fd);
bool owner_may_read(const struct owner *owner, int fd);
