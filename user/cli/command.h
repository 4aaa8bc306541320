/* SPDX-License-Identifier: MIT */
/* The commands: one for each collector, and one for each line of commands.def. */
#pragma once

#include "cli/options.h"

struct command {
	const char *name;
	struct usage usage;
	/* argv[0] is the name for messages. Returns the exit status. */
	int (*main)(const struct usage *usage, int argc, char **argv);
};

#define COMMAND(name) extern const struct command name##_command;
#include "cli/commands.def"
#undef COMMAND

/* Every one, then NULL. */
extern const struct command *const commands[];

const struct command *command_by_name(const char *name);

/* The command of one collector, such as asp-runqlat. Returns the exit status. */
int trace_main(const struct collector *collector, int argc, char **argv);

/* The line that scripts wait for: every probe is live. */
void trace_announce(const char *subject, const struct run_opts *opts);
