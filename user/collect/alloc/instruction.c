// SPDX-License-Identifier: MIT
#include "collect/alloc/instruction.h"

#include <string.h>

#ifdef __x86_64__

/*
 * What follows each opcode:
 *
 *	.  nothing		m  a ModRM byte, and the address that it describes
 *	b  a byte		B  ModRM and a byte
 *	z  2 or 4 bytes		Z  ModRM and 2 or 4 bytes
 *	v  2, 4 or 8 bytes	g  ModRM, and an immediate if that selects a test
 *	j  a branch's byte	J  a branch's 4 bytes
 *	p  it is a prefix	x  it is refused; so is 00, which linkers pad with
 */
static const char one_byte[] = "xmmmbzxxmmmmbzxx"
			       "mmmmbzxxmmmmbzxx"
			       "mmmmbzpxmmmmbzpx"
			       "mmmmbzpxmmmmbzpx"
			       "xxxxxxxxxxxxxxxx"
			       "................"
			       "xxxmppppzZbBxxxx"
			       "jjjjjjjjjjjjjjjj"
			       "BZxBmmmmmmmmmmmx"
			       "..........xx...."
			       "xxxx....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBx.xxBZx.xx.xxx"
			       "mmmmxxxxmmmmmmmm"
			       "xxxjxxxxJJxjxxxx"
			       "pxpp..gg..xx..mm";

/* After 0f. */
static const char two_byte[] = "xmxxx.xxxxx.xmxx"
			       "mmmmmmmmmmmmmmmm"
			       "xxxxxxxxmmmmmmmm"
			       "x.xxxxxxxxxxxxxx"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "BBBBmmm.xxxxmmmm"
			       "JJJJJJJJJJJJJJJJ"
			       "mmmmmmmmmmmmmmmm"
			       "xx.mBmxxxxxmBmmm"
			       "mmmmmmmmmxBmmmmm"
			       "mmBmBBBm........"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmx";

/* More could take an instruction's ModRM and SIB bytes past its greatest length. */
#define MAX_PREFIXES 7

struct opcode {
	const uint8_t *operands;
	unsigned int map; /* 0 for one byte, then after 0f, 0f 38 and 0f 3a */
	uint8_t byte;
	bool is_16_bit, is_64_bit, is_vector;
};

static struct opcode read_opcode(const uint8_t *code)
{
	struct opcode opcode = {};
	const uint8_t *at = code;

	for (; at < code + MAX_PREFIXES && one_byte[*at] == 'p'; at++)
		opcode.is_16_bit |= *at == 0x66;
	if ((*at & 0xf0) == 0x40)
		opcode.is_64_bit = *at++ & 8;
	opcode.is_vector = *at == 0xc4 || *at == 0xc5 || *at == 0x62;
	if (opcode.is_vector) {
		opcode.map = *at == 0xc5 ? 1 : (at[1] & (*at == 0x62 ? 7 : 31)) ?: -1U;
		at += *at == 0xc5 ? 2 : *at == 0xc4 ? 3 : 4;
	} else if (*at == 0x0f) {
		opcode.map = at[1] == 0x38 ? 2 : at[1] == 0x3a ? 3 : 1;
		at += opcode.map == 1 ? 1 : 2;
	}
	opcode.byte = *at;
	opcode.operands = at + 1;
	return opcode;
}

static char operands_of(const struct opcode *opcode)
{
	const char form[] = { one_byte[opcode->byte], two_byte[opcode->byte], 'm', 'B' };

	if (opcode->map >= sizeof(form) || (opcode->is_vector && form[opcode->map] == 'J'))
		return 'x';
	return form[opcode->map];
}

static size_t modrm_length(const uint8_t *modrm)
{
	unsigned int mod = *modrm >> 6, base = *modrm & 7;
	size_t length = 1;

	if (mod == 3)
		return length;
	if (base == 4)
		base = modrm[length++] & 7;
	return length + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

static unsigned int modrm_operation(const struct opcode *opcode)
{
	return *opcode->operands >> 3 & 7;
}

static size_t immediate_length(const struct opcode *opcode, char form)
{
	size_t word = opcode->is_16_bit && !opcode->is_64_bit ? 2 : 4;

	if (form == 'g')
		return modrm_operation(opcode) > 1 ? 0 : opcode->byte == 0xf6 ? 1 : word;
	if (form == 'v')
		return opcode->is_64_bit ? 8 : word;
	return strchr("bBj", form) ? 1 : strchr("zZJ", form) ? word : 0;
}

static enum flow flow_of(const struct opcode *opcode, char form)
{
	bool is_branch = form == 'j' || form == 'J';

	if (opcode->map)
		return is_branch                                  ? FLOW_BRANCH
		       : opcode->map == 1 && opcode->byte == 0x0b ? FLOW_END
								  : FLOW_NEXT;
	switch (opcode->byte) {
	case 0xc3:
		return FLOW_RETURN;
	case 0xcc:
	case 0xf4:
		return FLOW_END;
	case 0xe8:
		return FLOW_CALL;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xff:
		return modrm_operation(opcode) / 2 == 1   ? FLOW_CALL
		       : modrm_operation(opcode) / 2 == 2 ? FLOW_END
							  : FLOW_NEXT;
	}
	return is_branch ? FLOW_BRANCH : FLOW_NEXT;
}

/* endbr64; a test or comparison, whose branch is emulated; and vectors, which kernels misread. */
static bool is_skippable(const uint8_t *code, const struct opcode *opcode)
{
	if (opcode->map)
		return opcode->is_vector || !memcmp(code, "\xf3\x0f\x1e\xfa", 4);
	return opcode->byte == 0x85 ||
	       ((opcode->byte == 0x81 || opcode->byte == 0x83) && modrm_operation(opcode) == 7);
}

bool instruction_decode(const uint8_t *code, struct instruction *instruction)
{
	struct opcode opcode = read_opcode(code);
	char form = operands_of(&opcode);
	size_t length = opcode.operands - code;
	int32_t distance = 0;

	if (form == 'x' || form == 'p' || (form == 'J' && immediate_length(&opcode, form) != 4))
		return false;
	length += strchr("mBZg", form) ? modrm_length(opcode.operands) : 0;
	length += immediate_length(&opcode, form);
	if (length > INSTRUCTION_MAX_BYTES)
		return false;
	if (form == 'j')
		distance = *opcode.operands - (*opcode.operands & 0x80 ? 256 : 0);
	else if (form == 'J')
		memcpy(&distance, opcode.operands, sizeof(distance));
	*instruction = (struct instruction){
		.length = length,
		.flow = flow_of(&opcode, form),
		.target = (int64_t)length + distance,
		.emulated = form == 'j' || form == 'J' || (!opcode.map && opcode.byte >> 3 == 0x0a),
		.skippable = is_skippable(code, &opcode),
	};
	return true;
}

#else

/* The signed field of @bits bits that begins at bit @low, in instructions. */
static int64_t distance_in(uint32_t word, int low, int bits)
{
	return 4 * (int64_t)((int32_t)(word << (32 - low - bits)) >> (32 - bits));
}

bool instruction_decode(const uint8_t *code, struct instruction *instruction)
{
	struct instruction decoded = { .length = 4, .emulated = true };
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		decoded.flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		decoded.target = distance_in(word, 0, 26);
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
		decoded.flow = FLOW_BRANCH; /* b.cond, cbz, cbnz */
		decoded.target = distance_in(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		decoded.flow = FLOW_BRANCH;
		decoded.target = distance_in(word, 5, 14);
	} else if (word == 0xd65f03c0) {
		decoded.flow = FLOW_RETURN;
	} else if ((word & 0xfe000000) == 0xd6000000) { /* blr; br; retaa, which kernels refuse */
		decoded.flow = (word >> 21 & 7) == 1 ? FLOW_CALL : FLOW_END;
	} else if ((word & 0xffe00000) == 0xd4200000 || !(word >> 16)) { /* brk, udf */
		decoded.flow = FLOW_END;
	} else {
		decoded.emulated = (word & 0x1f000000) == 0x10000000;  /* adr, adrp */
		decoded.skippable = (word & 0xffffff3f) == 0xd503241f; /* bti */
	}
	*instruction = decoded;
	return true;
}

#endif
