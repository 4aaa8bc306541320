/* SPDX-License-Identifier: MIT */
/* The places where an ELF file keeps the names of its functions. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "stack/symtab.h"

/* Each of these adds what it can. The first tells whether the file has such a table. */
bool elf_symbols_add(struct symtab *symtab, Elf *elf, GElf_Word section_type);
/* MiniDebugInfo: a compressed ELF file inside this one, with the symbols that .dynsym lacks. */
void elf_symbols_add_mini(struct symtab *symtab, Elf *elf);
/* The Go runtime's own table, which stripping leaves in. */
void elf_symbols_add_go(struct symtab *symtab, Elf *elf);
/* The stubs that lead to other files, each named after its function and PLT_SUFFIX. */
void elf_symbols_add_plt(struct symtab *symtab, Elf *elf);
