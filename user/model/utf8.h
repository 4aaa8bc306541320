/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#define UTF8_MAX_BYTES 4

/* Writes one character, and returns where it ends. */
char *utf8_put(char *text, uint32_t point);

/*
 * Copies @bytes with a '?' for each byte that is not UTF-8. All text enters the model this way:
 * task names are cut mid-character, and traced processes choose their own. NULL if out of memory.
 */
char *utf8_dup(const char *bytes);
