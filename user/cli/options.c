// SPDX-License-Identifier: MIT
/* Builds an argp parser from a command's options and the shared ones. */
#include "cli/options.h"

#include <argp.h>
#include <stdlib.h>

#include "cli/option_value.h"
#include "cli/shared_options.h"
#include "util.h"

#define MAX_ENTRIES 128
#define FIRST_LONG_KEY 0x100

const char *argp_program_version = "asp " ASP_VERSION;

struct parser {
	const struct usage *usage;
	struct run_opts *opts;
	void *state;
	const struct option_def *positional; /* the next one */
	struct usage_options options;
	struct argp_option entries[MAX_ENTRIES];
	const struct option_def *defs[MAX_ENTRIES];
	size_t nr_entries;
};

static void add_entry(struct parser *parser, const struct option_def *def, struct argp_option entry)
{
	if (parser->nr_entries == MAX_ENTRIES - 1)
		abort();
	parser->defs[parser->nr_entries] = def;
	parser->entries[parser->nr_entries++] = entry;
}

static void add_option(struct parser *parser, const struct usage_option *option)
{
	const struct option_def *def = option->def;

	if (option->title)
		add_entry(parser, NULL, (struct argp_option){ .doc = option->title });
	add_entry(parser, def,
		  (struct argp_option){
			  .name = def->name,
			  .key = option->letter ?: FIRST_LONG_KEY + (int)parser->nr_entries,
			  .arg = def->arg,
			  .flags = def->doc ? 0 : OPTION_HIDDEN,
			  .doc = option->doc,
		  });
	if (def->alias)
		add_entry(parser, def,
			  (struct argp_option){ .name = def->alias,
						.key = FIRST_LONG_KEY + (int)parser->nr_entries,
						.flags = OPTION_ALIAS | OPTION_HIDDEN });
}

static void add_options(struct parser *parser)
{
	usage_list_options(parser->usage, &parser->options);
	for (size_t i = 0; i < parser->options.nr; i++)
		add_option(parser, &parser->options.list[i]);
	/* bcc's tools take -h, where argp has only -?. */
	add_entry(parser, NULL, (struct argp_option){ .key = 'h', .flags = OPTION_HIDDEN });
}

static void apply(struct argp_state *argp, const struct option_def *def, const char *dashes,
		  const char *arg)
{
	struct parser *parser = argp->input;
	char *base = def->shared ? (void *)parser->opts : parser->state;
	struct expectation expected;

	if (!option_value_set(def, def->words ?: parser->usage->keys, def->implies ?: arg,
			      base + def->offset, &expected))
		argp_failure(argp, EXIT_USAGE, 0, "bad %s%s '%s': expected %s", dashes, def->name,
			     arg, expected.text);
}

static const char *find_conflict(const struct run_opts *opts)
{
	const struct target_opts *target = &opts->target;

	if (target->command && !*target->command)
		return "a command must follow '--'";
	if (target->command && (target->pids.nr || target->tids.nr))
		return "give either a command to run or --pid and --tid, not both";
	if (opts->stacks.user_only && opts->stacks.kernel_only)
		return "-U and -K together leave no frames; give one or neither";
	return NULL;
}

static error_t parse_one(int key, char *arg, struct argp_state *argp)
{
	struct parser *parser = argp->input;
	const char *conflict;

	if (key == 'h')
		argp_state_help(argp, stdout, ARGP_HELP_STD_HELP);
	if (key == ARGP_KEY_ARG && !parser->positional->name)
		argp_error(argp, "unexpected argument '%s'%s", arg,
			   parser->usage->flags & TAKES_TARGET
				   ? "; a command to run goes after '--'"
				   : "");
	if (key == ARGP_KEY_ARG) {
		apply(argp, parser->positional++, "", arg);
		return 0;
	}
	if (key == ARGP_KEY_END && (conflict = find_conflict(parser->opts)))
		argp_failure(argp, EXIT_USAGE, 0, "%s", conflict);
	for (size_t i = 0; i < parser->nr_entries; i++) {
		if (parser->defs[i] && parser->entries[i].key == key) {
			apply(argp, parser->defs[i], "--", arg);
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}

/* Returns how many arguments are asp's own. */
static int split_command(int argc, char **argv, struct run_opts *opts)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--")) {
			opts->target.command = &argv[i + 1];
			return i;
		}
	}
	return argc;
}

void options_parse(const struct usage *usage, int argc, char **argv, struct run_opts *opts,
		   void *state)
{
	struct parser parser = {
		.usage = usage,
		.opts = opts,
		.state = state,
		.positional = usage->operands ?: positional_options(usage->flags),
	};
	char args_doc[64], doc[4096];
	struct argp argp = { parser.entries, parse_one, args_doc, doc, NULL, NULL, NULL };

	usage_describe_operands(usage, args_doc, sizeof(args_doc));
	snprintf(doc, sizeof(doc), "%s.\vExamples:\n%s", usage->summary, usage->examples);
	*opts = default_run_opts;
	if (usage->flags & TAKES_TARGET)
		argc = split_command(argc, argv, opts);
	add_options(&parser);
	argp_err_exit_status = EXIT_USAGE;
	if (argp_parse(&argp, argc, argv, 0, NULL, &parser))
		exit(EXIT_FAILURE);
	if (!opts->duration_ns && !opts->interval_ns && !opts->target.command)
		opts->duration_ns = usage->default_duration_ns;
}

void options_release(struct run_opts *opts)
{
	free(opts->target.pids.ids);
	free(opts->target.tids.ids);
}
