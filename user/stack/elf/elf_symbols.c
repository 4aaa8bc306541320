// SPDX-License-Identifier: MIT
#include "stack/elf/elf_symbols.h"

#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "array.h"
#include "stack/elf/elf_file.h"
#include "stack/proc/target.h"

#define XZ_STEP_BYTES (64 << 10)
#define MAX_LZMA_MEMORY (128 << 20)
#define STUB_SIZE 16
#define MAX_PLT_BYTES (16 << 20) /* over half a million stubs */
#define SYMBOLS_PER_READ 2048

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

/* Fills in all but the name, if @from is a symbol of code. */
static bool describe_symbol(Elf *elf, const GElf_Shdr *table, const GElf_Sym *from,
			    struct symbol *to)
{
	uint64_t start = from->st_value, end = code_end(elf, from), size = from->st_size;
	bool local = GELF_ST_BIND(from->st_info) == STB_LOCAL;

	if (start >= end)
		return false;
	/* Only a full table shows where a symbol with no size ends: at the next one. */
	if (!size)
		size = table->sh_type == SHT_DYNSYM ? 1 : end - start;
	*to = (struct symbol){ .start = start, .size = MIN(size, UINT32_MAX) };
	to->rank = !from->st_size ? SYMBOL_UNSIZED : local ? SYMBOL_LOCAL : SYMBOL_GLOBAL;
	return true;
}

/* Without its version; 0 if it names no function. */
static size_t name_length(const char *name)
{
	size_t len = strnlen(name, SYMBOL_MAX_NAME);

	if (strchr("$.", name[0]))
		return 0; /* unnamed, or an assembler's mark */
	return (const char *)(memchr(name, '@', len) ?: name + len) - name; /* read@@GLIBC_2.2.5 */
}

static int add_symbol(struct symtab *symtab, Elf *elf, const GElf_Shdr *table, const GElf_Sym *from)
{
	struct symbol symbol;
	const char *name;
	size_t len;

	if (!describe_symbol(elf, table, from, &symbol))
		return 0;
	name = elf_file_string(elf, table->sh_link, from->st_name);
	len = name ? name_length(name) : 0;
	return len ? symtab_add(symtab, symbol.start, symbol.size, symbol.rank, name, len) : 0;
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

/* Without its name, an assembler's mark such as arm64's $x is known by being local and bare. */
static bool may_be_mark(const Elf64_Sym *symbol)
{
	return symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE) && !symbol->st_size;
}

static int read_symbols(struct large_symtab *table, Elf *elf, const GElf_Shdr *header)
{
	Elf64_Sym batch[SYMBOLS_PER_READ];
	int err = 0;

	for (uint64_t at = 0; !err && at < header->sh_size; at += sizeof(batch)) {
		size_t size = MIN(sizeof(batch), header->sh_size - at);

		if (pread(table->file.fd, batch, size, (off_t)(header->sh_offset + at)) !=
		    (ssize_t)size)
			return -EIO;
		for (size_t i = 0; !err && i < size / sizeof(*batch); i++) {
			struct symbol symbol;

			if (may_be_mark(&batch[i]) || batch[i].st_name >= table->names_size ||
			    !describe_symbol(elf, header, &batch[i], &symbol))
				continue;
			symbol.name = batch[i].st_name;
			err = symtab_add_nameless(&table->symtab, &symbol);
		}
	}
	return err;
}

struct large_symtab *large_symtab_load(int fd, Elf *elf, Elf_Scn *section, size_t room)
{
	struct large_symtab *table;
	GElf_Shdr header, names;

	if (gelf_getclass(elf) != ELFCLASS64 || !gelf_getshdr(section, &header) ||
	    !gelf_getshdr(elf_getscn(elf, header.sh_link), &names) ||
	    (header.sh_flags | names.sh_flags) & SHF_COMPRESSED)
		return NULL;
	table = calloc(1, sizeof(*table));
	if (!table)
		return NULL;
	table->names_offset = names.sh_offset;
	table->names_size = MIN(names.sh_size, SYMBOL_MAX_NAME_OFFSET);
	symtab_limit(&table->symtab, room);
	if (!kept_file_open(&table->file, fd) || read_symbols(table, elf, &header)) {
		target_close(table->file.fd);
		table->file.fd = -1;
		large_symtab_free(table);
		return NULL;
	}
	symtab_finish(&table->symtab);
	return table;
}

int large_symtab_name(struct large_symtab *table, struct ratelimit *limit,
		      const struct symbol *symbol, char name[SYMBOL_MAX_NAME + 1])
{
	int err = kept_file_read(&table->file, limit, table->names_offset + symbol->name, name,
				 SYMBOL_MAX_NAME);

	name[name_length(name)] = '\0';
	return err ?: *name ? 0 : -ENOENT;
}

void large_symtab_free(struct large_symtab *table)
{
	if (!table)
		return;
	target_let_go(table->file.fd);
	symtab_clear(&table->symtab);
	free(table);
}

static uint8_t *unxz(const Elf_Data *data, struct symtab *symtab, size_t *size)
{
	lzma_stream stream = { .next_in = data->d_buf, .avail_in = data->d_size };
	lzma_ret ret = lzma_stream_decoder(&stream, MAX_LZMA_MEMORY, 0);
	uint8_t *bytes = NULL;
	size_t capacity = 0;

	/* The decoder keeps a second copy, as its dictionary. */
	while (ret == LZMA_OK && symtab_set_aside(symtab, 2 * (size_t)XZ_STEP_BYTES) &&
	       !array_reserve(bytes, capacity, stream.total_out + XZ_STEP_BYTES)) {
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = XZ_STEP_BYTES;
		ret = lzma_code(&stream, LZMA_FINISH);
	}
	*size = ret == LZMA_STREAM_END ? stream.total_out : 0;
	lzma_end(&stream);
	return bytes;
}

void elf_symbols_add_mini(struct symtab *symtab, Elf *elf)
{
	Elf_Scn *section = elf_file_section(elf, ".gnu_debugdata");
	bool fits = symtab_set_aside(symtab, elf_file_section_bytes(elf, section));
	Elf_Data *data = fits ? elf_rawdata(section, NULL) : NULL;
	uint8_t *bytes;
	size_t size;
	Elf *inner;

	if (!data)
		return;
	bytes = unxz(data, symtab, &size);
	inner = elf_file_open_memory(bytes, size);
	if (inner)
		elf_symbols_add(symtab, inner, SHT_SYMTAB);
	elf_end(inner);
	free(bytes);
}

/*
 * Linkers lay PLT stubs out in many ways, so each is known by what it does: it jumps through a
 * slot, and the slot's relocation names the function.
 */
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

	return gelf_getshdr(section, &header) && header.sh_size <= MAX_PLT_BYTES ? section : NULL;
}

void elf_symbols_add_plt(struct symtab *symtab, Elf *elf)
{
	Elf_Scn *stubs = find_table(elf, ".plt.sec") ?: find_table(elf, ".plt");
	Elf_Scn *dynsym = elf_file_section_of_type(elf, SHT_DYNSYM);
	Elf_Scn *slots = find_table(elf, ".rela.plt");
	/* The relocations count twice, for sorting. */
	bool fits =
		stubs && symtab_set_aside(symtab, elf_file_section_bytes(elf, stubs) +
							  2 * elf_file_section_bytes(elf, slots) +
							  elf_file_section_bytes(elf, dynsym));
	Elf_Data *relocations = fits ? elf_getdata(slots, NULL) : NULL;
	const Elf_Data *code = fits ? elf_rawdata(stubs, NULL) : NULL;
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
