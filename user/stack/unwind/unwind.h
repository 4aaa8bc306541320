/* SPDX-License-Identifier: MIT */
/*
 * The first step: registers and stack bytes in, the location of each frame out. Nothing is named.
 *
 * From the leaf outwards, each frame is offered to the runtimes attached to its process. If none
 * takes it, it is stepped over by the rule in its file's unwind table, or else by a guess.
 */
#pragma once

#include <linux/types.h>

#include "stack.h"
#include "stack/maps/process.h"
#include "stack/unwind/cursor.h"

enum step {
	STEP_NEXT,     /* the cursor is at the caller */
	STEP_DONE,     /* there is no caller */
	STEP_LOST,     /* the caller cannot be found */
	STEP_CUT,      /* it lies beyond the limit on depth or on bytes */
	STEP_DECLINED, /* from a runtime: the frame is not one of its own */
};

/* Where a frame was executing: an image, by way of its mapping, and an address. */
struct location {
	struct mapping *mapping; /* NULL if there is none at that address */
	uint64_t addr;
	uint64_t sp;                /* the frame lies from here up to its caller's */
	uint64_t function;          /* where that begins if the unwind table says, else addr */
	struct attachment *runtime; /* that stepped over it, or NULL */
	uint32_t number;            /* its index as it was unwound; inlined calls move it later */
	bool has_rule;              /* in its file's unwind table */
};

struct unwinder {
	size_t max_depth;
	/* The result, leaf first. Valid until the process's mappings change. */
	struct location *locations;
	size_t depth;
	/* The stack being unwound. */
	uint64_t serial; /* another for each stack */
	const struct stack_sample *sample;
	struct process *process;
	uint64_t time_ns;
	uint32_t flags;
	struct cursor cursor;

	struct rule_cache rules;
};

/* @time_ns is the sample's, on our clock. Returns the last enum step, or -ENOMEM. */
int unwind(struct unwinder *unwinder, struct process *process, uint64_t time_ns,
	   const struct stack_sample *sample, const void *bytes);
