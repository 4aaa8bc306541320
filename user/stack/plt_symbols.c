// SPDX-License-Identifier: MIT
/*
 * Names PLT stubs "function@plt". Linkers lay stubs out in many ways, so each is known by what it
 * does: it jumps through a slot, and the slot's relocation names the function.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stack/elf_file.h"
#include "stack/elf_symbols.h"

#define STUB_SIZE 16
#define MAX_TABLE_BYTES (16 << 20) /* over half a million stubs */

#ifdef __x86_64__
/* jmp *slot(%rip), perhaps after an endbr64 and a bnd prefix. */
static uint64_t slot_of(const uint8_t *code, uint64_t addr)
{
	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
	int32_t distance;

	at += code[at] == 0xf2;
	if (code[at] != 0xff || code[at + 1] != 0x25)
		return 0;
	memcpy(&distance, code + at + 2, sizeof(distance));
	return addr + at + 2 + sizeof(distance) + distance;
}

#define STUB_ALIGNMENT 16
#else
/* adrp x16, page; ldr x17, [x16, #offset] */
static uint64_t slot_of(const uint8_t *code, uint64_t addr)
{
	uint32_t words[2], pages;

	memcpy(words, code, sizeof(words));
	if ((words[0] & 0x9f00001f) != 0x90000010 || (words[1] & 0xffc003ff) != 0xf9400211)
		return 0;
	pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3);
	return (addr & ~0xfffULL) + (int64_t)(int32_t)(pages << 11) * 2 +
	       (words[1] >> 10 & 0xfff) * sizeof(uint64_t);
}

#define STUB_ALIGNMENT 4
#endif

static int compare_slots(const void *left, const void *right)
{
	const Elf64_Rela *a = left, *b = right;

	return (a->r_offset > b->r_offset) - (a->r_offset < b->r_offset);
}

static const char *function_at(Elf *elf, Elf_Scn *dynsym, const Elf_Data *relocations,
			       uint64_t slot)
{
	const Elf64_Rela *found =
		bsearch(&(Elf64_Rela){ .r_offset = slot }, relocations->d_buf,
			relocations->d_size / sizeof(*found), sizeof(*found), compare_slots);
	GElf_Shdr table;
	GElf_Sym symbol;

	if (!found || !ELF64_R_SYM(found->r_info) || !gelf_getshdr(dynsym, &table) ||
	    !gelf_getsym(elf_getdata(dynsym, NULL), ELF64_R_SYM(found->r_info), &symbol))
		return NULL;
	return elf_file_string(elf, table.sh_link, symbol.st_name);
}

static Elf_Scn *find_table(Elf *elf, const char *name)
{
	Elf_Scn *section = elf_file_section(elf, name);
	GElf_Shdr header;

	return gelf_getshdr(section, &header) && header.sh_size <= MAX_TABLE_BYTES ? section : NULL;
}

void elf_symbols_add_plt(struct symtab *symtab, Elf *elf)
{
	Elf_Scn *stubs = find_table(elf, ".plt.sec") ?: find_table(elf, ".plt");
	Elf_Scn *dynsym = elf_file_section_of_type(elf, SHT_DYNSYM);
	Elf_Data *relocations = elf_getdata(find_table(elf, ".rela.plt"), NULL);
	const Elf_Data *code = elf_rawdata(stubs, NULL);
	char name[SYMBOL_MAX_NAME];
	GElf_Shdr header;

	if (!elf_file_is_native(elf) || !code || !gelf_getshdr(stubs, &header) || !relocations ||
	    !relocations->d_size || relocations->d_type != ELF_T_RELA)
		return;
	qsort(relocations->d_buf, relocations->d_size / sizeof(Elf64_Rela), sizeof(Elf64_Rela),
	      compare_slots);
	for (size_t at = 0; at + STUB_SIZE <= code->d_size; at += STUB_ALIGNMENT) {
		uint64_t slot = slot_of((const uint8_t *)code->d_buf + at, header.sh_addr + at);
		const char *function = slot ? function_at(elf, dynsym, relocations, slot) : NULL;

		if (!function)
			continue;
		snprintf(name, sizeof(name), "%.4000s" PLT_SUFFIX, function);
		if (symtab_add(symtab, header.sh_addr + at, STUB_SIZE, SYMBOL_LOCAL, name,
			       strlen(name)))
			break;
	}
}
