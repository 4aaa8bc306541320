/* SPDX-License-Identifier: MIT */
/* Reads Ruby's structures out of a process, as struct heap_language describes. */
#pragma once

#include "stack/runtime/heap/language.h"

int ruby_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout);
void ruby_walk_sleeper(struct heap_walk *walk);
struct heap_code *ruby_read_code(struct memory *memory, const struct heap_layout *layout,
				 const struct heap_frame *frame);
uint32_t ruby_code_line(const struct heap_code *code, const struct heap_layout *layout,
			const struct heap_frame *frame);
