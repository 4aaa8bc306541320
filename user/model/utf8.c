// SPDX-License-Identifier: MIT
#include "model/utf8.h"

#include <ctype.h>
#include <iconv.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#define LAST_CODE_POINT 0x10ffff
#define CODES_PER_CALL 256

/* Opening a decoder costs more than using it, so there is one, which threads take in turn. */
static pthread_mutex_t decoder_lock = PTHREAD_MUTEX_INITIALIZER;
static iconv_t decoder;

/* How many bytes at the start of @text make up at most @most characters that are all valid. */
static size_t decode(char *text, size_t length, size_t most)
{
	wchar_t codes[CODES_PER_CALL];
	char *next = text, *out = (char *)codes;
	size_t rest = length, room = most * sizeof(*codes);

	iconv(decoder, &next, &rest, &out, &room);
	/* glibc goes beyond Unicode. Decoding again, up to such a character, finds its place. */
	for (size_t i = 0; i < most - room / sizeof(*codes); i++) {
		if (codes[i] > LAST_CODE_POINT)
			return decode(text, length, i);
	}
	return next - text;
}

static void mend(char *text)
{
	for (char *at = text, *end = text + strlen(text); at < end;) {
		size_t valid = decode(at, end - at, CODES_PER_CALL);

		if (!valid)
			*at++ = '?';
		at += valid;
	}
}

static bool is_ascii(const char *bytes)
{
	while (*bytes && isascii(*bytes))
		bytes++;
	return !*bytes;
}

char *utf8_dup(const char *bytes)
{
	char *text;

	if (is_ascii(bytes))
		return strdup(bytes);
	pthread_mutex_lock(&decoder_lock);
	/* This conversion is built into glibc: it needs no locale, even in a static binary. */
	if (!decoder || (intptr_t)decoder == -1)
		decoder = iconv_open("WCHAR_T", "UTF-8");
	text = (intptr_t)decoder == -1 ? NULL : strdup(bytes);
	if (text)
		mend(text);
	pthread_mutex_unlock(&decoder_lock);
	return text;
}

char *utf8_put(char *text, uint32_t point)
{
	int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

	*text++ = (char)(more ? 0xff80 >> more | point >> 6 * more : point);
	while (more--)
		*text++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return text;
}
