/* SPDX-License-Identifier: MIT */
/* libelf, with limits for files that anyone may have written. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#define ELF_MAX_SECTION (256 << 20)
#define BUILD_ID_HEX_SIZE (2 * 32 + 1)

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
/* What reading a section takes: 0 for NULL, and for a table of symbols, with its names. */
size_t elf_file_section_bytes(Elf *elf, Elf_Scn *section);
/* A string in the section numbered @table, or NULL. */
const char *elf_file_string(Elf *elf, size_t table, size_t offset);
/* "" if the section has no name. */
const char *elf_file_section_name(Elf *elf, Elf_Scn *section);
/* Makes a section appear empty and nameless, so that no library reads it. */
void elf_file_hide(Elf_Scn *section);

/* The GNU build ID in hexadecimal, or "". The kernel's is that of @module, or with NULL its own. */
void build_id_of_elf(Elf *elf, char hex[BUILD_ID_HEX_SIZE]);
void build_id_of_kernel(const char *module, char hex[BUILD_ID_HEX_SIZE]);
/* Leaves @hex alone if the ID is too long. */
void build_id_of_bytes(const unsigned char *id, size_t size, char hex[BUILD_ID_HEX_SIZE]);
