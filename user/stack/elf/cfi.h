/* SPDX-License-Identifier: MIT */
/* Call frame information: a file's table of unwind rules, verified and in memory. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

/* One table of a file. All zeros is none. */
struct cfi {
	Elf *elf;
	void *memory; /* that @elf lies in, if it came from the helper */
	Dwarf *dwarf;
	Dwarf_CFI *table;
	size_t bytes;
	/* From .eh_frame_hdr: in order, where each function and its entry lie from @index_addr. */
	const int32_t (*index)[2];
	size_t nr_indexed;
	uint64_t index_addr;
};

/*
 * These take over @elf, which may be NULL, and read all that they will ever need from it. They
 * return false if there is a table that needs more than @room.
 */
bool cfi_load_eh_frame(struct cfi *cfi, Elf *elf, size_t room);
bool cfi_load_debug_frame(struct cfi *cfi, Elf *elf, size_t room);
void cfi_clear(struct cfi *cfi);

/* In the helper: sends a table as @output, which spoils it. */
void cfi_send(const struct cfi *cfi, unsigned int output);
/* In asp: makes a copy of that struct whole again, and takes over the output's @bytes. */
void cfi_receive(struct cfi *cfi, void *bytes, size_t size);

/* For an address that has a rule: where its function begins, or @addr if there is no telling. */
uint64_t cfi_function_start(const struct cfi *cfi, uint64_t addr);

/*
 * libdw believes an unwind table: it allocates for any register number, and copies it all for
 * each remembered state, so that twenty bytes can ask for gigabytes. These return how many entries
 * a table has, or 0 if it asks for more than a compiler's would.
 */

/* Sets @index, the .eh_frame_hdr, to NULL if it leads anywhere but to verified entries. */
size_t cfi_verify_eh_frame(Elf *elf, Elf_Scn *section, Elf_Scn **index);
size_t cfi_verify_debug_frame(Elf *elf, Elf_Data *data);
