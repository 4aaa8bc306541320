// SPDX-License-Identifier: MIT
#include "stack/rule.h"

#include <dwarf.h>
#include <stdlib.h>

#include "stack/arch.h"

static bool fits_offset(Dwarf_Word offset)
{
	return (int64_t)offset == (int32_t)offset;
}

static bool simplify_register(Dwarf_Frame *frame, int reg, struct rule *rule)
{
	Dwarf_Op buffer[3], *ops;
	Dwarf_Word offset = 0;
	size_t count;

	if (dwarf_frame_register(frame, reg, buffer, &ops, &count))
		return false;
	if (!count)
		return true; /* unchanged */
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2)
		return false;
	if (reg == ARCH_SP)
		return count == 2 && ops[1].atom == DW_OP_stack_value;
	if (count == 2) {
		if (ops[1].atom != DW_OP_plus_uconst)
			return false;
		offset = ops[1].number;
	}
	if (rule->nr_saved == RULE_MAX_SAVED || !fits_offset(offset))
		return false;
	rule->saved_reg[rule->nr_saved] = reg;
	rule->saved_offset[rule->nr_saved++] = (int32_t)offset;
	return true;
}

static bool simplify(Dwarf_Frame *frame, struct rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || count != 1 || ops->atom != DW_OP_bregx ||
	    ops->number >= ARCH_NR_REGS || !fits_offset(ops->number2))
		return false;
	rule->cfa_reg = ops->number;
	rule->cfa_offset = (int32_t)ops->number2;
	for (int reg = 0; reg < ARCH_NR_REGS; reg++) {
		if (!simplify_register(frame, reg, rule))
			return false;
	}
	return true;
}

/* libdw tells an undefined register from an unchanged one by the pointer alone. */
static bool is_undefined(Dwarf_Frame *frame, int reg)
{
	Dwarf_Op buffer[3], *ops;
	size_t count;

	return !dwarf_frame_register(frame, reg, buffer, &ops, &count) && !count && ops;
}

bool rule_find(const struct cfi *cfi, uint64_t addr, struct rule *rule)
{
	Dwarf_Frame *frame;
	int return_reg;

	*rule = (struct rule){};
	if (!cfi->table || dwarf_cfi_addrframe(cfi->table, addr, &frame))
		return false;
	return_reg = dwarf_frame_info(frame, NULL, NULL, &rule->signal);
	if (return_reg == ARCH_RA && is_undefined(frame, return_reg)) {
		rule->kind = RULE_OUTERMOST;
	} else if (return_reg == ARCH_RA && simplify(frame, rule)) {
		rule->kind = RULE_OFFSETS;
	} else {
		rule->kind = RULE_GENERAL;
		rule->frame = frame;
		return true;
	}
	free(frame);
	return true;
}

void rule_release(struct rule *rule)
{
	if (rule->kind == RULE_GENERAL)
		free(rule->frame);
	rule->kind = RULE_NONE;
}
