// SPDX-License-Identifier: MIT
/* Turns an option's argument into its value. */
#include "cli/option_value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/number.h"
#include "model/units.h"
#include "util.h"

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

bool option_value_set(const struct option_def *option, const char *words, const char *arg,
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
