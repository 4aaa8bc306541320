// SPDX-License-Identifier: MIT
#include "stack/runtime/hotspot/prologue.h"

#include "array.h"
#include "stack/elf/arch.h"
#include "util.h"

#define RECORD_SIZE 16
/* Between the end of a frame and the jump to its caller. */
#define MAX_TAIL_INSTRUCTIONS 8

/* Bytes that only look like a prologue could overlap a real one, so rows never go back. */
static void add_row(struct code_scan *scan, struct frame_row row)
{
	if (scan->nr_rows && scan->rows[scan->nr_rows - 1].offset > row.offset)
		return;
	scan->err = scan->err ?: array_reserve(scan->rows, scan->capacity, scan->nr_rows + 1);
	if (!scan->err)
		scan->rows[scan->nr_rows++] = row;
}

static void set_state(struct code_scan *scan, size_t offset, enum frame_state state)
{
	add_row(scan,
		(struct frame_row){ .offset = offset, .state = state, .return_reg = ARCH_RA });
}

/* Only checks come before the first prologue. A later one is an entry into a running loop. */
static void begin_prologue(struct code_scan *scan, size_t offset)
{
	set_state(scan, scan->nr_rows ? offset : 0, FRAME_ABSENT);
}

/* 0 past the end. */
static uint32_t u32_at(const struct code_scan *scan, size_t offset)
{
	uint32_t value = 0;

	if (offset + sizeof(value) <= scan->size)
		memcpy(&value, scan->code + offset, sizeof(value));
	return value;
}

#if defined(__x86_64__)

enum {
	RAX = 0,
	RBX = 3,
	RDI = 5,
	R11 = 11,
	R13 = 13
};

/* In these patterns, ? is any byte. */
#define BANG_STACK "\x89\x84\x24????" /* mov %eax,-N(%rsp) */
#define REX_W "\x48"                  /* begins SUB_RSP and ADD_RSP */
#define PUSH_RAX "\x50"
#define PUSH_RBP "\x55"
#define PUSH_R13 "\x41\x55"
#define POP_RBP "\x5d"
#define POP_RDI "\x5f"
#define POP_R13 "\x41\x5d"
#define LEAVE "\xc9"
#define RET "\xc3"
#define JMP "\xe9????"
#define JMP_RDI "\xff\xe7"
#define JMP_R13 "\x41\xff\xe5"
#define MOV_RSP_RBP "\x48\x8b\xec"
#define MOV_RBX_RSP "\x48\x8b\xe3"
#define MOV_R11_RSP "\x49\x8b\xe3"
#define CLEAR_THREAD_FLAG "\x41\xc6\x87?????" /* movb $0,N(%r15) */
/* These two take an operand of one byte or four. */
#define SUB_RSP "\x48\x83\xec", "\x48\x81\xec"
#define ADD_RSP "\x48\x83\xc4", "\x48\x81\xc4"
#define SAVE_RBP "\x48\x89\x6c\x24", "\x48\x89\xac\x24" /* mov %rbp,N(%rsp) */
#define MAX_LEAVING_BYTES 48

/* Moves past @pattern, if it is at the offset. */
static bool take(const struct code_scan *scan, size_t *offset, const char *pattern)
{
	size_t at = *offset;

	for (; *pattern; pattern++, at++) {
		if (at >= scan->size || (*pattern != '?' && (uint8_t)*pattern != scan->code[at]))
			return false;
	}
	*offset = at;
	return true;
}

static bool take_with(const struct code_scan *scan, size_t *offset, const char *with_byte,
		      const char *with_word, uint32_t operand)
{
	size_t at = *offset;

	if (take(scan, &at, with_byte) && at < scan->size && scan->code[at] == operand)
		*offset = at + 1;
	else if (at == *offset && take(scan, &at, with_word) && u32_at(scan, at) == operand)
		*offset = at + sizeof(operand);
	else
		return false;
	return true;
}

/* The poll for a safepoint, or the check for an exception, that comes before a return. */
static bool take_check(const struct code_scan *scan, size_t *offset)
{
	static const char *const checks[] = {
		"\x49\x3b\x67?",  "\x49\x3b\xa7????",  /* cmp N(%r15),%rsp */
		"\x4d\x8b\x57?",  "\x4d\x8b\x97????",  /* mov N(%r15),%r10 */
		"\x49\x83\x7f??", "\x49\x81\x7f?????", /* cmpq $0,N(%r15) */
		"\x0f\x87????",   "\x0f\x85????",      /* ja, jne */
		"\x41\x85\x02",                        /* test %eax,(%r10) */
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (take(scan, offset, checks[i]))
			return true;
	}
	return false;
}

static bool take_tail(const struct code_scan *scan, size_t *offset)
{
	for (size_t i = 0; i < MAX_TAIL_INSTRUCTIONS && take_check(scan, offset); i++)
		;
	return take(scan, offset, RET) || take(scan, offset, JMP);
}

static void match_prologue(struct code_scan *scan, size_t start, uint32_t locals)
{
	size_t at = start, middle;

	if (take(scan, &at, BANG_STACK PUSH_RBP)) {
		middle = at;
		take(scan, &at, MOV_RSP_RBP);
		if (locals && !take_with(scan, &at, SUB_RSP, locals))
			return;
		begin_prologue(scan, start);
		set_state(scan, middle, FRAME_RECORD_ONLY);
		set_state(scan, at, FRAME_BUILT);
	} else if (take_with(scan, &at, SUB_RSP, locals + sizeof(uint64_t))) {
		middle = at;
		if (!take_with(scan, &at, SAVE_RBP, locals) &&
		    (locals || !take(scan, &at, "\x48\x89\x2c\x24")))
			return;
		begin_prologue(scan, start);
		set_state(scan, middle, FRAME_UNSAVED);
		set_state(scan, at, FRAME_BUILT);
	}
}

static void match_epilogue(struct code_scan *scan, size_t at, uint32_t locals)
{
	size_t pop = at, gone;

	if (!take(scan, &at, LEAVE)) {
		if (locals && !take_with(scan, &at, ADD_RSP, locals))
			return;
		pop = at;
		if (!take(scan, &at, POP_RBP))
			return;
	}
	gone = at;
	if (!take_tail(scan, &at))
		return;
	if (scan->code[pop] == (uint8_t)*POP_RBP)
		set_state(scan, pop, FRAME_RECORD_ONLY);
	set_state(scan, gone, FRAME_ABSENT);
	set_state(scan, at, FRAME_BUILT);
}

/* Most bytes begin neither a prologue nor an epilogue. */
static bool may_begin_match(uint8_t byte)
{
	return byte == (uint8_t)*BANG_STACK || byte == (uint8_t)*REX_W || byte == (uint8_t)*LEAVE ||
	       byte == (uint8_t)*POP_RBP;
}

void scan_compiled(struct code_scan *scan, uint32_t frame_size)
{
	for (size_t at = 0; at < scan->size; at++) {
		if (!may_begin_match(scan->code[at]))
			continue;
		match_prologue(scan, at, frame_size - RECORD_SIZE);
		match_epilogue(scan, at, frame_size - RECORD_SIZE);
	}
}

static void match_entry(struct code_scan *scan, size_t at)
{
	if (!take(scan, &at, PUSH_RAX PUSH_RBP MOV_RSP_RBP PUSH_R13))
		return;
	add_row(scan, (struct frame_row){ at - strlen(PUSH_R13), FRAME_LINKED, R13, RAX });
	set_state(scan, at, FRAME_BUILT);
}

static void match_exit(struct code_scan *scan, size_t at)
{
	struct frame_row row = { at + strlen(LEAVE), FRAME_LEAVING, R11, RDI };

	if (!take(scan, &at, LEAVE))
		return;
	take(scan, &at, CLEAR_THREAD_FLAG);
	if (!take(scan, &at, POP_RDI MOV_R11_RSP JMP_RDI)) {
		if (!take(scan, &at, POP_R13 MOV_RBX_RSP))
			return;
		while (!take(scan, &at, JMP_R13) && !take(scan, &at, PUSH_R13 RET)) {
			if (++at > row.offset + MAX_LEAVING_BYTES)
				return;
		}
		row.sp_reg = RBX;
		row.return_reg = R13;
	}
	add_row(scan, row);
	set_state(scan, at, FRAME_BUILT);
}

void scan_codelet(struct code_scan *scan, size_t start, size_t end, bool is_method_entry)
{
	add_row(scan, (struct frame_row){ start, is_method_entry ? FRAME_ENTERING : FRAME_BUILT,
					  R13, RAX });
	for (size_t at = start; at < end; at++) {
		match_entry(scan, at);
		match_exit(scan, at);
	}
}

#else

#define INSTRUCTION sizeof(uint32_t)
#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define SAVE_RECORD(offset) (0xa9007bfd | (offset) / 8 << 15)
#define SUB_SP(bytes) (0xd10003ff | (bytes) << 10)
#define ADD_SP(bytes) (0x910003ff | (bytes) << 10)
#define MAX_IMMEDIATE 4095
#define SET_FP(offset) (0x910003fd | (offset) << 10)
#define MOV_X8 0xd2800008
#define SUB_SP_X8 0xcb2863ff
#define MOV_X20_X9 0xaa0903f4
#define INTERPRETER_RECORD_OFFSET 80
/* stp xzr, REG, [sp, #64] */
#define SAVE_SENDER_SP(reg) (0xa90403ff | (reg) << 10)

static bool leaves(uint32_t instruction)
{
	return (instruction & 0xffbffc1f) == 0xd61f0000 || instruction >> 26 == 5; /* ret, br; b */
}

/* Just past the jump that ends an epilogue; 0 if there is none. */
static size_t end_of_tail(const struct code_scan *scan, size_t at)
{
	for (size_t i = 0; i < MAX_TAIL_INSTRUCTIONS; i++, at += INSTRUCTION) {
		if (leaves(u32_at(scan, at)))
			return at + INSTRUCTION;
	}
	return 0;
}

static void match_prologue(struct code_scan *scan, size_t start, uint32_t frame_size)
{
	uint32_t locals = frame_size - RECORD_SIZE;
	size_t at = start + INSTRUCTION;
	enum frame_state state;

	if (frame_size <= MAX_IMMEDIATE && u32_at(scan, start) == SUB_SP(frame_size) &&
	    u32_at(scan, at) == SAVE_RECORD(locals)) {
		state = FRAME_UNSAVED;
	} else if (u32_at(scan, start) == PUSH_RECORD) {
		state = FRAME_RECORD_ONLY;
		if (u32_at(scan, at) == SET_FP(0))
			at += INSTRUCTION;
		if (u32_at(scan, at) == (MOV_X8 | locals << 5))
			at += INSTRUCTION;
		if (u32_at(scan, at) != SUB_SP(locals) && u32_at(scan, at) != SUB_SP_X8)
			return;
	} else {
		return;
	}
	begin_prologue(scan, start);
	set_state(scan, start + INSTRUCTION, state);
	set_state(scan, at + INSTRUCTION, FRAME_BUILT);
}

static void match_epilogue(struct code_scan *scan, size_t at, uint32_t frame_size)
{
	bool pops = u32_at(scan, at) == POP_RECORD;
	size_t end;

	if (!pops && (frame_size > MAX_IMMEDIATE || u32_at(scan, at) != ADD_SP(frame_size)))
		return;
	end = end_of_tail(scan, at + INSTRUCTION);
	if (!end)
		return;
	if (pops)
		set_state(scan, at, FRAME_RECORD_ONLY);
	set_state(scan, at + INSTRUCTION, FRAME_ABSENT);
	set_state(scan, end, FRAME_BUILT);
}

void scan_compiled(struct code_scan *scan, uint32_t frame_size)
{
	for (size_t at = 0; at < scan->size; at += INSTRUCTION) {
		match_prologue(scan, at, frame_size);
		match_epilogue(scan, at, frame_size);
	}
}

static void match_exit(struct code_scan *scan, size_t at)
{
	size_t end = u32_at(scan, at) == POP_RECORD ? end_of_tail(scan, at + INSTRUCTION) : 0;
	struct frame_row row = { at + INSTRUCTION, FRAME_LEAVING, 20, ARCH_RA };

	if (!end)
		return;
	for (; at < end; at += INSTRUCTION) {
		if (u32_at(scan, at) == MOV_X20_X9)
			row.sp_reg = 9;
	}
	add_row(scan, row);
	set_state(scan, end, FRAME_BUILT);
}

void scan_codelet(struct code_scan *scan, size_t start, size_t end, bool is_method_entry)
{
	struct frame_row row = { start, is_method_entry ? FRAME_ENTERING : FRAME_BUILT,
				 scan->version < 21 ? 13 : 19, ARCH_RA };

	add_row(scan, row);
	for (size_t at = start; at < end; at += INSTRUCTION) {
		row.offset = at + INSTRUCTION;
		if (row.state == FRAME_BUILT) {
			match_exit(scan, at);
		} else if (u32_at(scan, at) == SET_FP(INTERPRETER_RECORD_OFFSET)) {
			row.state = FRAME_LINKED;
			add_row(scan, row);
		} else if (u32_at(scan, at) == SAVE_SENDER_SP((uint32_t)row.sp_reg)) {
			row.state = FRAME_BUILT;
			add_row(scan, row);
		}
	}
}

#endif
