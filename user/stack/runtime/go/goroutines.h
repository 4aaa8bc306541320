/* SPDX-License-Identifier: MIT */
/*
 * A parked goroutine is on no thread, so BPF never sees its stack. These read it from the process,
 * which goes on running. They fail only for lack of memory.
 */
#pragma once

#include "stack/unwind/unwind.h"

#define MAX_GOROUTINES 16384 /* the oldest, of one process */
#define MAX_GOROUTINE_STACKS 64

/* All zeros unless it is parked. Two readings are equal if it has not run between them. */
struct goroutine {
	uint64_t address; /* of its g, which a later goroutine may get */
	uint64_t id, sp, pc, stack_high;
	uint64_t run_count; /* only good for telling that it has changed */
	uint64_t awaits_io;
};

/* Accepts NULL. A process is known to be Go's from its first stack on. */
bool process_has_goroutines(const struct process *process);

/* Each keeps its place in the list. That is to be freed, and is NULL if it cannot be read now. */
int goroutines_list(struct process *process, struct goroutine **list, size_t *nr);

/*
 * Copies up to MAX_GOROUTINE_STACKS stacks. *@samples is to be freed, and is NULL if it cannot be
 * done now. Each is followed by its bytes, of which it has none if the goroutine has run since.
 */
int goroutines_copy_stacks(struct process *process, const struct goroutine *goroutines, size_t nr,
			   uint32_t max_bytes, struct stack_sample **samples);
