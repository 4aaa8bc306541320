/* SPDX-License-Identifier: MIT */
/* Puts an interpreter's frames between the native frames that ran them. */
#pragma once

#include "stack/names/merge.h"
#include "stack/runtime/heap/language.h"

size_t count_evaluators(const struct heap_language *language, const struct stack_merge *merge);

/* @named has an entry for each of @frames, which is NULL if that is to be left out. */
void heap_interleave(struct stack_merge *merge, const struct heap_language *language,
		     const struct heap_object *object, struct heap_stack stack,
		     const struct heap_frame *frames, const struct frame *const *named);
