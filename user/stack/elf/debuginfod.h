/* SPDX-License-Identifier: MIT */
/*
 * debuginfod servers give debug files by build ID, and their clients share a cache. Under sudo, it
 * is that of the user who ran sudo. Downloads are left to elfutils' debuginfod-find, so that no
 * network code runs in asp, or with its privileges.
 */
#pragma once

#include <sys/types.h>

#include "sys/problem.h"

/* In the helper: opens the cached debug file with that ID, which may be anything. No network. */
int debuginfod_open_cached(const char *build_id);

/* Whether there is a server to ask, and the program to ask it. */
int debuginfod_check(struct problem *problem);
/* Starts a download, which outlives asp. It exits with 0 if the file is then in the cache. */
pid_t debuginfod_start(const char *build_id);
