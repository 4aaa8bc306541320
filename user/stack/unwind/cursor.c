// SPDX-License-Identifier: MIT
#include "stack/unwind/cursor.h"

#include <dwarf.h>

#define MAX_OPERANDS 16
/* arm64's rt_sigframe: a siginfo, a ucontext up to its mcontext, and a fault address. */
#define SIGFRAME_REGS_OFFSET (128 + 176 + 8)

static uint64_t code_address(uint64_t signed_address)
{
	return signed_address & ARCH_CODE_MASK;
}

static void arrive(struct cursor *cursor, uint64_t return_address, bool interrupted)
{
	cursor->pc = code_address(return_address);
	cursor->interrupted = interrupted;
	cursor->sp_guessed = false;
	if (!ARCH_LINK_REGISTER)
		cursor->regs[ARCH_RA] = cursor->pc;
}

/*
 * After an arm64 frame record the stack pointer is a guess, right only if the record was at the
 * top of its frame. A caller's own frame pointer is surer: it points at where it was saved.
 */
static uint64_t find_cfa(const struct cursor *cursor, const struct unwind_rule *rule)
{
	for (int i = 0; cursor->sp_guessed && rule->cfa_reg == ARCH_SP && i < rule->nr_saved; i++) {
		if (rule->saved_reg[i] == ARCH_FP)
			return cursor->regs[ARCH_FP] - rule->saved_offset[i];
	}
	return cursor->regs[rule->cfa_reg] + rule->cfa_offset;
}

/* Stacks grow down, so callers are above; only an innermost function may have no frame. */
static bool is_progress(const struct cursor *cursor, uint64_t sp)
{
	return sp > cursor->regs[ARCH_SP] || (sp == cursor->regs[ARCH_SP] && cursor->interrupted);
}

static bool step_by_offsets(struct cursor *cursor, const struct unwind_rule *rule)
{
	bool have_return = ARCH_LINK_REGISTER && cursor->interrupted;
	uint64_t cfa = find_cfa(cursor, rule);

	if (!is_progress(cursor, cfa))
		return false;
	for (int i = 0; i < rule->nr_saved; i++) {
		uint64_t slot = cfa + rule->saved_offset[i];

		/* An epilogue's rules may still name slots that it has popped. */
		if (!cursor_read(cursor, slot, &cursor->regs[rule->saved_reg[i]]) &&
		    slot >= cursor->regs[ARCH_SP])
			return false;
		have_return |= rule->saved_reg[i] == ARCH_RA;
	}
	cursor->regs[ARCH_SP] = cfa;
	arrive(cursor, cursor->regs[ARCH_RA], rule->signal);
	return have_return;
}

/* For the DWARF expressions of signal frames, PLT stubs and realigned stacks. None loops. */
struct machine {
	struct cursor *cursor;
	uint64_t stack[MAX_OPERANDS];
	size_t depth;
	bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MAX_OPERANDS)
		machine->failed = true;
	else
		machine->stack[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
	if (machine->depth)
		return machine->stack[--machine->depth];
	machine->failed = true;
	return 0;
}

static void push_register(struct machine *machine, uint64_t reg, uint64_t offset)
{
	if (reg < ARCH_NR_REGS)
		push(machine, machine->cursor->regs[reg] + offset);
	else
		machine->failed = true;
}

static uint64_t combine(struct machine *machine, uint8_t atom)
{
	uint64_t right = pop(machine), left = pop(machine);

	switch (atom) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		machine->failed = true;
		return 0;
	}
}

static void execute(struct machine *machine, const Dwarf_Op *op, uint64_t cfa)
{
	uint64_t word = 0;

	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, op->atom - DW_OP_lit0);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(machine, op->number);
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_register(machine, op->atom - DW_OP_breg0, op->number);
		break;
	case DW_OP_bregx:
		push_register(machine, op->number, op->number2);
		break;
	case DW_OP_regx:
		push_register(machine, op->number, 0);
		break;
	case DW_OP_call_frame_cfa:
		push(machine, cfa);
		break;
	case DW_OP_plus_uconst:
		push(machine, pop(machine) + op->number);
		break;
	case DW_OP_deref:
		if (!cursor_read(machine->cursor, pop(machine), &word))
			machine->failed = true;
		push(machine, word);
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_stack_value:
		break;
	default:
		push(machine, combine(machine, op->atom));
	}
}

/* Sets @is_value unless the result is the address of the value. */
static bool evaluate(struct cursor *cursor, const Dwarf_Op *ops, size_t count, uint64_t cfa,
		     uint64_t *result, bool *is_value)
{
	struct machine machine = { .cursor = cursor };

	for (size_t i = 0; i < count && !machine.failed; i++) {
		execute(&machine, &ops[i], cfa);
		*is_value = ops[i].atom == DW_OP_stack_value || ops[i].atom == DW_OP_regx;
	}
	*result = pop(&machine);
	return !machine.failed;
}

static bool recover(struct cursor *cursor, Dwarf_Frame *frame, int reg, uint64_t cfa,
		    uint64_t *value)
{
	Dwarf_Op buffer[3], *ops;
	bool is_value;
	size_t count;

	if (dwarf_frame_register(frame, reg, buffer, &ops, &count))
		return false;
	if (!count) {
		*value = reg == ARCH_SP ? cfa : cursor->regs[reg];
		return true;
	}
	return evaluate(cursor, ops, count, cfa, value, &is_value) &&
	       (is_value || cursor_read(cursor, *value, value));
}

static bool step_by_expressions(struct cursor *cursor, const struct unwind_rule *rule)
{
	int return_reg = dwarf_frame_info(rule->frame, NULL, NULL, NULL);
	uint64_t regs[ARCH_NR_REGS], cfa;
	bool is_value;
	Dwarf_Op *ops;
	size_t count;

	if (return_reg < 0 || return_reg >= ARCH_NR_REGS ||
	    dwarf_frame_cfa(rule->frame, &ops, &count) ||
	    !evaluate(cursor, ops, count, 0, &cfa, &is_value))
		return false;
	for (int reg = 0; reg < ARCH_NR_REGS; reg++) {
		if (recover(cursor, rule->frame, reg, cfa, &regs[reg]))
			continue;
		if (reg == return_reg || reg == ARCH_SP)
			return false;
		regs[reg] = cursor->regs[reg];
	}
	/* A signal handler may have run on a stack of its own. */
	if (!rule->signal && !is_progress(cursor, regs[ARCH_SP]))
		return false;
	memcpy(cursor->regs, regs, sizeof(regs));
	arrive(cursor, regs[return_reg], rule->signal);
	return true;
}

/* The kernel saved x0 to x30, sp and pc, in that order. */
static bool step_by_sigcontext(struct cursor *cursor)
{
	uint64_t saved = cursor->regs[ARCH_SP] + SIGFRAME_REGS_OFFSET, pc;

	if (!cursor_read(cursor, saved + sizeof(cursor->regs), &pc))
		return false;
	for (int reg = 0; reg < ARCH_NR_REGS; reg++)
		cursor_read(cursor, saved + reg * sizeof(pc), &cursor->regs[reg]);
	arrive(cursor, pc, true);
	return true;
}

bool cursor_step_by_rule(struct cursor *cursor, const struct unwind_rule *rule)
{
	switch (rule->kind) {
	case RULE_OFFSETS:
		return step_by_offsets(cursor, rule);
	case RULE_GENERAL:
		return step_by_expressions(cursor, rule);
	case RULE_SIGRETURN:
		return step_by_sigcontext(cursor);
	default:
		return false;
	}
}

bool cursor_step_by_frame_pointer(struct cursor *cursor)
{
	uint64_t record = cursor->regs[ARCH_FP], return_address;
	/* Go on arm64 keeps its frame record just below the stack pointer. */
	uint64_t lowest = cursor->regs[ARCH_SP] - (ARCH_LINK_REGISTER ? sizeof(record) : 0);

	if (record < lowest || record % sizeof(record) ||
	    !cursor_read(cursor, record + sizeof(record), &return_address) ||
	    !cursor_read(cursor, record, &cursor->regs[ARCH_FP]))
		return false;
	cursor->regs[ARCH_SP] = record + 2 * sizeof(record);
	arrive(cursor, return_address, false);
	cursor->sp_guessed = ARCH_LINK_REGISTER;
	return true;
}

void cursor_step_to(struct cursor *cursor, uint64_t return_address, uint64_t sp, uint64_t fp)
{
	cursor->regs[ARCH_SP] = sp;
	cursor->regs[ARCH_FP] = fp;
	arrive(cursor, return_address, false);
}

uint64_t cursor_frameless_return(struct cursor *cursor)
{
	uint64_t word = 0;

	if (!ARCH_LINK_REGISTER) {
		cursor_read(cursor, cursor->regs[ARCH_SP], &word);
		return word;
	}
	/* A function that has just made its frame record still has the same address in lr. */
	cursor_read(cursor, cursor->regs[ARCH_FP] + sizeof(word), &word);
	return code_address(word) == code_address(cursor->regs[ARCH_RA])
		       ? 0
		       : code_address(cursor->regs[ARCH_RA]);
}

void cursor_step_frameless(struct cursor *cursor)
{
	arrive(cursor, cursor_frameless_return(cursor), false);
	if (ARCH_LINK_REGISTER)
		cursor->sp_guessed = true; /* it may have locals, though no frame record */
	else
		cursor->regs[ARCH_SP] += sizeof(uint64_t);
}
