/* SPDX-License-Identifier: MIT */
/* What a command line may hold. The parser, --help, the man pages and completion all read it. */
#pragma once

#include "collect/collector.h"

#define MAX_USAGE_OPTIONS 64

/* The first fields are as in struct collector. */
struct usage {
	const char *summary;
	const char *examples;
	const char *keys;
	unsigned int flags;
	const struct option_def *options;
	uint64_t default_duration_ns;

	const char *without; /* the shared options that it lacks, or has its own of; by commas */
	const struct option_def *operands; /* positional arguments, if not those of its flags */
	const char *operands_doc;
};

/* An option as one command offers it. */
struct usage_option {
	const struct option_def *def;
	const char *title; /* of the group of shared options that it begins, or NULL */
	char letter;
	char words[512]; /* that its argument may hold, separated by commas */
	char doc[512];
};

struct usage_options {
	struct usage_option list[MAX_USAGE_OPTIONS];
	size_t nr;
};

struct usage usage_of(const struct collector *collector);

/* The command's own options, then the shared ones that it takes. */
void usage_list_options(const struct usage *usage, struct usage_options *options);

/* What follows the options, such as "[DURATION] [-- COMMAND...]"; a line for each form. */
void usage_describe_operands(const struct usage *usage, char *text, size_t size);
