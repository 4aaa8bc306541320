// SPDX-License-Identifier: MIT
#include "format/prom/names.h"

#include <ctype.h>

#include "format/printable.h"
#include "sys/oom.h"
#include "model/units.h"
#include "util.h"

#define MAX_LABEL_CHARACTERS 512
#define MAX_CHARACTER_BYTES 4

static const char *const base_units[] = {
	[UNIT_NS] = "seconds",
	[UNIT_BYTES] = "bytes",
	[UNIT_RATIO] = "ratio",
	[UNIT_HZ] = "hertz",
	[UNIT_PER_SECOND] = "per_second",
	[UNIT_BYTES_PER_SECOND] = "bytes_per_second",
	[UNIT_WATTS] = "watts",
	[UNIT_CELSIUS] = "celsius",
};

struct prom_word prom_word(const char *name)
{
	struct prom_word word = {};
	size_t length = 0;

	if (!isalpha((unsigned char)*name))
		word.text[length++] = 'x';
	for (; *name && length < sizeof(word.text) - 1; name++)
		word.text[length++] =
			(char)(isalnum((unsigned char)*name) ? tolower((unsigned char)*name) : '_');
	return word;
}

struct prom_word prom_label_name(const char *name)
{
	struct prom_word word = prom_word(name);

	if (list_has("le,quantile,overflow", word.text))
		word.text[strlen(word.text)] = '_';
	return word;
}

void prom_label_put(FILE *file, const char *before, const char *name, const char *text)
{
	char printable[MAX_LABEL_CHARACTERS * MAX_CHARACTER_BYTES + 1] = "";
	FILE *buffer = fmemopen(printable, sizeof(printable), "w");

	if (!buffer)
		oom_exit();
	printable_put_cut(buffer, text, MAX_LABEL_CHARACTERS);
	fclose(buffer);
	fprintf(file, "%s%s=\"", before, name);
	for (const char *at = printable; *at; at++) {
		if (*at == '"' || *at == '\\')
			putc_unlocked('\\', file);
		putc_unlocked(*at, file);
	}
	putc_unlocked('"', file);
}

/* Cuts off @ending if it is the last words of @name, or all of it. */
static void strip_ending(char *name, const char *ending)
{
	size_t length = strlen(name), cut = ending ? strlen(ending) : 0;

	if (!cut || cut > length || strcmp(name + length - cut, ending) != 0)
		return;
	if (cut == length)
		*name = '\0';
	else if (name[length - cut - 1] == '_')
		name[length - cut - 1] = '\0';
}

static void append(struct prom_metric *metric, const char *word)
{
	if (word && *word)
		text_append(metric->name, sizeof(metric->name), "_%s", word);
}

void prom_metric_name(struct prom_metric *metric, const char *command, const char *table,
		      const char *column)
{
	struct prom_word stem = prom_word(column);

	strip_ending(stem.text, unit_name(metric->unit));
	snprintf(metric->name, sizeof(metric->name), "asp_%s", prom_word(command).text);
	/* "summary" would pass for the type of that name. */
	if (strcmp(table, command) != 0 && strcmp(table, "summary") != 0)
		append(metric, prom_word(table).text);
	if (strcmp(stem.text, table) != 0 && !list_has("value,count", stem.text))
		append(metric, stem.text);
	append(metric, base_units[metric->unit]);
	if (metric->type == PROM_COUNTER)
		append(metric, "total");
	else if (list_has("_total,_count,_sum,_bucket", strrchr(metric->name, '_')))
		append(metric, "value");
}
