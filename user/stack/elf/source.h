/* SPDX-License-Identifier: MIT */
/* Where an instruction came from: its function, and those that were inlined there. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SOURCE_MAX_CALLS 64
#define SOURCE_TEXT_SIZE 1024

struct source {
	uint64_t function; /* the address at which the outermost begins; 0 if unknown */
	size_t count;
	/* Innermost first. Each of the others has the line of its call. */
	struct source_call {
		char function[SOURCE_TEXT_SIZE], file[SOURCE_TEXT_SIZE]; /* "" if unknown */
		uint32_t line;
	} calls[SOURCE_MAX_CALLS];
};
