/* SPDX-License-Identifier: MIT */
/* Finds the separate debug file of a stripped program, on this machine. It runs in the helper. */
#pragma once

#include <gelf.h>

#include "stack/proc/target.h"

/*
 * Looks in the process's root, then in ours, by build ID and by .gnu_debuglink, for a file that
 * matches @elf, whose path is @path, that the process's owner can read, and that @is_useful. Then
 * it looks in debuginfod's cache. Sets *@is_private if another user might have found something
 * else.
 */
int debug_file_open(Elf *elf, const char *path, const struct target_ids *ids,
		    bool (*is_useful)(Elf *elf), bool *is_private);
/* The same for the file that dwz has moved the common entries of @elf to. Gives its @build_id. */
int debug_file_open_shared(Elf *elf, const struct target_ids *ids, char *build_id,
			   bool *is_private);

bool debug_file_has_symbols(Elf *elf);
bool debug_file_has_dwarf(Elf *elf);
