/* SPDX-License-Identifier: MIT */
/* The length of a machine instruction, and where it leads: enough to follow compiled code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INSTRUCTION_MAX_BYTES 15

enum flow {
	FLOW_NEXT,
	FLOW_CALL,   /* to the next, if the function returns */
	FLOW_BRANCH, /* to the target, or the next */
	FLOW_JUMP,   /* to the target */
	FLOW_RETURN,
	FLOW_END, /* a trap, or a jump whose target is computed */
};

struct instruction {
	size_t length;
	enum flow flow;
	int64_t target; /* from the instruction's own address */
	bool emulated;  /* under a uprobe, which is then much cheaper */
	/* It changes no argument, and a probe is better placed on the next. */
	bool skippable;
};

/* @code has INSTRUCTION_MAX_BYTES. False for what a compiler would not have put there. */
bool instruction_decode(const uint8_t *code, struct instruction *instruction);
