/* SPDX-License-Identifier: MIT */
/*
 * Lines and inlined calls from DWARF, by libdw. It trusts the file with its time and its memory, so
 * only the process of dwarf_reader.h may run this.
 */
#pragma once

#include "stack/elf/source.h"

struct dwarf_source;

/* @shared_fd is the file that dwz moved common entries to, or -1. NULL if there is no DWARF. */
struct dwarf_source *dwarf_source_open(int fd, int shared_fd);
void dwarf_source_close(struct dwarf_source *dwarf);
/* Leaves @source with no calls if nothing is known of @addr. Names may be mangled. */
void dwarf_source_find(struct dwarf_source *dwarf, uint64_t addr, struct source *source);
