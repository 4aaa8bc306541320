// SPDX-License-Identifier: MIT
/*
 * Finds Go's table by way of the runtime's moduledata, which also says where the code and the trees
 * of inlined calls are. A stripped file has a symbol for neither, and a C linker may have merged
 * the table into another section. So the moduledata is known by what it points to.
 */
#include <stdlib.h>
#include <unistd.h>

#include "stack/elf/arch.h"
#include "stack/elf/elf_file.h"
#include "stack/elf/go_table.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define MAX_HEADER_BYTES 256 /* with its padding */
#define MAX_CANDIDATES 1024

/* The offsets count from the header's own start. */
struct pclntab_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t nr_functions, nr_files, text_start;
	uint64_t names, units, files, pc_tables, functions;
};

struct slice {
	uint64_t data, length, capacity;
};

struct moduledata {
	uint64_t header;
	struct slice names, units, files, pc_tables, functions, entries;
	uint64_t buckets, min_pc, max_pc, text;
	uint64_t rest[32]; /* which each release rearranges */
};

/* The places of gofunc in that rest. */
#define FUNCTION_DATA_GO_1_18 15
#define FUNCTION_DATA_GO_1_20 17

/* 0 if nothing in the file is loaded at @addr. */
static uint64_t file_offset(Elf *elf, uint64_t addr)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && addr - segment.p_vaddr < segment.p_filesz)
			return segment.p_offset + (addr - segment.p_vaddr);
	}
	return 0;
}

static uint64_t find_function_data(const struct moduledata *module, bool since_1_20)
{
	/* From Go 1.26 it lies in the table, between the functions and their buckets. */
	for (size_t i = FUNCTION_DATA_GO_1_20; i < ARRAY_SIZE(module->rest); i++) {
		if (module->rest[i] > module->functions.data && module->rest[i] < module->buckets)
			return module->rest[i];
	}
	return module->rest[since_1_20 ? FUNCTION_DATA_GO_1_20 : FUNCTION_DATA_GO_1_18];
}

static bool may_be_moduledata(const struct moduledata *module)
{
	return module->names.data - module->header - 1 < MAX_HEADER_BYTES && module->names.length &&
	       module->names.length == module->names.capacity && module->text < module->max_pc;
}

static bool describe_table(struct go_table *table, int fd, Elf *elf,
			   const struct moduledata *module)
{
	uint64_t at = file_offset(elf, module->header);
	struct pclntab_header header;
	bool since_1_20;

	if (pread(fd, &header, sizeof(header), (off_t)at) != sizeof(header) ||
	    (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20) ||
	    header.pointer_size != sizeof(uint64_t) || header.nr_functions > UINT32_MAX ||
	    header.functions != module->functions.data - module->header)
		return false;
	since_1_20 = header.magic == MAGIC_GO_1_20;
	*table = (struct go_table){
		.since_1_20 = since_1_20,
		.instruction_size = header.instruction_size,
		.text = module->text,
		.text_size = module->max_pc - module->text,
		.nr_functions = header.nr_functions,
		.names = at + header.names,
		.units = at + header.units,
		.files = at + header.files,
		.pc_tables = at + header.pc_tables,
		.functions = at + header.functions,
		.function_data = file_offset(elf, find_function_data(module, since_1_20)),
	};
	return true;
}

/* In a position-independent program, a linker may leave the pointers to the relocations alone. */
static void relocate(Elf_Data *data, uint64_t addr, Elf_Data *relocations)
{
	GElf_Rela each;

	for (int i = 0; gelf_getrela(relocations, i, &each); i++) {
		if (GELF_R_TYPE(each.r_info) == ARCH_RELATIVE_RELOCATION &&
		    each.r_offset - addr <= data->d_size - sizeof(each.r_addend))
			memcpy((char *)data->d_buf + (each.r_offset - addr), &each.r_addend,
			       sizeof(each.r_addend));
	}
}

static bool search(struct go_table *table, int fd, Elf *elf, const Elf_Data *data)
{
	struct moduledata module;
	size_t nr_tried = 0;

	for (size_t at = 0; at + sizeof(module) <= data->d_size && nr_tried < MAX_CANDIDATES;
	     at += sizeof(uint64_t)) {
		memcpy(&module, (const char *)data->d_buf + at, sizeof(module));
		if (!may_be_moduledata(&module))
			continue;
		if (describe_table(table, fd, elf, &module))
			return true;
		nr_tried++;
	}
	return false;
}

struct go_table *go_table_load(int fd, Elf *elf, size_t room)
{
	Elf_Scn *section =
		elf_file_section(elf, ".go.module") ?: elf_file_section(elf, ".noptrdata");
	Elf_Scn *relocations = elf_file_section(elf, ".rela.dyn") ?: elf_file_section(elf, ".rela");
	size_t bytes = elf_file_section_bytes(elf, section);
	struct go_table *table;
	GElf_Shdr header;
	Elf_Data *data;

	if (!elf_file_is_native(elf) || bytes < sizeof(struct moduledata) ||
	    bytes + elf_file_section_bytes(elf, relocations) > room)
		return NULL;
	data = elf_rawdata(section, NULL);
	table = data && gelf_getshdr(section, &header) ? malloc(sizeof(*table)) : NULL;
	if (!table)
		return NULL;
	relocate(data, header.sh_addr, elf_getdata(relocations, NULL));
	if (search(table, fd, elf, data) && kept_file_open(&table->file, fd))
		return table;
	free(table);
	return NULL;
}
