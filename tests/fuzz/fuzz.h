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

#define FUZZ_BASE 0x400000

/* Has a wrapped process_vm_readv() read this program's segments, in 16 KB from FUZZ_BASE. */
void fuzz_load_program(const char *data, size_t size);
/* A file in memory that holds @data. */
int fuzz_file(const char *data, size_t size);
/* Does what asp-report does, in every format. A form feed parts two files to compare. */
int fuzz_report(const char *data, size_t size);
/* The same for one binary file, which may well have a form feed in it. */
int fuzz_report_one(const char *data, size_t size);
