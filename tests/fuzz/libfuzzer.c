// SPDX-License-Identifier: MIT
/* libFuzzer's way in. Changing bytes mostly breaks a text's syntax, so its parts move too. */
#include <ctype.h>

#include "fuzz.h"
#include "util.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

const bool fuzz_thorough = false;

static const char *const numbers[] = {
	"0",
	"1",
	"2",
	"-1",
	"64",
	"8192",
	"2147483647",
	"4294967296",
	"1e15",
	"1e99",
	"1e308",
	"-1e308",
	"1e-320",
	"0.5",
	"null",
	"\"\"",
	"4611686018427387904",
	"9223372036854775807",
	"-9223372036854775808",
	"18446744073709551615",
};

struct text {
	char *bytes;
	size_t size, max_size;
};

struct part {
	size_t start, length;
};

static int is_in_number(int byte)
{
	return isdigit(byte) || byte == '.';
}

static int is_in_word(int byte)
{
	return isalpha(byte) || byte == '_';
}

static int is_in_line(int byte)
{
	return byte != '\n';
}

/* The run of such bytes at or after @start. */
static struct part part_at(const struct text *text, int (*belongs)(int), size_t start)
{
	const unsigned char *bytes = (const void *)text->bytes;
	size_t end;

	while (start < text->size && !belongs(bytes[start]))
		start++;
	for (end = start; end < text->size && belongs(bytes[end]);)
		end++;
	while (start && belongs(bytes[start - 1]))
		start--;
	return (struct part){ start, end - start };
}

static struct part pick(const struct text *text, int (*belongs)(int), unsigned int *seed)
{
	return part_at(text, belongs, rand_r(seed) % text->size);
}

static size_t replace(struct text *text, struct part old, const char *new, size_t length)
{
	size_t end = old.start + old.length;
	char *copy;

	if (text->size - old.length + length > text->max_size)
		return text->size;
	copy = memcpy(malloc(length + 1), new, length);
	memmove(text->bytes + old.start + length, text->bytes + end, text->size - end);
	memcpy(text->bytes + old.start, copy, length);
	free(copy);
	return text->size - old.length + length;
}

static size_t replace_by_another(struct text *text, int (*belongs)(int), unsigned int *seed)
{
	struct part other = pick(text, belongs, seed);

	return replace(text, pick(text, belongs, seed), text->bytes + other.start, other.length);
}

/* Sums overflow only if several of their terms are large. */
static size_t replace_neighbours(struct text *text, const char *number, unsigned int *seed)
{
	size_t at = rand_r(seed) % text->size;

	for (int left = rand_r(seed) % 32; left; left--) {
		struct part old = part_at(text, is_in_number, at);

		if (!old.length || text->size + strlen(number) > text->max_size)
			break;
		text->size = replace(text, old, number, strlen(number));
		at = old.start + strlen(number);
	}
	return text->size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	const char *number = numbers[rand_r(&seed) % ARRAY_SIZE(numbers)];
	struct text text = { (char *)data, size, max_size };

	switch (size && !memchr(data, '\0', size) ? rand_r(&seed) % 8 : -1) {
	case 0 ... 1:
		return replace(&text, pick(&text, is_in_number, &seed), number, strlen(number));
	case 2:
		return replace_neighbours(&text, number, &seed);
	case 3:
		return replace_by_another(&text, is_in_word, &seed);
	case 4:
		return replace_by_another(&text, is_in_line, &seed);
	case 5:
		return replace(&text, pick(&text, is_in_line, &seed), "", 0);
	default:
		return LLVMFuzzerMutate(data, size, max_size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one((const char *)data, size);
	return 0;
}
