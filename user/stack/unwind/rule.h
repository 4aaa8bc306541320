/* SPDX-License-Identifier: MIT */
/*
 * An unwind rule says, for one instruction, where its caller's registers are. libdw decodes it from
 * a file's table once, and it is then cached in a form that takes a few loads to apply.
 */
#pragma once

#include "stack/elf/image.h"

#define RULE_MAX_SAVED 12
#define RULE_CACHE_BITS 15

enum rule_kind {
	RULE_NONE,
	RULE_OFFSETS,   /* nearly all code: everything is at a fixed offset from one register */
	RULE_GENERAL,   /* left to libdw's frame, and evaluated each time */
	RULE_OUTERMOST, /* there is no caller */
	RULE_SIGRETURN, /* arm64's signal trampoline, which has no table */
};

struct unwind_rule {
	uint8_t kind;
	bool signal; /* the next frame was interrupted, and did not make a call */
	uint8_t cfa_reg;
	uint8_t nr_saved;
	int32_t cfa_offset;
	union {
		struct {
			uint8_t saved_reg[RULE_MAX_SAVED];
			int32_t saved_offset[RULE_MAX_SAVED]; /* from the CFA */
		};
		Dwarf_Frame *frame;
	};
};

/* A general rule may be used only while its table is loaded, but released at any time. */
bool rule_find(const struct cfi *cfi, uint64_t addr, struct unwind_rule *rule);
void rule_release(struct unwind_rule *rule);

struct cached_rule {
	uint64_t image_serial, offset;
	uint32_t into_function; /* how far the offset lies into it; 0 if the table does not say */
	bool in_clone; /* where clone() returns, to its caller or to a thread that has none */
	struct unwind_rule rule;
};

/* Shared by all processes, and of fixed size: a rule replaces whichever was in its slot. */
struct rule_cache {
	struct cached_rule slots[1 << RULE_CACHE_BITS];
};

void rule_cache_fill(struct cached_rule *slot, struct image *image, uint64_t offset);
void rule_cache_clear(struct rule_cache *cache);

/* For the code at @offset in the image's file. Valid until the next call. */
static inline const struct cached_rule *rule_cache_find(struct rule_cache *cache,
							struct image *image, uint64_t offset)
{
	struct cached_rule *slot =
		&cache->slots[hash_bits(offset + (image->serial << 32), RULE_CACHE_BITS)];

	if (slot->image_serial != image->serial || slot->offset != offset)
		rule_cache_fill(slot, image, offset);
	return slot;
}
