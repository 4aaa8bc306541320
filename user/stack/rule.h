/* SPDX-License-Identifier: MIT */
/* For one instruction, where its caller's registers are. */
#pragma once

#include "stack/cfi.h"

#define RULE_MAX_SAVED 12

enum rule_kind {
	RULE_NONE,
	RULE_OFFSETS,   /* nearly all code: everything is at a fixed offset from one register */
	RULE_GENERAL,   /* left to libdw's frame, and evaluated each time */
	RULE_OUTERMOST, /* there is no caller */
	RULE_SIGRETURN, /* arm64's signal trampoline, which has no table */
};

struct rule {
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
bool rule_find(const struct cfi *cfi, uint64_t addr, struct rule *rule);
void rule_release(struct rule *rule);
