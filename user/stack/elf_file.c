// SPDX-License-Identifier: MIT
#include "stack/elf_file.h"

#include <string.h>
#include <unistd.h>

#include "stack/arch.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_NOTE_SECTION 4096
#define MAX_SECTION_NAMES (1 << 20)

union header {
	Elf32_Ehdr narrow;
	Elf64_Ehdr wide;
};

/* libelf allocates by these counts at once. No sections but an offset means "very many". */
static bool is_plausible(const union header *header)
{
	bool wide = header->wide.e_ident[EI_CLASS] == ELFCLASS64;
	size_t segments = wide ? header->wide.e_phnum : header->narrow.e_phnum;
	size_t sections = wide ? header->wide.e_shnum : header->narrow.e_shnum;
	size_t offset = wide ? header->wide.e_shoff : header->narrow.e_shoff;

	return !memcmp(header, ELFMAG, SELFMAG) && header->wide.e_ident[EI_DATA] == ELFDATA2LSB &&
	       segments <= MAX_SEGMENTS && sections <= MAX_SECTIONS && (sections || !offset);
}

void elf_file_hide(Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return;
	header.sh_type = SHT_NOBITS;
	header.sh_name = UINT32_MAX;
	gelf_update_shdr(section, &header);
}

static bool is_too_large(const GElf_Shdr *header, bool has_section_names)
{
	if (has_section_names && header->sh_size > MAX_SECTION_NAMES)
		return true;
	if (header->sh_type == SHT_NOTE)
		return header->sh_size > MAX_NOTE_SECTION;
	if (header->sh_type == SHT_STRTAB && header->sh_flags & SHF_COMPRESSED)
		return true; /* libelf would inflate it unasked */
	return header->sh_size > ELF_MAX_SECTION;
}

static Elf *fence(Elf *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t names = 0;

	if (elf_kind(elf) != ELF_K_ELF) {
		elf_end(elf);
		return NULL;
	}
	elf_getshdrstrndx(elf, &names);
	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) &&
		    is_too_large(&header, elf_ndxscn(section) == names))
			elf_file_hide(section);
	}
	return elf;
}

Elf *elf_file_open(int fd)
{
	union header header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || !is_plausible(&header))
		return NULL;
	elf_version(EV_CURRENT);
	return fence(elf_begin(fd, ELF_C_READ, NULL));
}

Elf *elf_file_open_memory(void *bytes, size_t size)
{
	if (size < sizeof(union header) || !is_plausible(bytes))
		return NULL;
	elf_version(EV_CURRENT);
	return fence(elf_memory(bytes, size));
}

bool elf_file_is_native(Elf *elf)
{
	const Elf64_Ehdr *header = elf64_getehdr(elf);

	return header && header->e_machine == ARCH_MACHINE;
}

/* In a table that does not end in a NUL, libelf would search for one at every call. */
const char *elf_file_string(Elf *elf, size_t table, size_t offset)
{
	GElf_Shdr header;

	if (!gelf_getshdr(elf_getscn(elf, table), &header) ||
	    !elf_strptr(elf, table, header.sh_size - 1))
		return NULL;
	return elf_strptr(elf, table, offset);
}

const char *elf_file_section_name(Elf *elf, Elf_Scn *section)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(section, &header))
		return "";
	return elf_file_string(elf, names, header.sh_name) ?: "";
}

static GElf_Word section_type(Elf_Scn *section)
{
	GElf_Shdr header;

	return gelf_getshdr(section, &header) ? header.sh_type : SHT_NOBITS;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(elf, section))) {
		if (!strcmp(elf_file_section_name(elf, section), name))
			return section_type(section) == SHT_NOBITS ? NULL : section;
	}
	return NULL;
}

Elf_Scn *elf_file_section_of_type(Elf *elf, GElf_Word type)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(elf, section)) && section_type(section) != type)
		;
	return section;
}
