// SPDX-License-Identifier: MIT
#include "format/printable.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool continues_character(unsigned char byte)
{
	return (byte & 0xc0) == 0x80;
}

static void put(FILE *file, const char *text, const char *reserved, size_t width)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		bool c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		if (!continues_character(*at) && !width--)
			break;
		if (*at < ' ' || *at == 0x7f || c1_control)
			putc_unlocked('?', file);
		else
			putc_unlocked(strchr(reserved, *at) ? '_' : *at, file);
		at += c1_control;
	}
}

void printable_put(FILE *file, const char *text, const char *reserved)
{
	put(file, text, reserved, SIZE_MAX);
}

char *printable_dup(const char *text)
{
	char *copy = NULL;
	size_t size;
	FILE *file = open_memstream(&copy, &size);

	if (!file)
		return NULL;
	printable_put(file, text, "");
	if (!fclose(file))
		return copy;
	free(copy);
	return NULL;
}

void printable_put_cut(FILE *file, const char *text, size_t width)
{
	bool cut = width && printable_width(text) > width;

	put(file, text, "", cut ? width - 1 : SIZE_MAX);
	if (cut)
		putc_unlocked('~', file);
}

size_t printable_width(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += !continues_character(*text);
	return width;
}
