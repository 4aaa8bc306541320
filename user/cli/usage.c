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

static void append_words(char *text, size_t size, const char *words, const char *before)
{
	for (; *words; before = ", ") {
		size_t used = strlen(text), length = strcspn(words, ",");

		snprintf(text + used, size - used, "%s%.*s", before, (int)length, words);
		words += length + !!words[length];
	}
}

static void list_formats(const struct usage *usage, char *names, size_t size)
{
	*names = '\0';
	for (const struct format *const *format = formats; *format; format++) {
		if (!(*format)->needs_stacks || usage->flags & TAKES_STACKS)
			append_words(names, size, (*format)->name, *names ? "," : "");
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

static struct usage_option *add_option(struct usage_options *options, const struct option_def *def)
{
	struct usage_option *option;

	if (options->nr == MAX_USAGE_OPTIONS)
		abort();
	option = &options->list[options->nr++];
	*option = (struct usage_option){ .def = def, .letter = def->key, .words = def->words };
	snprintf(option->doc, sizeof(option->doc), "%s", def->doc ?: "");
	return option;
}

/* Two descriptions end in a list that depends on the command. */
static void add_choices(const struct usage *usage, const char *format_names,
			struct usage_option *option)
{
	if (!strcmp(option->def->name, "by"))
		option->words = usage->keys;
	else if (!strcmp(option->def->name, "format"))
		option->words = format_names;
	else
		return;
	append_words(option->doc, sizeof(option->doc), option->words, " ");
}

/* An option of the command's that has the name of a shared one only lends it a letter. */
void usage_list_options(const struct usage *usage, struct usage_options *options)
{
	const struct option_def *def;

	options->nr = 0;
	for (def = usage->options; def && def->name; def++) {
		if (!is_shared(def->name) || list_has(usage->without, def->name))
			add_option(options, def);
	}
	for (const struct option_group *group = shared_option_groups; group->title; group++) {
		const char *title = group->title;

		for (def = group->options; def->name; def++) {
			struct usage_option *option;

			if (!is_offered(usage, group, def))
				continue;
			option = add_option(options, def);
			option->letter = (find_option(usage->options, def->name) ?: def)->key;
			option->title = title;
			title = NULL;
		}
	}
	list_formats(usage, options->formats, sizeof(options->formats));
	for (size_t i = 0; i < options->nr; i++)
		add_choices(usage, options->formats, &options->list[i]);
}

void usage_describe_operands(const struct usage *usage, char *text, size_t size)
{
	snprintf(text, size, "%s%s%s%s", usage->operands_doc ?: "",
		 usage->flags & TAKES_DURATION ? "[DURATION] " : "",
		 usage->flags & TAKES_INTERVAL ? "[INTERVAL [COUNT]] " : "",
		 usage->flags & TAKES_TARGET ? "[-- COMMAND...]" : "");
}
