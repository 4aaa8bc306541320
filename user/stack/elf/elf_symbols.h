/* SPDX-License-Identifier: MIT */
/* The places where an ELF file keeps the names of its functions. */
#pragma once

#include <gelf.h>

#include "stack/elf/kept_file.h"
#include "stack/elf/symtab.h"

/* Each of these adds what it can. The first tells whether the file has such a table. */
bool elf_symbols_add(struct symtab *symtab, Elf *elf, GElf_Word section_type);
/* MiniDebugInfo: a compressed ELF file inside this one, with the symbols that .dynsym lacks. */
void elf_symbols_add_mini(struct symtab *symtab, Elf *elf);
/* The stubs that lead to other files, each named after its function and PLT_SUFFIX. */
void elf_symbols_add_plt(struct symtab *symtab, Elf *elf);

/*
 * A symbol table whose names stay in its file, and are read one by one. Those of a large C++
 * program take hundreds of megabytes, and its stacks need a few thousand of them.
 */
struct large_symtab {
	struct symtab symtab; /* a symbol's name is its offset in the file's string table */
	struct kept_file file;
	uint64_t names_offset, names_size;
};

/* In the helper. @elf is of @fd. NULL if the table is unusable, or needs more than @room. */
struct large_symtab *large_symtab_load(int fd, Elf *elf, Elf_Scn *section, size_t room);
/* Returns -ETIME if the file does not answer now, and -ENOENT if it never will. */
int large_symtab_name(struct large_symtab *table, struct ratelimit *limit,
		      const struct symbol *symbol, char name[SYMBOL_MAX_NAME + 1]);
/* Accepts NULL. */
void large_symtab_free(struct large_symtab *table);
