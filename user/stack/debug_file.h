/* SPDX-License-Identifier: MIT */
/* Finds the separate debug file of a stripped program. Nothing is fetched from the network. */
#pragma once

#include <gelf.h>

#include "stack/target.h"

/*
 * Looks in the process's root, then in ours, by build ID and by .gnu_debuglink, for a file that
 * matches @elf, whose path is @path, and that the process's owner can read. Tells whether the
 * outcome is @personal, and might be another for another user.
 */
int debug_file_open(Elf *elf, const char *path, const struct target_ids *ids, bool *personal);
