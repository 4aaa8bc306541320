// SPDX-License-Identifier: MIT
#include "cli/usage.h"

#include <stdlib.h>

#include "cli/shared_options.h"
#include "format/format.h"
#include "util.h"

struct usage usage_of(const struct collector *collector)
{
	return (struct usage){
		.summary = collector->summary,
		.examples = collector->examples,
		.keys = collector->keys,
		.flags = collector->flags,
		.options = collector->options,
		.default_duration_ns = collector->default_duration_ns,
	};
}

static void append_words(char *text, size_t size, const char *words)
{
	for (const char *before = " "; *words; before = ", ") {
		size_t length = strcspn(words, ",");

		text_append(text, size, "%s%.*s", before, (int)length, words);
		words += length + !!words[length];
	}
}

static void add_words(struct usage_option *option, const char *words)
{
	text_append(option->words, sizeof(option->words), "%s%s", *option->words ? "," : "", words);
}

static void add_formats(const struct usage *usage, struct usage_option *option)
{
	for (const struct format *const *format = formats; *format; format++) {
		if ((!(*format)->needs_stacks || usage->flags & TAKES_STACKS) &&
		    (!(*format)->needs_threads || usage->flags & TRACES_THREADS))
			add_words(option, (*format)->name);
	}
}

static const struct option_def *find_option(const struct option_def *options, const char *name)
{
	for (; options && options->name; options++) {
		if (!strcmp(options->name, name))
			return options;
	}
	return NULL;
}

static bool is_shared(const char *name)
{
	for (const struct option_group *group = shared_option_groups; group->title; group++) {
		if (find_option(group->options, name))
			return true;
	}
	return false;
}

static bool is_offered(const struct usage *usage, const struct option_group *group,
		       const struct option_def *def)
{
	return !(group->needs & ~usage->flags) && !list_has(usage->without, def->name) &&
	       (usage->keys || strcmp(def->name, "by") != 0);
}

static void describe(const struct usage *usage, struct usage_option *option)
{
	const struct option_def *def = option->def;

	snprintf(option->doc, sizeof(option->doc), "%s", def->doc ?: "");
	if (!strcmp(def->name, "by"))
		add_words(option, usage->keys);
	else if (!strcmp(def->name, "format"))
		add_formats(usage, option);
	/* Those two descriptions end in their list, which depends on the command. */
	append_words(option->doc, sizeof(option->doc), option->words);

	if (def->words)
		add_words(option, def->words);
	for (size_t i = 0; def->word && def->word(i); i++)
		add_words(option, def->word(i));
}

static struct usage_option *add_option(const struct usage *usage, struct usage_options *options,
				       const struct option_def *def)
{
	struct usage_option *option;

	if (options->nr == MAX_USAGE_OPTIONS)
		abort();
	option = &options->list[options->nr++];
	*option = (struct usage_option){ .def = def, .letter = def->key };
	describe(usage, option);
	return option;
}

/* An option of the command's that has the name of a shared one only lends it a letter. */
void usage_list_options(const struct usage *usage, struct usage_options *options)
{
	const struct option_def *def;

	options->nr = 0;
	for (def = usage->options; def && def->name; def++) {
		if (!is_shared(def->name) || list_has(usage->without, def->name))
			add_option(usage, options, def);
	}
	for (const struct option_group *group = shared_option_groups; group->title; group++) {
		bool is_required = group->needs == TAKES_TARGET && usage->flags & NEEDS_TARGET;
		const char *title = is_required ? "Target (required):" : group->title;

		for (def = group->options; def->name; def++) {
			struct usage_option *option;

			if (!is_offered(usage, group, def))
				continue;
			option = add_option(usage, options, def);
			option->letter = (find_option(usage->options, def->name) ?: def)->key;
			option->title = title;
			title = NULL;
		}
	}
}

void usage_describe_operands(const struct usage *usage, char *text, size_t size)
{
	snprintf(text, size, "%s%s%s%s", usage->operands_doc ?: "",
		 usage->flags & TAKES_DURATION ? "[DURATION] " : "",
		 usage->flags & TAKES_INTERVAL ? "[INTERVAL [COUNT]] " : "",
		 usage->flags & TAKES_TARGET ? "[-- COMMAND...]" : "");
}
