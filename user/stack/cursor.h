/* SPDX-License-Identifier: MIT */
/* A position in a copied stack, and the ways to step from it to the caller. */
#pragma once

#include <string.h>

#include "stack/arch.h"
#include "stack/rule.h"

struct cursor {
	uint64_t pc;
	uint64_t regs[ARCH_NR_REGS];
	bool interrupted; /* pc is the next instruction to run, not a return address */
	bool sp_guessed;  /* an arm64 frame record tells only a lower bound */
	bool ran_out;     /* the last failed read was past the end of the copy */
	const uint8_t *bytes;
	uint64_t base, size;
};

static inline bool cursor_read(struct cursor *cursor, uint64_t addr, uint64_t *word)
{
	uint64_t at = addr - cursor->base;

	if (at >= cursor->size || cursor->size - at < sizeof(*word)) {
		/* Far beyond any stack, it is a wild pointer rather than more of the same. */
		cursor->ran_out = at < cursor->size + (8 << 20);
		return false;
	}
	memcpy(word, cursor->bytes + at, sizeof(*word));
	return true;
}

/* Each step returns false if it loses the trail. */
bool cursor_step_by_rule(struct cursor *cursor, const struct rule *rule);
bool cursor_step_by_frame_pointer(struct cursor *cursor);
/* For a function that has pushed nothing, and whose return address is the one below. */
void cursor_step_frameless(struct cursor *cursor);
/* 0 if it cannot be read. */
uint64_t cursor_frameless_return(struct cursor *cursor);

/* Evaluates a DWARF expression. Sets @is_value unless the result is a value's address. */
bool cursor_evaluate(struct cursor *cursor, const Dwarf_Op *ops, size_t count, uint64_t cfa,
		     uint64_t *result, bool *is_value);
