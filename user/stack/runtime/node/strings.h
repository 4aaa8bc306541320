/* SPDX-License-Identifier: MIT */
/* Reads V8's strings out of a process. */
#pragma once

#include "stack/runtime/heap/language.h"

/* Where a string's characters lie: Latin-1 if they are one byte wide, and otherwise UTF-16. */
struct v8_chars {
	uint64_t address;
	uint32_t length, width;
};

bool v8_is_string(struct memory *memory, uint64_t value);
/* Fails for a string that is still in several parts. */
bool v8_find_chars(struct memory *memory, uint64_t string, struct v8_chars *chars);

/* These give UTF-8, and cut what does not fit. */
bool v8_read_chars(struct memory *memory, struct v8_chars chars, char text[HEAP_MAX_TEXT]);
bool v8_read_string(struct memory *memory, uint64_t string, char text[HEAP_MAX_TEXT]);
