// SPDX-License-Identifier: MIT
/* Function names from MiniDebugInfo, an ELF file packed with xz into a section of another. */
#include <lzma.h>

#include "array.h"
#include "stack/elf_file.h"
#include "stack/elf_symbols.h"

#define MAX_MINI_SIZE (64 << 20)
#define MAX_LZMA_MEMORY (128 << 20)

static uint8_t *unxz(const Elf_Data *data, size_t *size)
{
	lzma_stream stream = { .next_in = data->d_buf, .avail_in = data->d_size };
	lzma_ret ret = lzma_stream_decoder(&stream, MAX_LZMA_MEMORY, 0);
	uint8_t *bytes = NULL;
	size_t capacity = 0;

	while (ret == LZMA_OK && stream.total_out < MAX_MINI_SIZE &&
	       !array_reserve(bytes, capacity, stream.total_out + (64 << 10))) {
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = capacity - stream.total_out;
		ret = lzma_code(&stream, LZMA_FINISH);
	}
	*size = ret == LZMA_STREAM_END ? stream.total_out : 0;
	lzma_end(&stream);
	return bytes;
}

void elf_symbols_add_mini(struct symtab *symtab, Elf *elf)
{
	Elf_Data *data = elf_rawdata(elf_file_section(elf, ".gnu_debugdata"), NULL);
	uint8_t *bytes;
	size_t size;
	Elf *inner;

	if (!data)
		return;
	bytes = unxz(data, &size);
	inner = elf_file_open_memory(bytes, size);
	if (inner)
		elf_symbols_add(symtab, inner, SHT_SYMTAB);
	elf_end(inner);
	free(bytes);
}
