// SPDX-License-Identifier: MIT
#include "stack/elf_symbols.h"

#include <string.h>

#include "stack/elf_file.h"

/* The end of the symbol's section if that holds code, else 0. */
static uint64_t code_end(Elf *elf, const GElf_Sym *symbol)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	GElf_Shdr header;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) ||
	    !(header.sh_flags & SHF_EXECINSTR))
		return 0;
	return header.sh_addr + header.sh_size;
}

static int add_symbol(struct symtab *symtab, Elf *elf, const GElf_Shdr *table,
		      const GElf_Sym *symbol)
{
	bool local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
	uint64_t start = symbol->st_value, end = code_end(elf, symbol);
	const char *name;
	size_t len;

	if (start >= end)
		return 0;
	name = elf_file_string(elf, table->sh_link, symbol->st_name);
	if (!name || strchr("$.@", name[0]))
		return 0; /* unnamed, or an assembler's mark */
	len = strnlen(name, SYMBOL_MAX_NAME);
	len = (const char *)(memchr(name, '@', len) ?: name + len) - name; /* read@@GLIBC_2.2.5 */
	if (symbol->st_size)
		return symtab_add(symtab, start, symbol->st_size,
				  local ? SYMBOL_LOCAL : SYMBOL_GLOBAL, name, len);
	/* Only a full table shows where a symbol with no size ends: at the next one. */
	if (table->sh_type == SHT_DYNSYM)
		end = start + 1;
	return symtab_add(symtab, start, end - start, SYMBOL_UNSIZED, name, len);
}

bool elf_symbols_add(struct symtab *symtab, Elf *elf, GElf_Word section_type)
{
	Elf_Scn *section = elf_file_section_of_type(elf, section_type);
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Shdr table;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(section, &table))
		return false;
	for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
		if (add_symbol(symtab, elf, &table, &symbol))
			break;
	}
	return true;
}
