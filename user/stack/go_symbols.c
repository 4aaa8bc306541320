// SPDX-License-Identifier: MIT
/* Function names from the pclntab of Go 1.18 and later. */
#include <string.h>
#include <sys/param.h>

#include "stack/elf_file.h"
#include "stack/elf_symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* The offsets count from the header's own start. */
struct pclntab_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t nr_functions, nr_files, text_start;
	uint64_t names, units, files, pc_tables, functions;
};

/* A function ends where the next entry's begins; one more entry follows the last. */
struct function_entry {
	uint32_t text_offset;
	uint32_t details; /* counts from the first entry */
};

struct function_details {
	uint32_t text_offset;
	uint32_t name;
};

static bool read_at(const Elf_Data *data, uint64_t offset, void *to, size_t size)
{
	if (offset > data->d_size || size > data->d_size - offset)
		return false;
	memcpy(to, (const char *)data->d_buf + offset, size);
	return true;
}

static bool add_function(struct symtab *symtab, const Elf_Data *data,
			 const struct pclntab_header *header, uint64_t index)
{
	struct function_details details;
	struct function_entry entry[2];
	const char *name;
	uint64_t name_at;

	if (!read_at(data, header->functions + index * sizeof(entry[0]), entry, sizeof(entry)) ||
	    !read_at(data, header->functions + entry[0].details, &details, sizeof(details)) ||
	    entry[1].text_offset < entry[0].text_offset)
		return false;
	name_at = header->names + details.name;
	if (name_at >= data->d_size)
		return false;
	name = (const char *)data->d_buf + name_at;
	return !symtab_add(symtab, header->text_start + entry[0].text_offset,
			   entry[1].text_offset - entry[0].text_offset, SYMBOL_GLOBAL, name,
			   strnlen(name, MIN(data->d_size - name_at, SYMBOL_MAX_NAME)));
}

void elf_symbols_add_go(struct symtab *symtab, Elf *elf)
{
	Elf_Scn *section = elf_file_section(elf, ".gopclntab")
				   ?: elf_file_section(elf, ".data.rel.ro.gopclntab");
	Elf_Data *data = elf_rawdata(section, NULL);
	struct pclntab_header header;
	GElf_Shdr text;

	if (!data || !read_at(data, 0, &header, sizeof(header)) || header.pointer_size != 8 ||
	    (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20))
		return;
	/* Where the header does not say, Go's code starts .text, unless C was linked in first. */
	if (!header.text_start) {
		if (elf_file_section(elf, ".eh_frame") ||
		    !gelf_getshdr(elf_file_section(elf, ".text"), &text))
			return;
		header.text_start = text.sh_addr;
	}
	for (uint64_t i = 0; i < header.nr_functions && add_function(symtab, data, &header, i); i++)
		;
}
