// SPDX-License-Identifier: MIT
#include "stack/elf/cfi.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stack/elf/elf_file.h"
#include "sys/helper.h"

#define MAX_EXPANSION 64 /* real tables pack to a fifth or so */
/* With no index, one look-up can have libdw build a tree of all entries. */
#define TREE_BYTES_PER_ENTRY 96

/* So that libdw finds no table but the ones that were verified. The names have to stay. */
static bool hide_all_but(Elf *elf, const Elf_Scn *kept, const Elf_Scn *also_kept)
{
	Elf_Scn *section = NULL, *names;
	size_t index = 0;

	elf_getshdrstrndx(elf, &index);
	names = elf_getscn(elf, index);
	while ((section = elf_nextscn(elf, section))) {
		if (section != kept && section != also_kept && section != names)
			elf_file_hide(section);
	}
	return !strstr(elf_file_section_name(elf, names), "_frame");
}

static size_t size_of_names(Elf *elf)
{
	GElf_Shdr header;
	size_t index = 0;

	elf_getshdrstrndx(elf, &index);
	return gelf_getshdr(elf_getscn(elf, index), &header) ? header.sh_size : 0;
}

static bool finish_loading(struct cfi *cfi, const Elf_Data *data, size_t nr_entries, size_t room)
{
	if (!data || !cfi->table) {
		cfi_clear(cfi);
		return true;
	}
	cfi->bytes += data->d_size + size_of_names(cfi->elf);
	if (!cfi->index)
		cfi->bytes += nr_entries * TREE_BYTES_PER_ENTRY;
	if (cfi->bytes > room) {
		cfi_clear(cfi);
		return false;
	}
	elf_cntl(cfi->elf, ELF_C_FDDONE);
	return true;
}

/* Screening a table takes a bit for each of its bytes. */
static size_t verified_bytes(size_t size)
{
	return size + size / NBBY;
}

/* @index has been verified: three words, the last a count, and then that many pairs. */
static void keep_index(struct cfi *cfi, Elf_Scn *index)
{
	const Elf_Data *data = elf_rawdata(index, NULL);
	const int32_t *words = data ? data->d_buf : NULL;
	GElf_Shdr header;

	if (!words || !gelf_getshdr(index, &header))
		return;
	cfi->index = (const void *)&words[3];
	cfi->nr_indexed = words[2];
	cfi->index_addr = header.sh_addr;
}

bool cfi_load_eh_frame(struct cfi *cfi, Elf *elf, size_t room)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".eh_frame") : NULL;
	Elf_Scn *index = section ? elf_file_section(elf, ".eh_frame_hdr") : NULL;
	size_t size = elf_file_section_bytes(elf, section);
	bool fits = verified_bytes(size) + MIN(elf_file_section_bytes(elf, index), size) <= room;
	Elf_Data *data = fits ? elf_rawdata(section, NULL) : NULL;
	size_t nr_entries;
	GElf_Shdr header;

	/* It has less to say of each function than the table has. Even if refused, it is held. */
	if (data && gelf_getshdr(index, &header) && header.sh_size <= data->d_size)
		cfi->bytes = header.sh_size;
	else
		index = NULL;
	cfi->elf = elf;
	nr_entries = data ? cfi_verify_eh_frame(elf, section, &index) : 0;
	if (nr_entries && hide_all_but(elf, section, index)) {
		cfi->table = dwarf_getcfi_elf(elf);
		keep_index(cfi, index);
	}
	return finish_loading(cfi, data, nr_entries, room) && fits;
}

static Elf_Data *inflated(Elf_Scn *section, size_t room, bool *fits)
{
	GElf_Chdr header;
	GElf_Shdr packed;

	if (!gelf_getshdr(section, &packed))
		return NULL;
	*fits = verified_bytes(packed.sh_size) <= room;
	if (*fits && gelf_getchdr(section, &header)) {
		if (header.ch_size > MAX_EXPANSION * packed.sh_size)
			return NULL;
		*fits = packed.sh_size + verified_bytes(header.ch_size) <= room;
		if (*fits && elf_compress(section, 0, 0) < 0)
			return NULL;
	}
	return *fits ? elf_getdata(section, NULL) : NULL;
}

bool cfi_load_debug_frame(struct cfi *cfi, Elf *elf, size_t room)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".debug_frame") : NULL;
	bool fits = true;
	Elf_Data *data = inflated(section, room, &fits);
	size_t nr_entries = data ? cfi_verify_debug_frame(elf, data) : 0;

	cfi->elf = elf;
	/* libdw would also read, and inflate, all other debug sections. */
	if (nr_entries && hide_all_but(elf, section, NULL)) {
		cfi->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
		cfi->table = dwarf_getcfi(cfi->dwarf);
	}
	return finish_loading(cfi, data, nr_entries, room) && fits;
}

void cfi_clear(struct cfi *cfi)
{
	if (cfi->dwarf)
		dwarf_end(cfi->dwarf);
	else
		dwarf_cfi_end(cfi->table);
	elf_end(cfi->elf);
	free(cfi->memory);
	*cfi = (struct cfi){};
}

/* libdw reads only ELF files, so a table travels as one: this, the index if any, and the table. */
struct table_file {
	Elf64_Ehdr header;
	Elf64_Shdr sections[4];
	char names[3][16];
};

/* Returns the contents of the file's section @name, which becomes the last one of @file. */
static Elf_Data *add_section(struct table_file *file, const struct cfi *cfi, const char *name)
{
	Elf_Scn *from = elf_file_section(cfi->elf, name);
	Elf_Data *data = cfi->dwarf ? elf_getdata(from, NULL) : elf_rawdata(from, NULL);
	size_t number = file->header.e_shnum++;
	Elf64_Shdr *to = &file->sections[number];

	*to = (Elf64_Shdr){
		.sh_name = (number - 1) * sizeof(*file->names),
		.sh_type = SHT_PROGBITS,
		.sh_addr = elf64_getshdr(from)->sh_addr,
		.sh_offset = to[-1].sh_offset + to[-1].sh_size,
		.sh_size = data->d_size,
	};
	strncpy(file->names[number - 1], name, sizeof(*file->names) - 1);
	return data;
}

void cfi_send(const struct cfi *cfi, unsigned int output)
{
	struct table_file file = {
		.sections[1] = { .sh_type = SHT_STRTAB,
				 .sh_offset = offsetof(struct table_file, names),
				 .sh_size = sizeof(file.names) },
	};
	Elf_Data *index, *table;

	if (!cfi->table)
		return;
	file.header = *elf64_getehdr(cfi->elf);
	file.header.e_phoff = file.header.e_phnum = 0;
	file.header.e_shoff = offsetof(struct table_file, sections);
	file.header.e_shnum = 2;
	file.header.e_shstrndx = 1;
	index = cfi->index ? add_section(&file, cfi, ".eh_frame_hdr") : NULL;
	table = add_section(&file, cfi, cfi->dwarf ? ".debug_frame" : ".eh_frame");
	helper_send(output, &file, sizeof(file));
	if (index)
		helper_move(output, index->d_buf, index->d_size);
	helper_move(output, table->d_buf, table->d_size);
}

void cfi_receive(struct cfi *cfi, void *bytes, size_t size)
{
	Elf *elf = elf_file_open_memory(bytes, size);

	*cfi = (struct cfi){ .elf = elf, .memory = bytes, .bytes = cfi->bytes };
	if (elf_file_section(elf, ".debug_frame")) {
		cfi->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
		cfi->table = dwarf_getcfi(cfi->dwarf);
	} else if (elf) {
		cfi->table = dwarf_getcfi_elf(elf);
		keep_index(cfi, elf_file_section(elf, ".eh_frame_hdr"));
	}
}

uint64_t cfi_function_start(const struct cfi *cfi, uint64_t addr)
{
	size_t low = 0, high = cfi->nr_indexed;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (cfi->index_addr + cfi->index[middle][0] <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? cfi->index_addr + cfi->index[low - 1][0] : addr;
}
