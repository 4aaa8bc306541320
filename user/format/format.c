// SPDX-License-Identifier: MIT
#include "format/format.h"

#include <string.h>

#include "util.h"

const struct format *const formats[] = {
	&text_format, &json_format, &folded_format,    &pprof_format, &perfetto_format,
	&prom_format, &html_format, &recording_format, NULL,
};

const struct format *format_by_name(const char *name)
{
	const struct format *const *format = formats;

	while (*format && strcmp((*format)->name, name) != 0)
		format++;
	return *format;
}

/* An ending may have several parts, as ".pb.gz" does. */
static bool has_ending(const char *path, const char *endings)
{
	const char *dot = strchr(path, '.');

	while (dot && !list_has(endings, dot))
		dot = strchr(dot + 1, '.');
	return dot;
}

const struct format *format_by_ending(const char *path)
{
	const struct format *const *format = formats;

	while (*format && !has_ending(path, (*format)->endings))
		format++;
	return *format;
}
