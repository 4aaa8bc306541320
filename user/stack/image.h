/* SPDX-License-Identifier: MIT */
/* What naming and unwinding need of one ELF file, all in memory: the file is not touched again. */
#pragma once

#include "stack/build_id.h"
#include "stack/cfi.h"
#include "stack/elf_file.h"
#include "stack/symtab.h"
#include "stack/target.h"

#define IMAGE_MAX_SEGMENTS 16

struct image {
	unsigned int refs;
	uint64_t serial; /* never reused, unlike its address */
	size_t bytes;
	char build_id[BUILD_ID_HEX_SIZE];
	uint64_t entry;
	struct {
		uint64_t offset, size, addr;
	} segments[IMAGE_MAX_SEGMENTS];
	size_t nr_segments;
	struct symtab symtab;
	struct cfi eh_frame, debug_frame;
	/* CPU time beyond what a compiler's output would take. Past a limit they go unused. */
	uint64_t names_overrun_ns, rules_overrun_ns;
	/* Whom it was loaded for. If it is personal, others may not read all that it came from. */
	uid_t uid;
	gid_t gid;
	bool personal;
	void *memory; /* the copy that it was loaded from, if not a file */
};

/* These return NULL for what is not a usable ELF file. @path and @ids lead to a debug file. */
struct image *image_load(int fd, const char *path, const struct target_ids *ids);
/* Our own vDSO, which is that of every 64-bit process. */
struct image *image_load_vdso(void);

struct image *image_get(struct image *image);
void image_put(struct image *image);

/* Whether it may name the stacks of that process. Accepts NULL. */
bool image_suits(const struct image *image, const struct target_ids *ids);
/* The address that the file's tables use for the code at @offset in the file. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *addr);
