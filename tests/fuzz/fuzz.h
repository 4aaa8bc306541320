/* SPDX-License-Identifier: MIT */
/* A target is linked with libFuzzer to look for bad inputs, and with replay.c to retry them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* A replay does all that it can with an input. The search does a part, to try more inputs. */
extern const bool fuzz_thorough;

/* Returns 0 if the parser made something of the input, and -1 if it refused it. */
int fuzz_one(const char *data, size_t size);

#define fuzz_require(condition)                                                             \
	do {                                                                                \
		if (!(condition)) {                                                         \
			fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                            \
		}                                                                           \
	} while (0)

/* A file in memory that holds @data. */
int fuzz_file(const char *data, size_t size);
/* Does what asp-report does, in every format. A form feed parts two files to compare. */
int fuzz_report(const char *data, size_t size);
