// SPDX-License-Identifier: MIT
#include "stack/elf/elf_file.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "stack/elf/arch.h"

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

static Elf *hide_large_sections(Elf *elf)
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
	return hide_large_sections(elf_begin(fd, ELF_C_READ, NULL));
}

Elf *elf_file_open_memory(void *bytes, size_t size)
{
	if (size < sizeof(union header) || !is_plausible(bytes))
		return NULL;
	elf_version(EV_CURRENT);
	return hide_large_sections(elf_memory(bytes, size));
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

static size_t size_of(Elf_Scn *section)
{
	GElf_Shdr header;

	return gelf_getshdr(section, &header) ? MIN(header.sh_size, UINT32_MAX) : 0;
}

size_t elf_file_section_bytes(Elf *elf, Elf_Scn *section)
{
	GElf_Shdr header;

	if (gelf_getshdr(section, &header) &&
	    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
		return size_of(section) + size_of(elf_getscn(elf, header.sh_link));
	return size_of(section);
}

void build_id_of_bytes(const unsigned char *id, size_t size, char hex[BUILD_ID_HEX_SIZE])
{
	for (size_t i = 0; size <= BUILD_ID_HEX_SIZE / 2 && i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id[i]);
}

static void take_note(const GElf_Nhdr *note, const unsigned char *name, const unsigned char *id,
		      char hex[BUILD_ID_HEX_SIZE])
{
	if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof(ELF_NOTE_GNU) &&
	    !memcmp(name, ELF_NOTE_GNU, note->n_namesz))
		build_id_of_bytes(id, note->n_descsz, hex);
}

static void read_section(Elf_Data *notes, char hex[BUILD_ID_HEX_SIZE])
{
	size_t at = 0, name, id;
	GElf_Nhdr note;

	while (notes && (at = gelf_getnote(notes, at, &note, &name, &id))) {
		const unsigned char *bytes = notes->d_buf;

		take_note(&note, bytes + name, bytes + id, hex);
	}
}

void build_id_of_elf(Elf *elf, char hex[BUILD_ID_HEX_SIZE])
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	hex[0] = '\0';
	while (!hex[0] && (section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			read_section(elf_getdata(section, NULL), hex);
	}
}

/* sysfs has the bare notes, with no ELF file around them for libelf to open. */
static void read_notes(FILE *file, char hex[BUILD_ID_HEX_SIZE])
{
	unsigned char body[1024];
	Elf64_Nhdr note;

	while (!hex[0] && fread(&note, sizeof(note), 1, file) == 1) {
		size_t id = roundup((size_t)note.n_namesz, 4);
		size_t size = id + roundup((size_t)note.n_descsz, 4);

		if (size > sizeof(body) || fread(body, 1, size, file) != size)
			return;
		take_note(&note, body, body + id, hex);
	}
}

void build_id_of_kernel(const char *module, char hex[BUILD_ID_HEX_SIZE])
{
	char path[PATH_MAX] = "/sys/kernel/notes";
	FILE *file;

	hex[0] = '\0';
	if (module)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);
	file = fopen(path, "re");
	if (!file)
		return;
	read_notes(file, hex);
	fclose(file);
}
