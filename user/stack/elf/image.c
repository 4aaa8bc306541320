// SPDX-License-Identifier: MIT
#include "stack/elf/image.h"

#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <unistd.h>

#include "stack/elf/debug_file.h"
#include "stack/elf/elf_file.h"
#include "stack/proc/target.h"

#define ENTRY_CODE_BYTES 96
#define MAX_SMALL_TABLE_BYTES ((size_t)16 << 20)

enum output {
	IMAGE,
	SYMBOLS,
	NAMES,
	LARGE,
	LARGE_SYMBOLS,
	EH_FRAME,
	DEBUG_FRAME,
	GO_TABLE,
	DWARF_READER,
};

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

static size_t bytes_of(const struct image *image)
{
	return sizeof(*image) + symtab_bytes(&image->symtab) + image->eh_frame.bytes +
	       image->debug_frame.bytes + go_table_bytes(image->go) +
	       (image->large ? symtab_bytes(&image->large->symtab) : 0);
}

static size_t room_left(const struct image *image, size_t room)
{
	return room - MIN(bytes_of(image), room);
}

/* Part of a table is worse than none: a symbol with no size would cover those left out. */
static void add_symbols(struct image *image, int fd, size_t room,
			void (*add)(struct symtab *symtab, Elf *elf))
{
	struct symtab *symtab = &image->symtab;
	Elf *elf = elf_file_open(fd);
	size_t before = symtab->count;

	symtab_limit(symtab, symtab_bytes(symtab) + room_left(image, room));
	if (elf)
		add(symtab, elf);
	elf_end(elf);
	image->lacked_room |= symtab->overflowed;
	if (symtab->overflowed)
		symtab_truncate(symtab, before);
}

static bool add_small_table(struct image *image, Elf *elf, GElf_Word type, size_t room)
{
	struct symtab *symtab = &image->symtab;
	size_t before = symtab->count;

	symtab_limit(symtab, symtab_bytes(symtab) + room);
	if (elf_symbols_add(symtab, elf, type) && !symtab->overflowed)
		return true;
	image->lacked_room |= symtab->overflowed;
	symtab_truncate(symtab, before);
	return false;
}

static bool add_table(struct image *image, int fd, GElf_Word type, size_t room)
{
	Elf *elf = elf_file_open(fd);
	Elf_Scn *section = elf_file_section_of_type(elf, type);
	size_t bytes = elf_file_section_bytes(elf, section), left = room_left(image, room);
	bool added = false;

	if (section && bytes <= MIN(MAX_SMALL_TABLE_BYTES, left / 4)) {
		added = add_small_table(image, elf, type, left - bytes);
	} else if (section) {
		image->large = large_symtab_load(fd, elf, section, left);
		added = image->large;
		image->lacked_room |= !added;
	}
	elf_end(elf);
	return added;
}

static void add_rules(struct image *image, struct cfi *cfi, int fd, size_t room,
		      bool (*load)(struct cfi *cfi, Elf *elf, size_t room))
{
	if (!cfi->table && !load(cfi, elf_file_open(fd), room_left(image, room)))
		image->lacked_room = true;
}

static void add_go_table(struct image *image, int fd, size_t room)
{
	Elf *elf = elf_file_open(fd);

	image->go = go_table_load(fd, elf, room_left(image, room));
	elf_end(elf);
	if (bytes_of(image) <= room || !image->go)
		return;
	close(image->go->file.fd);
	free(image->go);
	image->go = NULL;
	image->lacked_room = true;
}

static void want_debug_file(struct image *image, const char *build_id)
{
	/* No server has anything to add to Go's own table. */
	if (!image->go)
		memcpy(image->wanted_id, build_id, sizeof(image->wanted_id));
}

static void add_dwarf(struct image *image, int fd, const struct target_ids *ids)
{
	char shared_id[BUILD_ID_HEX_SIZE];
	Elf *elf = elf_file_open(fd);
	int shared_fd = debug_file_open_shared(elf, ids, shared_id, &image->is_private);

	if (shared_fd < 0 && *shared_id)
		want_debug_file(image, shared_id);
	image->dwarf = dwarf_reader_new(fd, shared_fd);
	target_close(shared_fd);
	elf_end(elf);
}

static void find_dwarf(struct image *image, Elf *elf, int fd, const char *path,
		       const struct target_ids *ids)
{
	int debug_fd = -1;

	if (!debug_file_has_dwarf(elf))
		fd = debug_fd =
			debug_file_open(elf, path, ids, debug_file_has_dwarf, &image->is_private);
	if (fd >= 0)
		add_dwarf(image, fd, ids);
	else
		want_debug_file(image, image->build_id);
	target_close(debug_fd);
}

/*
 * A handle keeps all that was read through it, so each table gets one of its own. The most useful
 * tables come first, in case room runs out.
 */
struct image *image_load(int fd, const char *path, const struct target_ids *ids, size_t room,
			 bool lines)
{
	Elf *elf = elf_file_open(fd);
	struct image *image = image_new(elf);
	int debug_fd = -1;

	if (!image)
		goto out;
	image->uid = ids->uid;
	image->gid = ids->gid;
	add_rules(image, &image->eh_frame, fd, room, cfi_load_eh_frame);
	add_go_table(image, fd, room);
	if (!add_table(image, fd, SHT_SYMTAB, room)) {
		debug_fd =
			debug_file_open(elf, path, ids, debug_file_has_symbols, &image->is_private);
		if (debug_fd < 0)
			want_debug_file(image, image->build_id);
		if (!add_table(image, debug_fd, SHT_SYMTAB, room)) {
			add_table(image, fd, SHT_DYNSYM, room);
			add_symbols(image, fd, room, elf_symbols_add_mini);
		}
	}
	add_symbols(image, fd, room, elf_symbols_add_plt);
	/* Sorting takes room too, which the tables that follow must not have. */
	symtab_finish(&image->symtab);
	add_rules(image, &image->debug_frame, fd, room, cfi_load_debug_frame);
	add_rules(image, &image->debug_frame, debug_fd, room, cfi_load_debug_frame);
	if (lines)
		find_dwarf(image, elf, fd, path, ids);
	image->bytes = bytes_of(image);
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
	symtab_finish(&image->symtab);
	cfi_load_eh_frame(&image->eh_frame, elf, SIZE_MAX);
	image->bytes = bytes_of(image);
	return image;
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
	large_symtab_free(image->large);
	go_table_free(image->go);
	dwarf_reader_free(image->dwarf);
	cfi_clear(&image->eh_frame);
	cfi_clear(&image->debug_frame);
	free(image->memory);
	free(image);
}

/* So that freeing the helper's copy of the image leaves it open. */
static void hand_over(struct kept_file *file, struct kept_fds *kept)
{
	kept->fds[kept->count++] = file->fd;
	file->fd = -1;
}

struct kept_fds image_send(struct image *image)
{
	struct large_symtab *large = image->large;
	struct symtab *symtab = &image->symtab;
	struct kept_fds kept = {};

	helper_send(IMAGE, image, sizeof(*image));
	helper_move(SYMBOLS, symtab->symbols, symtab->count * sizeof(struct symbol));
	helper_move(NAMES, symtab->names, symtab->names_size);
	if (large) {
		helper_send(LARGE, large, sizeof(*large));
		helper_move(LARGE_SYMBOLS, large->symtab.symbols,
			    large->symtab.count * sizeof(struct symbol));
		hand_over(&large->file, &kept);
	}
	cfi_send(&image->eh_frame, EH_FRAME);
	cfi_send(&image->debug_frame, DEBUG_FRAME);
	if (image->go) {
		helper_send(GO_TABLE, image->go, sizeof(*image->go));
		hand_over(&image->go->file, &kept);
	}
	if (image->dwarf) {
		helper_send(DWARF_READER, image->dwarf, sizeof(*image->dwarf));
		hand_over(&image->dwarf->file, &kept);
		hand_over(&image->dwarf->shared, &kept);
	}
	image_put(image);
	return kept;
}

/* Each pointer in the image is still the helper's. */
struct image *image_receive(const struct helper_job *job)
{
	const struct helper_output *outputs = job->outputs;
	struct image *image = outputs[IMAGE].bytes;

	if (!image)
		return NULL;
	image->symtab.symbols = outputs[SYMBOLS].bytes;
	image->symtab.names = outputs[NAMES].bytes;
	image->symtab.capacity = image->symtab.names_capacity = 0;
	image->large = outputs[LARGE].bytes;
	if (image->large) {
		image->large->symtab.symbols = outputs[LARGE_SYMBOLS].bytes;
		image->large->symtab.names = NULL;
		image->large->symtab.capacity = image->large->symtab.names_capacity = 0;
	}
	image->go = outputs[GO_TABLE].bytes;
	image->dwarf = outputs[DWARF_READER].bytes;
	cfi_receive(&image->eh_frame, outputs[EH_FRAME].bytes, outputs[EH_FRAME].size);
	cfi_receive(&image->debug_frame, outputs[DEBUG_FRAME].bytes, outputs[DEBUG_FRAME].size);
	return image;
}

bool image_suits(const struct image *image, const struct target_ids *ids)
{
	return !image || !image->is_private || (image->uid == ids->uid && image->gid == ids->gid);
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

const struct symbol *image_symbol(const struct image *image, uint64_t addr, const char **name)
{
	const struct symbol *symbol = symtab_find(&image->symtab, addr);

	*name = symbol ? symtab_name(&image->symtab, symbol) : NULL;
	return symbol || !image->large ? symbol : symtab_find(&image->large->symtab, addr);
}

bool image_is_entry_code(const struct image *image, uint64_t addr)
{
	const struct symbol *symbol;
	const char *name;

	if (!image->entry || addr - image->entry >= ENTRY_CODE_BYTES)
		return false;
	symbol = image_symbol(image, addr, &name);
	return name ? strstr(name, "_start") != NULL : !symbol || symbol->start == image->entry;
}

bool image_is_sigreturn(const struct image *image, uint64_t addr)
{
	const char *name;

	return image->memory && image_symbol(image, addr, &name) && name &&
	       !strcmp(name, "__kernel_rt_sigreturn");
}
