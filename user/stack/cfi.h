/* SPDX-License-Identifier: MIT */
/* Call frame information: a file's table of unwind rules, screened and in memory. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

/* One table of a file. All zeros is none. */
struct cfi {
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *table;
	size_t bytes;
	/* From .eh_frame_hdr: in order, where each function and its entry lie from @index_addr. */
	const int32_t (*index)[2];
	size_t nr_indexed;
	uint64_t index_addr;
};

/* These take over @elf, which may be NULL, and read all that they will ever need from it. */
void cfi_load_eh_frame(struct cfi *cfi, Elf *elf);
void cfi_load_debug_frame(struct cfi *cfi, Elf *elf);
void cfi_clear(struct cfi *cfi);

/* For an address that has a rule: where its function begins, or @addr if there is no telling. */
uint64_t cfi_function_start(const struct cfi *cfi, uint64_t addr);
