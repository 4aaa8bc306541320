// SPDX-License-Identifier: MIT
#include "stack/elf_symbols.h"

#include <lzma.h>

#include "array.h"
#include "stack/elf_file.h"

#define MAX_MINI_SIZE (64 << 20)
#define MAX_LZMA_MEMORY (128 << 20)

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

static uint8_t *unxz(const Elf_Data *data, size_t *size)
{
	lzma_stream stream = { .next_in = data->d_buf, .avail_in = data->d_size };
	lzma_ret ret = lzma_stream_decoder(&stream, MAX_LZMA_MEMORY, 0);
	uint8_t *bytes = NULL;
	size_t capacity = 0;

	while (ret == LZMA_OK && stream.total_out < MAX_MINI_SIZE &&
	       !array_reserve(bytes, capacity, stream.total_out + (64 << 10))) {
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = capacity - stream.total_out;
		ret = lzma_code(&stream, LZMA_FINISH);
	}
	*size = ret == LZMA_STREAM_END ? stream.total_out : 0;
	lzma_end(&stream);
	return bytes;
}

bool elf_symbols_add_mini(struct symtab *symtab, Elf *elf)
{
	Elf_Data *data = elf_rawdata(elf_file_section(elf, ".gnu_debugdata"), NULL);
	uint8_t *bytes;
	size_t size;
	bool found;
	Elf *inner;

	if (!data)
		return false;
	bytes = unxz(data, &size);
	inner = elf_file_open_memory(bytes, size);
	found = inner && elf_symbols_add(symtab, inner, SHT_SYMTAB);
	elf_end(inner);
	free(bytes);
	return found;
}
