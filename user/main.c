// SPDX-License-Identifier: MIT
/* Picks the command from argv[0] or argv[1]: "asp-NAME" and "asp NAME" are the same. */
#include <argp.h>
#include <malloc.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/output.h"
#include "sys/oom.h"

#define PREFIX "asp-"

static void print_usage(FILE *file)
{
	fputs("Usage: asp [OPTION...] [DURATION] [-- PROGRAM...]\n"
	      "   or: asp COMMAND [OPTION...]\n"
	      "   or: asp-COMMAND [OPTION...]\n"
	      "Find out why a live Linux server is slow.\n\n"
	      "Commands:\n",
	      file);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(file, "  %-12s%s\n", (*command)->name, (*command)->usage.summary);
	for (const struct collector *const *collector = collectors; *collector; collector++)
		fprintf(file, "  %-12s%s\n", (*collector)->name, (*collector)->summary);
	fputs("\n'asp COMMAND --help' has its options and examples; 'asp --version' the version.\n",
	      file);
}

static bool is_command(const char *name)
{
	return command_by_name(name) || collector_by_name(name);
}

static int run_command(const char *name, int argc, char **argv)
{
	const struct collector *collector = collector_by_name(name);
	const struct command *command = command_by_name(name);
	char program[64];
	int status;

	if (!collector && !command) {
		message("asp", "no command is called '%s'; 'asp --help' lists them", name);
		return EXIT_USAGE;
	}
	snprintf(program, sizeof(program), PREFIX "%s", name);
	argv[0] = program;
	oom_init(program);
	status = command ? command->main(&command->usage, argc, argv)
			 : trace_main(collector, argc, argv);
	/* A thread stuck in a hung mount delays our end. A pipe's reader need not wait for that. */
	fclose(stdout);
	return status;
}

int main(int argc, char **argv)
{
	const char *invoked = argc ? basename(argv[0]) : "";

	/* Whole lines, so that they do not mix with those of a traced command. */
	setvbuf(stderr, NULL, _IOLBF, 0);

	/* Left to adapt, glibc would keep the large buffers of loading resident for good. */
	mallopt(M_MMAP_THRESHOLD, 128 << 10);

	/* A copy of the binary may be called asp-arm64 or asp-1.0, and is still just asp. */
	if (!strncmp(invoked, PREFIX, strlen(PREFIX)) && is_command(invoked + strlen(PREFIX)))
		return run_command(invoked + strlen(PREFIX), argc, argv);
	if (argc < 2)
		return argc ? run_command(triage_command.name, argc, argv) : EXIT_USAGE;
	if (list_has("-h,-?,--help,help", argv[1]))
		print_usage(stdout);
	else if (list_has("-V,--version", argv[1]))
		puts(argp_program_version);
	else if (*argv[1] && strchr("-.0123456789", *argv[1]))
		return run_command(triage_command.name, argc, argv);
	else
		return run_command(argv[1], argc - 1, argv + 1);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
