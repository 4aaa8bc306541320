/* SPDX-License-Identifier: MIT */
/*
 * An image is what unwinding and naming need of one ELF file: its unwind tables and its symbols.
 * It is loaded once for all processes. It lies in memory, but for the names of a very large file,
 * Go's table and DWARF, which are read from the file as stacks need them.
 */
#pragma once

#include "stack/elf/cfi.h"
#include "stack/elf/dwarf_reader.h"
#include "stack/elf/elf_file.h"
#include "stack/elf/elf_symbols.h"
#include "stack/elf/go_table.h"
#include "stack/proc/target.h"
#include "sys/helper.h"

#define IMAGE_MAX_SEGMENTS 16
/* One limit for the symbols and unwind tables of all files, and for all perf maps. */
#define MAX_NAME_MEMORY ((size_t)96 << 20)
/* Kept from large files, or a few of them would leave no room for libc. */
#define SMALL_FILES_MEMORY ((size_t)16 << 20)
#define SMALL_FILE_MEMORY ((size_t)4 << 20)

struct image {
	unsigned int refs;
	uint64_t serial; /* never reused, unlike its address */
	size_t bytes;
	char build_id[BUILD_ID_HEX_SIZE];
	char wanted_id[BUILD_ID_HEX_SIZE]; /* of a debug file that was not found, or "" */
	uint64_t entry;
	struct {
		uint64_t offset, size, addr;
	} segments[IMAGE_MAX_SEGMENTS];
	size_t nr_segments;
	struct symtab symtab;
	/* Each may be NULL. */
	struct large_symtab *large;
	struct go_table *go;
	struct dwarf_reader *dwarf;
	struct cfi eh_frame, debug_frame;
	bool lacked_room; /* for one of its tables */
	/* CPU time beyond what a compiler's output would take. Past a limit they go unused. */
	uint64_t names_overrun_ns, rules_overrun_ns;
	/* Whom it was loaded for. If it is private, others may not read all that it came from. */
	uid_t uid;
	gid_t gid;
	bool is_private;
	void *memory; /* the copy that it was loaded from, if not a file */
};

/*
 * These return NULL for what is not a usable ELF file. @path and @ids lead to a debug file. Tables
 * that would take it past @room, even while they are read, are left out. DWARF is only for @lines.
 */
struct image *image_load(int fd, const char *path, const struct target_ids *ids, size_t room,
			 bool lines);
/* Our own vDSO, which is that of every 64-bit process. */
struct image *image_load_vdso(void);

struct image *image_get(struct image *image);
void image_put(struct image *image);

/* The helper's descriptors of an image's kept files. Any may be -1. */
struct kept_fds {
	int fds[4];
	size_t count;
};

/*
 * Files are loaded in the helper, which then gives the image up to asp. A job that sent no image
 * yields NULL.
 */
struct kept_fds image_send(struct image *image);
struct image *image_receive(const struct helper_job *job);

/* Whether it may name the stacks of that process. Accepts NULL. */
bool image_suits(const struct image *image, const struct target_ids *ids);
/* The address that the file's tables use for the code at @offset in the file. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *addr);
/* The symbol at that address. Sets @name, unless the name is in the file, and then to NULL. */
const struct symbol *image_symbol(const struct image *image, uint64_t addr, const char **name);
/* Whether it is the program's start-up code, or arm64's signal trampoline. Both lack rules. */
bool image_is_entry_code(const struct image *image, uint64_t addr);
bool image_is_sigreturn(const struct image *image, uint64_t addr);

/* What one more file may take, even for a moment, when the others hold @used. */
static inline size_t name_memory_room(size_t used)
{
	size_t left = MAX_NAME_MEMORY - MIN(used, MAX_NAME_MEMORY);

	if (left > SMALL_FILES_MEMORY + SMALL_FILE_MEMORY)
		return left - SMALL_FILES_MEMORY;
	return MIN(left, SMALL_FILE_MEMORY);
}
