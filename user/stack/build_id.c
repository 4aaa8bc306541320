// SPDX-License-Identifier: MIT
#include "stack/build_id.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static void take_note(const GElf_Nhdr *note, const unsigned char *name, const unsigned char *id,
		      char hex[BUILD_ID_HEX_SIZE])
{
	if (note->n_type != NT_GNU_BUILD_ID || note->n_namesz != sizeof(ELF_NOTE_GNU) ||
	    memcmp(name, ELF_NOTE_GNU, note->n_namesz) != 0 ||
	    note->n_descsz > BUILD_ID_HEX_SIZE / 2)
		return;
	for (size_t i = 0; i < note->n_descsz; i++)
		snprintf(hex + 2 * i, 3, "%02x", id[i]);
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
