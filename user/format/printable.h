/* SPDX-License-Identifier: MIT */
/* Writes names from traced processes so that they cannot steer a terminal or break a line. */
#pragma once

#include <stdio.h>

/* Writes UTF-8 @text with a '?' for each control character and a '_' for each of @reserved. */
void printable_put(FILE *file, const char *text, const char *reserved);
/* The same as a copy, with nothing reserved. NULL when out of memory. */
char *printable_dup(const char *text);
/* The same, cut to @width characters if it is longer and @width is not 0. */
void printable_put_cut(FILE *file, const char *text, size_t width);
/* In characters. */
size_t printable_width(const char *text);
