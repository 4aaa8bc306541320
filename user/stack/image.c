// SPDX-License-Identifier: MIT
#include "stack/image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "stack/debug_file.h"
#include "stack/elf_symbols.h"

static struct image *image_new(Elf *elf)
{
	struct image *image;
	GElf_Phdr segment;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header))
		return NULL;
	image = calloc(1, sizeof(*image));
	if (!image)
		return NULL;
	image->refs = 1;
	image->entry = header.e_entry;
	build_id_of_elf(elf, image->build_id);
	for (int i = 0; i < header.e_phnum && image->nr_segments < IMAGE_MAX_SEGMENTS; i++) {
		if (!gelf_getphdr(elf, i, &segment) || segment.p_type != PT_LOAD)
			continue;
		image->segments[image->nr_segments].offset = segment.p_offset;
		image->segments[image->nr_segments].size = segment.p_filesz;
		image->segments[image->nr_segments++].addr = segment.p_vaddr;
	}
	return image;
}

static struct image *image_finish(struct image *image)
{
	symtab_finish(&image->symtab);
	image->bytes = sizeof(*image) + symtab_bytes(&image->symtab) + image->eh_frame.bytes +
		       image->debug_frame.bytes;
	return image;
}

static bool add_full_table(struct symtab *symtab, int fd)
{
	Elf *elf = elf_file_open(fd);
	bool found = elf && elf_symbols_add(symtab, elf, SHT_SYMTAB);

	elf_end(elf);
	return found;
}

/* A handle keeps all that was read through it, so each large table gets one of its own. */
struct image *image_load(int fd, const char *path, const struct target_ids *ids)
{
	Elf *elf = elf_file_open(fd);
	struct image *image = image_new(elf);
	int debug_fd = -1;

	if (!image)
		goto out;
	image->uid = ids->uid;
	image->gid = ids->gid;
	elf_symbols_add_plt(&image->symtab, elf);
	if (!add_full_table(&image->symtab, fd)) {
		debug_fd = debug_file_open(elf, path, ids, &image->personal);
		if (!add_full_table(&image->symtab, debug_fd)) {
			elf_symbols_add(&image->symtab, elf, SHT_DYNSYM);
			elf_symbols_add_mini(&image->symtab, elf);
			elf_symbols_add_go(&image->symtab, elf);
		}
	}
	cfi_load_eh_frame(&image->eh_frame, elf_file_open(fd));
	cfi_load_debug_frame(&image->debug_frame, elf_file_open(fd));
	if (!image->debug_frame.table)
		cfi_load_debug_frame(&image->debug_frame, elf_file_open(debug_fd));
	image_finish(image);
out:
	target_close(debug_fd);
	elf_end(elf);
	return image;
}

struct image *image_load_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	size_t size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;
	void *copy = size ? malloc(size) : NULL;
	Elf *elf = copy ? elf_file_open_memory(memcpy(copy, header, size), size) : NULL;
	struct image *image = image_new(elf);

	if (!image) {
		elf_end(elf);
		free(copy);
		return NULL;
	}
	image->memory = copy;
	elf_symbols_add(&image->symtab, elf, SHT_DYNSYM);
	cfi_load_eh_frame(&image->eh_frame, elf);
	return image_finish(image);
}

struct image *image_get(struct image *image)
{
	if (image)
		image->refs++;
	return image;
}

void image_put(struct image *image)
{
	if (!image || --image->refs)
		return;
	symtab_clear(&image->symtab);
	cfi_clear(&image->eh_frame);
	cfi_clear(&image->debug_frame);
	free(image->memory);
	free(image);
}

bool image_suits(const struct image *image, const struct target_ids *ids)
{
	return !image || !image->personal || (image->uid == ids->uid && image->gid == ids->gid);
}

bool image_address(const struct image *image, uint64_t offset, uint64_t *addr)
{
	for (size_t i = 0; i < image->nr_segments; i++) {
		if (offset - image->segments[i].offset < image->segments[i].size) {
			*addr = image->segments[i].addr + (offset - image->segments[i].offset);
			return true;
		}
	}
	return false;
}
