/* SPDX-License-Identifier: MIT */
/*
 * --max-disk. A name cannot tell a save from a recording that somebody made or copied there, so a
 * save that may be removed begins with a mark, which holds its name. Renamed, it is kept.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Begins the file called @name. */
int disk_limit_mark(FILE *file, const char *name);
/* Removes the oldest marked files STEM-DATE-TIME in @dir until they take at most @max_bytes. */
int disk_limit_trim(int dir, const char *stem, uint64_t max_bytes, unsigned int *nr_removed);
