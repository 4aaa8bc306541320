/* SPDX-License-Identifier: MIT */
/* Steps over a frame of HotSpot's generated code, with no help from a frame pointer. */
#pragma once

#include "stack/runtime/hotspot/cache.h"
#include "stack/unwind/unwind.h"

/* What the step learnt of a frame. All zeros if its code could not be read. */
struct java_frame {
	enum java_frame_kind {
		JAVA_UNKNOWN,
		JAVA_STUB,
		JAVA_INTERPRETED,
		JAVA_COMPILED
	} kind;
	uint64_t address; /* in its code */
	/* If it is compiled, its innermost scope; NO_SCOPE if it is only entering or leaving. */
	uint32_t scope;
	/* If interpreted, its method, and where in the bytecode it may be: the first that is. */
	uint64_t method, bytecode[2];
};

/* One stack's unwinding. */
struct java_walk {
	struct jvm_cache *cache;
	struct unwinder *unwinder;
	bool fetched;       /* the code that the stack points to has been asked for */
	bool passed_method; /* so the interpreter's registers have other values */
	int err;
};

/* Returns an enum step, or -ENOMEM. */
int java_step(struct java_walk *walk, const struct location *at, struct java_frame *frame);
