/* SPDX-License-Identifier: MIT */
/* libelf, fenced in for files that anyone may have written. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#define ELF_MAX_SECTION (256 << 20)

/*
 * Files are read, never mapped: truncating a mapped file would kill us. Sections that are too
 * large appear empty. These return NULL for anything but a plausible ELF file.
 */
Elf *elf_file_open(int fd);
Elf *elf_file_open_memory(void *bytes, size_t size);

/* Whether it holds 64-bit code for this architecture. Accepts NULL. */
bool elf_file_is_native(Elf *elf);

/* These find only sections that have contents. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);
Elf_Scn *elf_file_section_of_type(Elf *elf, GElf_Word type);
/* A string in the section numbered @table, or NULL. */
const char *elf_file_string(Elf *elf, size_t table, size_t offset);
/* "" if the section has no name. */
const char *elf_file_section_name(Elf *elf, Elf_Scn *section);
/* Makes a section appear empty and nameless, so that no library reads it. */
void elf_file_hide(Elf_Scn *section);
