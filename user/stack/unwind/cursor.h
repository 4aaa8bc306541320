/* SPDX-License-Identifier: MIT */
/* As in libunwind: one frame's registers in a copied stack, and the ways to step to its caller. */
#pragma once

#include <string.h>

#include "stack/elf/arch.h"
#include "stack/unwind/rule.h"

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

/* Each step returns false if it cannot find the caller. */
bool cursor_step_by_rule(struct cursor *cursor, const struct unwind_rule *rule);
bool cursor_step_by_frame_pointer(struct cursor *cursor);
/* For a runtime that has found the caller's registers itself. */
void cursor_step_to(struct cursor *cursor, uint64_t return_address, uint64_t sp, uint64_t fp);
/* For a function that has pushed nothing, and whose return address is the one below. */
void cursor_step_frameless(struct cursor *cursor);
/* 0 if it cannot be read. */
uint64_t cursor_frameless_return(struct cursor *cursor);
