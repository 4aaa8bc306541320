/* SPDX-License-Identifier: MIT */
/* Reads CPython's structures out of a process, as struct heap_language describes. */
#pragma once

#include "stack/runtime/heap/language.h"

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

int python_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout);
void python_walk_sleeper(struct heap_walk *walk);
struct heap_code *python_read_code(struct memory *memory, const struct heap_layout *layout,
				   const struct heap_frame *frame);
uint32_t python_code_line(const struct heap_code *code, const struct heap_layout *layout,
			  const struct heap_frame *frame);
