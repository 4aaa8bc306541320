// SPDX-License-Identifier: MIT
#include "stack/kernel_build_id.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* sysfs has the bare notes, with no ELF file around them for libelf to open. */
static void read_notes(FILE *file, char hex[BUILD_ID_HEX_SIZE])
{
	unsigned char body[1024];
	Elf64_Nhdr note;

	while (fread(&note, sizeof(note), 1, file) == 1) {
		size_t id = roundup((size_t)note.n_namesz, 4);
		size_t size = id + roundup((size_t)note.n_descsz, 4);

		if (size > sizeof(body) || fread(body, 1, size, file) != size)
			return;
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(body, ELF_NOTE_GNU, note.n_namesz) != 0 ||
		    note.n_descsz > BUILD_ID_HEX_SIZE / 2)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			snprintf(hex + 2 * i, 3, "%02x", body[id + i]);
		return;
	}
}

void kernel_build_id(const char *module, char hex[BUILD_ID_HEX_SIZE])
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
