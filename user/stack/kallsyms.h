/* SPDX-License-Identifier: MIT */
/* Names kernel stacks. */
#pragma once

#include <linux/types.h>

#include "model/stack.h"
#include "stack.h"

struct kallsyms;

/*
 * Describes @addr as printk's %ps does: "name", "name [module]", or "0x..." if it has no name.
 * The text lasts until the next call. NULL on failure.
 */
typedef const char *(*kernel_symbol_fn)(void *ctx, __u64 addr);

struct kallsyms *kallsyms_new(kernel_symbol_fn describe, void *ctx, struct stack_pool *pool);
void kallsyms_free(struct kallsyms *kallsyms);

/* Fills @frames root first, without the tracer's own. Returns how many, or -ENOMEM. */
int kallsyms_resolve(struct kallsyms *kallsyms, const struct stack_sample *sample,
		     const struct frame *frames[STACK_KERNEL_FRAMES]);
