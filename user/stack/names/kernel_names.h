/* SPDX-License-Identifier: MIT */
/* Names kernel stacks. */
#pragma once

#include <linux/types.h>

#include "model/stack.h"
#include "stack.h"

struct kernel_names;

/*
 * Describes @addr as printk's %ps does: "name", "name [module]", or "0x..." if it has no name.
 * The text lasts until the next call. NULL on failure.
 */
typedef const char *(*kernel_symbol_fn)(void *ctx, __u64 addr);

struct kernel_names *kernel_names_new(kernel_symbol_fn describe, void *ctx,
				      struct stack_pool *pool);
void kernel_names_free(struct kernel_names *names);

/* Fills @frames root first, without the tracer's own. Returns how many, or -ENOMEM. */
int kernel_names_resolve(struct kernel_names *names, const struct stack_sample *sample,
			 const struct frame *frames[STACK_KERNEL_FRAMES]);
