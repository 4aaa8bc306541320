// SPDX-License-Identifier: MIT
#include "stack/jit_symbols.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util.h"

#define MAX_UNSORTED 512
#define MAX_OVERLAPS 4096

/* Reads a number and the blanks after it. The text has no terminator, so strtoull() is out. */
static bool read_hex(const char **text, const char *end, uint64_t *value)
{
	const char *at = *text, *digits;

	if (end - at > 2 && at[0] == '0' && tolower((unsigned char)at[1]) == 'x')
		at += 2;
	*value = 0;
	for (digits = at; at < end && isxdigit((unsigned char)*at) && !(*value >> 60); at++)
		*value = *value << 4 | (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
	if (at == digits || at == end || !isblank((unsigned char)*at))
		return false;
	while (at < end && isblank((unsigned char)*at))
		at++;
	*text = at;
	return true;
}

static int add_line(struct jit_symbols *jit, const char *line, const char *end)
{
	size_t mark = strlen(BYTE_ORDER_MARK);
	uint64_t start, size;

	if ((size_t)(end - line) > mark && !memcmp(line, BYTE_ORDER_MARK, mark))
		line += mark;
	while (line < end && isblank((unsigned char)*line))
		line++;
	while (line < end && isspace((unsigned char)end[-1]))
		end--;
	if (!read_hex(&line, end, &start) || !read_hex(&line, end, &size) || !size || !*line)
		return 0;
	return symtab_add(&jit->symtab, start, size, SYMBOL_GLOBAL, line, end - line);
}

/* Names are stored in the order of their lines. */
static bool is_later(const struct symbol *a, const struct symbol *b)
{
	return a->name > b->name;
}

static int compare_entries(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start > b->start ? 1 : -1;
	return is_later(a, b) - is_later(b, a);
}

static int sort(struct jit_symbols *jit)
{
	const struct symtab *symtab = &jit->symtab;
	uint64_t *reach = reallocarray(jit->reach, symtab->count, sizeof(*reach)), highest = 0;

	if (!reach)
		return -ENOMEM;
	qsort(symtab->symbols, symtab->count, sizeof(struct symbol), compare_entries);
	for (size_t i = 0; i < symtab->count; i++) {
		highest = MAX(highest, symtab->symbols[i].start + symtab->symbols[i].size);
		reach[i] = highest;
	}
	jit->reach = reach;
	jit->nr_sorted = symtab->count;
	return 0;
}

int jit_symbols_parse(struct jit_symbols *jit, const char *text, size_t size)
{
	int err = 0;

	for (size_t at = 0; !err && at < size;) {
		const char *end = text + at;

		while (end < text + size && *end != '\n' && *end != '\r')
			end++;
		err = add_line(jit, text + at, end);
		at = end - text + 1;
	}
	/* The larger the table, the dearer a sort, so the longer we put it off. */
	if (jit->symtab.count - jit->nr_sorted > MAX_UNSORTED + jit->nr_sorted / 256)
		err = sort(jit) ?: err;
	return err;
}

const char *jit_symbols_find(const struct jit_symbols *jit, uint64_t addr)
{
	const struct symbol *symbols = jit->symtab.symbols, *best = NULL;
	size_t below = symtab_count_below(&jit->symtab, jit->nr_sorted, addr);

	for (size_t i = jit->symtab.count; i-- > jit->nr_sorted;) {
		if (addr - symbols[i].start < symbols[i].size)
			return symtab_name(&jit->symtab, &symbols[i]);
	}
	for (size_t i = below; i-- > 0 && jit->reach[i] > addr && below - i <= MAX_OVERLAPS;) {
		if (addr - symbols[i].start < symbols[i].size &&
		    (!best || is_later(&symbols[i], best)))
			best = &symbols[i];
	}
	return best ? symtab_name(&jit->symtab, best) : NULL;
}

void jit_symbols_clear(struct jit_symbols *jit)
{
	symtab_clear(&jit->symtab);
	free(jit->reach);
	*jit = (struct jit_symbols){};
}
