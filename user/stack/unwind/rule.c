// SPDX-License-Identifier: MIT
#include "stack/unwind/rule.h"

#include <dwarf.h>
#include <stdlib.h>

#include "stack/elf/arch.h"
#include "stack/ratelimit.h"

/* glibc leaves the instructions between clone's system call and the new thread's code bare. */
#define CLONE_RETURN_BYTES 8

static bool fits_offset(Dwarf_Word offset)
{
	return (int64_t)offset == (int32_t)offset;
}

static bool simplify_register(Dwarf_Frame *frame, int reg, struct unwind_rule *rule)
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

static bool simplify(Dwarf_Frame *frame, struct unwind_rule *rule)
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

bool rule_find(const struct cfi *cfi, uint64_t addr, struct unwind_rule *rule)
{
	Dwarf_Frame *frame;
	int return_reg;

	*rule = (struct unwind_rule){};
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

void rule_release(struct unwind_rule *rule)
{
	if (rule->kind == RULE_GENERAL)
		free(rule->frame);
	rule->kind = RULE_NONE;
}

static bool is_outermost(const struct image *image, uint64_t addr)
{
	struct unwind_rule rule;
	bool outermost = rule_find(&image->eh_frame, addr, &rule) && rule.kind == RULE_OUTERMOST;

	rule_release(&rule);
	return outermost;
}

/* A signal trampoline's entry ends with its system call, just short of a thread that is in it. */
static bool find_trampoline(const struct image *image, uint64_t addr, struct unwind_rule *rule)
{
	if (rule_find(&image->eh_frame, addr - 1, rule) && rule->signal)
		return true;
	rule_release(rule);
	*rule = (struct unwind_rule){};
	return false;
}

static void search_tables(struct cached_rule *slot, struct image *image, uint64_t addr)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (rule_find(&image->eh_frame, addr, &slot->rule))
		slot->into_function = addr - cfi_function_start(&image->eh_frame, addr);
	else if (!rule_find(&image->debug_frame, addr, &slot->rule) &&
		 !find_trampoline(image, addr, &slot->rule))
		slot->in_clone = is_outermost(image, addr + CLONE_RETURN_BYTES);
	overrun_charge(&image->rules_overrun_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

void rule_cache_fill(struct cached_rule *slot, struct image *image, uint64_t offset)
{
	uint64_t addr;

	rule_release(&slot->rule);
	*slot = (struct cached_rule){ .image_serial = image->serial, .offset = offset };
	if (!image_address(image, offset, &addr))
		return;
	if (image_is_sigreturn(image, addr + 1))
		slot->rule = (struct unwind_rule){ .kind = RULE_SIGRETURN, .signal = true };
	else if (image->rules_overrun_ns < MAX_OVERRUN_NS)
		search_tables(slot, image, addr);
	if (slot->rule.kind == RULE_NONE && image_is_entry_code(image, addr))
		slot->rule.kind = RULE_OUTERMOST;
}

void rule_cache_clear(struct rule_cache *cache)
{
	for (size_t i = 0; i < ARRAY_SIZE(cache->slots); i++) {
		if (cache->slots[i].image_serial)
			rule_release(&cache->slots[i].rule);
	}
}
