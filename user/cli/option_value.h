/* SPDX-License-Identifier: MIT */
#pragma once

#include "collect/option.h"

struct expectation {
	char text[512];
};

/*
 * Stores @arg in @field as @option says. @words are those that an OPTION_WORDS may hold.
 * If @arg will not do, returns false and describes what would.
 */
bool option_value_set(const struct option_def *option, const char *words, const char *arg,
		      void *field, struct expectation *expected);
