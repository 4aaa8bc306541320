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
