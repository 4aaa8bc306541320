// SPDX-License-Identifier: MIT
/* Builds an argp parser from a command's options, and turns their arguments into values. */
#include "cli/options.h"

#include <argp.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/shared_options.h"
#include "collect/option.h"
#include "model/units.h"
#include "sys/oom.h"
#include "util.h"

#define MAX_ENTRIES 128
#define FIRST_LONG_KEY 0x100
#define DIGITS "0123456789"
/* Leaves room to add a clock reading without overflow. */
#define LARGEST_SCALED 0x1p62

struct expectation {
	char text[512];
};

PRINTF_LIKE(2, 3) static bool expect(struct expectation *expected, const char *fmt, ...)
{
	text_format_args(expected->text, sizeof(expected->text), fmt);
	return false;
}

static bool in_range(const struct option_def *option, uint64_t value)
{
	return value >= option->min && (!option->max || value <= option->max);
}

static bool set_number(const struct option_def *option, const char *arg, uint64_t *field,
		       struct expectation *expected)
{
	if (number_parse(arg, field) && in_range(option, *field))
		return true;
	if (!option->max)
		return expect(expected, "a whole number from %" PRIu64 " up", option->min);
	return expect(expected, "a whole number from %" PRIu64 " to %" PRIu64, option->min,
		      option->max);
}

static bool set_bytes(const struct option_def *option, const char *arg, uint64_t *field,
		      struct expectation *expected)
{
	return (number_parse_bytes(arg, field) && in_range(option, *field)) ||
	       expect(expected, "a size such as 4096, 64K or 1M, from %s%s%s",
		      quantity_of((double)option->min, UNIT_BYTES).text, option->max ? " to " : "",
		      option->max ? quantity_of((double)option->max, UNIT_BYTES).text : "");
}

static bool set_duration(const struct option_def *option, const char *arg, uint64_t *field,
			 struct expectation *expected)
{
	bool usecs = option->type == OPTION_USECS;

	if (!number_parse_duration(arg, usecs ? NSEC_PER_USEC : NSEC_PER_SEC, field))
		return expect(expected, "%s, or a time such as 1.5s, 200ms or 2m",
			      usecs ? "microseconds" : "seconds");
	return in_range(option, *field) ||
	       expect(expected, "at least %s", quantity_of((double)option->min, UNIT_NS).text);
}

static bool add_id(const char *word, const char *allowed, void *field)
{
	uint64_t id;

	return number_parse(word, &id) && id && id <= INT32_MAX && !id_list_add(field, (pid_t)id);
}

static bool add_word(const char *word, const char *allowed, void *field)
{
	struct word_list *list = field;
	size_t used = strlen(list->words), room = sizeof(list->words) - used;

	if (!list_has(allowed, word))
		return false;
	return list_has(list->words, word) ||
	       snprintf(list->words + used, room, "%s%s", used ? "," : "", word) < (int)room;
}

/* White space separates items too, so that -p "$(pidof nginx)" works. */
static bool add_each(const char *arg, const char *allowed, void *field,
		     bool (*add)(const char *word, const char *allowed, void *field))
{
	static const char separators[] = ", \t\r\n";
	char *copy = strdup(arg), *rest;
	const char *word = copy ? strtok_r(copy, separators, &rest) : NULL;
	bool ok = word;

	for (; ok && word; word = strtok_r(NULL, separators, &rest))
		ok = add(word, allowed, field);
	free(copy);
	return ok;
}

/* A list that a macro has made ends in a comma. */
static int length_of_list(const char *words)
{
	int length = (int)strlen(words);

	return length - (length && words[length - 1] == ',');
}

/*
 * Stores @arg in @field as @option says. @words are those that an OPTION_WORDS may hold.
 * If @arg will not do, returns false and describes what would.
 */
static bool option_value_set(const struct option_def *option, const char *words, const char *arg,
			     void *field, struct expectation *expected)
{
	const char *wanted;

	switch (option->type) {
	case OPTION_FLAG:
		*(bool *)field = true;
		return true;
	case OPTION_TEXT:
		*(const char **)field = arg;
		return *arg || expect(expected, "a value");
	case OPTION_NUMBER:
		return set_number(option, arg, field, expected);
	case OPTION_BYTES:
		return set_bytes(option, arg, field, expected);
	case OPTION_DURATION:
	case OPTION_USECS:
		return set_duration(option, arg, field, expected);
	case OPTION_PERCENT:
		return (number_parse_real(arg, field) && *(double *)field > 0 &&
			*(double *)field <= 100) ||
		       expect(expected, "a number above 0, up to 100");
	case OPTION_IDS:
		return add_each(arg, NULL, field, add_id) ||
		       expect(expected, "positive numbers separated by commas, such as 181,205");
	case OPTION_WORDS:
		return add_each(arg, words, field, add_word) ||
		       expect(expected, "any of %.*s", length_of_list(words), words);
	case OPTION_CUSTOM:
		wanted = option->parse(arg, field);
		return !wanted || expect(expected, "%s", wanted);
	default:
		return true;
	}
}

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
		oom_exit(); /* argp exits by itself on any other error */
	if (!opts->duration_ns && !opts->interval_ns && !opts->target.command)
		opts->duration_ns = usage->default_duration_ns;
}

void options_release(struct run_opts *opts)
{
	free(opts->target.pids.ids);
	free(opts->target.tids.ids);
}

struct suffix {
	const char *names;
	uint64_t scale;
};

static const struct suffix time_suffixes[] = {
	{ "ns", 1 },
	{ "us,µs", NSEC_PER_USEC },
	{ "ms", NSEC_PER_MSEC },
	{ "s", NSEC_PER_SEC },
	{ "m,min", 60 * NSEC_PER_SEC },
	{ "h", 3600 * NSEC_PER_SEC },
	{},
};

static const struct suffix size_suffixes[] = {
	{ "k,K,KB,KiB", 1 << 10 },
	{ "M,MB,MiB", 1 << 20 },
	{ "G,GB,GiB", 1 << 30 },
	{},
};

bool number_parse(const char *text, uint64_t *value)
{
	errno = 0;
	*value = strtoull(text, NULL, 10);
	return *text && !text[strspn(text, DIGITS)] && !errno;
}

/* Returns what follows the number, or NULL. strtod() alone would take "0x1", "1e9" and "inf". */
static const char *parse_decimal(const char *text, double *value)
{
	size_t length = strspn(text, DIGITS ".");
	char *end;

	*value = strtod(text, &end);
	return length && end == text + length ? end : NULL;
}

bool number_parse_real(const char *text, double *value)
{
	const char *rest = parse_decimal(text, value);

	return rest && !*rest;
}

/* Reads a number and any suffix, which may stand apart. Returns what follows them, or NULL. */
static const char *parse_scaled(const char *text, const struct suffix *suffix, uint64_t *scale,
				uint64_t *value)
{
	double number;
	const char *rest = parse_decimal(text, &number);
	char name[8];

	if (!rest)
		return NULL;
	if (*rest) {
		rest += *rest == ' ';
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(rest, DIGITS ". "), rest);
		while (suffix->names && !list_has(suffix->names, name))
			suffix++;
		*scale = suffix->scale;
		rest += strlen(name);
	}
	number = round(number * (double)*scale);
	if (!*scale || number > LARGEST_SCALED)
		return NULL;
	*value = (uint64_t)number;
	return rest;
}

bool number_parse_bytes(const char *text, uint64_t *bytes)
{
	const char *rest = parse_scaled(text, size_suffixes, &(uint64_t){ 1 }, bytes);

	return rest && !*rest;
}

bool number_parse_duration(const char *text, uint64_t default_ns, uint64_t *ns)
{
	uint64_t scale = default_ns, larger = UINT64_MAX, part;

	/* Each further part has a unit, and a smaller one. */
	for (*ns = 0;; larger = scale, scale = 0) {
		text = parse_scaled(text, time_suffixes, &scale, &part);
		if (!text || scale >= larger || (double)(*ns += part) > LARGEST_SCALED)
			return false;
		if (!*text)
			return true;
		text += *text == ' ';
	}
}
