/* SPDX-License-Identifier: MIT */
#pragma once

#include "cli/usage.h"

#define EXIT_USAGE 2

/*
 * Fills in @opts and the command's own @state from the command line. Exits after --help, and with
 * EXIT_USAGE after bad usage. argv[0] is the name for messages.
 */
void options_parse(const struct usage *usage, int argc, char **argv, struct run_opts *opts,
		   void *state);
void options_release(struct run_opts *opts);

/* Strict parsers: the whole text is the value, with no sign, padding or overflow. */
bool number_parse(const char *text, uint64_t *value);
/* "1.5" */
bool number_parse_real(const char *text, double *value);
/* "4096", "64K", "1M" */
bool number_parse_bytes(const char *text, uint64_t *bytes);
/* "1.5s", "200 ms", "16m 36s"; a bare number is in units of @default_ns. */
bool number_parse_duration(const char *text, uint64_t default_ns, uint64_t *ns);
