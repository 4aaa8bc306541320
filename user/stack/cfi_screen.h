/* SPDX-License-Identifier: MIT */
/*
 * libdw believes an unwind table: it allocates for any register number, and copies it all for
 * each remembered state, so that twenty bytes can ask for gigabytes. These return how many entries
 * a table has, or 0 if it asks for more than a compiler's would.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

/* Sets @index, the .eh_frame_hdr, to NULL if it leads anywhere but to screened entries. */
size_t cfi_screen_eh_frame(Elf *elf, Elf_Scn *section, Elf_Scn **index);
size_t cfi_screen_debug_frame(Elf *elf, Elf_Data *data);
