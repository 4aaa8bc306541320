// SPDX-License-Identifier: MIT
/*
 * A tool of the build, which prints the commands' option tables: as the Markdown that man-page
 * turns into roff, and as the arrays that completion.sh reads.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cli/command.h"
#include "model/units.h"
#include "util.h"

typedef void (*printer)(const char *name, const struct usage *usage);

/* Those that argp adds. */
static const struct option_def builtin_options[] = {
	{ "help", .key = 'h', .doc = "List the options, with examples" },
	{ "usage", .doc = "List the options in short" },
	{ "version", .key = 'V', .doc = "Print the version" },
};

static void list_options(const struct usage *usage, struct usage_options *options)
{
	usage_list_options(usage, options);
	if (options->nr + ARRAY_SIZE(builtin_options) > MAX_USAGE_OPTIONS)
		abort();
	for (size_t i = 0; i < ARRAY_SIZE(builtin_options); i++) {
		struct usage_option *option = &options->list[options->nr++];
		const struct option_def *def = &builtin_options[i];

		*option = (struct usage_option){
			.def = def, .title = i ? NULL : "Help:", .letter = def->key
		};
		snprintf(option->doc, sizeof(option->doc), "%s", def->doc);
	}
}

static void print_summary(const char *name, const struct usage *usage)
{
	puts(usage->summary);
}

static void print_synopsis(const char *name, const struct usage *usage)
{
	char operands[128], *rest = operands;

	usage_describe_operands(usage, operands, sizeof(operands));
	while (rest)
		printf("`asp-%s` [OPTION...] %s\n\n", name, strsep(&rest, "\n"));
}

static void print_choices(const struct usage_option *option)
{
	const char *words = option->words;

	if (!option->def->word && !(option->def->words && option->def->type == OPTION_WORDS))
		return;
	for (const char *before = " Any of "; *words; before = ", ") {
		int length = (int)strcspn(words, ",");

		printf("%s`%.*s`", before, length, words);
		words += length + !!words[length];
	}
	putchar('.');
}

static void print_option(const struct usage *usage, const struct usage_option *option)
{
	const struct option_def *def = option->def;

	fputs("| ", stdout);
	if (option->letter)
		printf("`-%c`, ", option->letter);
	printf("`--%s`", def->name);
	if (def->arg)
		printf("=*%s*", def->arg);
	printf(" | %s.", def->doc ? option->doc : "Accepted for the sake of scripts, and ignored");
	print_choices(option);
	if (usage->default_duration_ns && !strcmp(def->name, "duration"))
		printf(" With no interval or command, the default is %s.",
		       quantity_of((double)usage->default_duration_ns, UNIT_NS).text);
	if (def->alias)
		printf(" Also called `--%s`.", def->alias);
	puts(" |");
}

static void print_options(const char *name, const struct usage *usage)
{
	struct usage_options options;

	list_options(usage, &options);
	for (const struct usage_option *option = options.list; option < options.list + options.nr;
	     option++) {
		if (option->title)
			printf("\n### %.*s\n\n", (int)strcspn(option->title, ":"), option->title);
		if (option->def->doc || option->def->type == OPTION_IGNORED)
			print_option(usage, option);
	}
}

static void print_examples(const char *name, const struct usage *usage)
{
	printf("```\n%s\n```\n", usage->examples);
}

static void print_exit_status(const char *name, const struct usage *usage)
{
	puts("| 0 | Success, or the reader of a pipe left. |\n"
	     "| 1 | Failure; the cause and the remedy are printed. |\n"
	     "| 2 | Bad usage. |");
	if (usage->flags & TAKES_TARGET)
		puts("\nAfter `--` *COMMAND*, it is the command's, unless asp ended it or failed.");
}

static void print_argument(const char *name, const char *spelling,
			   const struct usage_option *option)
{
	const struct option_def *def = option->def;

	printf("_asp_arguments['%s %s']='%s %s %s %s'\n", name, spelling, def->name, def->arg,
	       def->type == OPTION_WORDS || def->type == OPTION_IDS ? "many" : "one",
	       option->words);
}

static void print_completion(const char *name, const struct usage *usage)
{
	struct usage_options options;
	char spelling[64];

	list_options(usage, &options);
	printf("_asp_options[%s]='", name);
	for (size_t i = 0; i < options.nr; i++) {
		if (options.list[i].def->doc)
			printf("--%s ", options.list[i].def->name);
	}
	puts(usage->flags & TAKES_TARGET ? "--'" : "'");
	for (const struct usage_option *option = options.list; option < options.list + options.nr;
	     option++) {
		if (!option->def->arg)
			continue;
		snprintf(spelling, sizeof(spelling), "--%s", option->def->name);
		print_argument(name, spelling, option);
		if (option->letter)
			print_argument(name, (char[]){ '-', option->letter, '\0' }, option);
	}
	if (usage->operands)
		printf("_asp_arguments[%s]='operand %s one'\n", name, usage->operands->name);
}

static const struct part {
	const char *name;
	printer print;
} parts[] = {
	{ "summary", print_summary },         { "synopsis", print_synopsis },
	{ "options", print_options },         { "examples", print_examples },
	{ "exit-status", print_exit_status }, { "completion", print_completion },
};

static int describe(printer print, const char *name)
{
	const struct collector *collector = collector_by_name(name);
	const struct command *command = command_by_name(name);
	struct usage usage;

	if (!collector && !command) {
		fprintf(stderr, "describe: no command is called '%s'\n", name);
		return EXIT_USAGE;
	}
	usage = command ? command->usage : usage_of(collector);
	print(name, &usage);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(parts); i++) {
		if (!strcmp(argv[1], parts[i].name))
			return describe(parts[i].print, argv[2]);
	}
	fputs("usage: describe PART COMMAND\n", stderr);
	return EXIT_USAGE;
}
