// SPDX-License-Identifier: MIT
#include "stack/cfi.h"

#include <string.h>
#include <sys/param.h>

#include "stack/cfi_screen.h"
#include "stack/elf_file.h"

#define MAX_EXPANSION 64 /* real tables pack to a fifth or so */
/* With no index, one look-up can have libdw build a tree of all entries. */
#define TREE_BYTES_PER_ENTRY 96

/* So that libdw finds no table but the ones that were screened. The names have to stay. */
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

static void finish_loading(struct cfi *cfi, const Elf_Data *data, size_t nr_entries)
{
	if (!data || !cfi->table) {
		cfi_clear(cfi);
		return;
	}
	cfi->bytes += data->d_size + size_of_names(cfi->elf);
	if (!cfi->index)
		cfi->bytes += nr_entries * TREE_BYTES_PER_ENTRY;
	elf_cntl(cfi->elf, ELF_C_FDDONE);
}

/* @index has been screened: three words, the last a count, and then that many pairs. */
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

void cfi_load_eh_frame(struct cfi *cfi, Elf *elf)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".eh_frame") : NULL;
	Elf_Scn *index = section ? elf_file_section(elf, ".eh_frame_hdr") : NULL;
	Elf_Data *data = elf_rawdata(section, NULL);
	size_t nr_entries;
	GElf_Shdr header;

	/* It has less to say of each function than the table has. Even if refused, it is held. */
	if (data && gelf_getshdr(index, &header) && header.sh_size <= data->d_size)
		cfi->bytes = header.sh_size;
	else
		index = NULL;
	cfi->elf = elf;
	nr_entries = data ? cfi_screen_eh_frame(elf, section, &index) : 0;
	if (nr_entries && hide_all_but(elf, section, index)) {
		cfi->table = dwarf_getcfi_elf(elf);
		keep_index(cfi, index);
	}
	finish_loading(cfi, data, nr_entries);
}

static Elf_Data *inflated(Elf_Scn *section)
{
	GElf_Chdr header;
	GElf_Shdr packed;

	if (gelf_getshdr(section, &packed) && gelf_getchdr(section, &header) &&
	    (header.ch_size > MIN(ELF_MAX_SECTION, MAX_EXPANSION * packed.sh_size) ||
	     elf_compress(section, 0, 0) < 0))
		return NULL;
	return elf_getdata(section, NULL);
}

void cfi_load_debug_frame(struct cfi *cfi, Elf *elf)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".debug_frame") : NULL;
	Elf_Data *data = inflated(section);
	size_t nr_entries = data ? cfi_screen_debug_frame(elf, data) : 0;

	cfi->elf = elf;
	/* libdw would also read, and inflate, all other debug sections. */
	if (nr_entries && hide_all_but(elf, section, NULL)) {
		cfi->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
		cfi->table = dwarf_getcfi(cfi->dwarf);
	}
	finish_loading(cfi, data, nr_entries);
}

void cfi_clear(struct cfi *cfi)
{
	if (cfi->dwarf)
		dwarf_end(cfi->dwarf);
	else
		dwarf_cfi_end(cfi->table);
	elf_end(cfi->elf);
	*cfi = (struct cfi){};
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
