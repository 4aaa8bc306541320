/* SPDX-License-Identifier: MIT */
/*
 * Reads the text files of procfs, sysfs and cgroupfs, again and again. They are kept open, which
 * halves the cost. Numbers are doubles, so that NaN carries "not measured" through arithmetic.
 */
#pragma once

#include <stddef.h>

#include "util.h"

struct pseudofs;

struct pseudofs *pseudofs_new(void);
void pseudofs_free(struct pseudofs *fs);
/* Closes every file, and forgets which ones were missing. */
void pseudofs_forget(struct pseudofs *fs);

/* A whole file, valid until the next one is read; or NULL, with errno set. */
char *pseudofs_text(struct pseudofs *fs, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* The same for a file that is not worth keeping open. */
char *pseudofs_text_once(struct pseudofs *fs, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* The number that a file starts with; or NaN, with errno set. It leaves the last text valid. */
double pseudofs_number(struct pseudofs *fs, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Reads @nr whole numbers from one line; NaN for those it lacks. Returns where it stopped. */
const char *pseudofs_parse(const char *text, double *numbers, size_t nr);
/* The number after the word @name and any ':' or '=', or NaN. @text may be NULL. */
double pseudofs_field(const char *text, const char *name);
/* The same where a line of names is followed by a line of numbers, and both begin with @prefix. */
double pseudofs_column(const char *text, const char *prefix, const char *name);
