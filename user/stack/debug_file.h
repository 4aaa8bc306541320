/* SPDX-License-Identifier: MIT */
/* Finds the separate debug file of a stripped program. Nothing is fetched from the network. */
#pragma once

#include <gelf.h>

#include "stack/target.h"

/*
 * Looks in the process's root, then in ours, by build ID and by .gnu_debuglink, for a file that
 * matches @elf and that the owners of the process and of the program can both read. @fd and @path
 * are those of @elf.
 */
int debug_file_open(Elf *elf, int fd, const char *path, const struct target_ids *ids);
