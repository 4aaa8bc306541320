// SPDX-License-Identifier: MIT
#include "stack/elf/symtab.h"

#include <sys/param.h>

#include "array.h"

/* qsort() works on a copy, and the table of a perf map has a word more for each entry. */
#define PEAK_SYMBOL_BYTES (2 * sizeof(struct symbol) + sizeof(uint64_t))
#define MAX_NESTED 8 /* symbols inside one function, as assembly code has */

void symtab_limit(struct symtab *symtab, size_t bytes)
{
	symtab->max_bytes = MAX(bytes, 1);
}

bool symtab_set_aside(struct symtab *symtab, size_t bytes)
{
	if (!symtab->max_bytes)
		return true;
	symtab->overflowed |= symtab_bytes(symtab) + bytes >= symtab->max_bytes;
	if (!symtab->overflowed)
		symtab->max_bytes -= bytes;
	return !symtab->overflowed;
}

static bool has_room(struct symtab *symtab, size_t names_size)
{
	size_t bytes = (symtab->count + 1) * PEAK_SYMBOL_BYTES + names_size;
	bool fits = bytes <= (symtab->max_bytes ?: SYMBOL_MAX_NAME_OFFSET);

	symtab->overflowed |= !fits;
	return fits;
}

int symtab_add_nameless(struct symtab *symtab, const struct symbol *symbol)
{
	if (!has_room(symtab, 0))
		return -E2BIG;
	if (array_reserve(symtab->symbols, symtab->capacity, symtab->count + 1))
		return -ENOMEM;
	symtab->symbols[symtab->count++] = *symbol;
	return 0;
}

int symtab_add(struct symtab *symtab, uint64_t start, uint64_t size, enum symbol_rank rank,
	       const char *name, size_t name_len)
{
	size_t at = symtab->names_size;

	name_len = MIN(name_len, SYMBOL_MAX_NAME);
	if (!has_room(symtab, at + name_len + 1))
		return -E2BIG;
	if (array_reserve(symtab->symbols, symtab->capacity, symtab->count + 1) ||
	    array_reserve(symtab->names, symtab->names_capacity, at + name_len + 1))
		return -ENOMEM;
	memcpy(symtab->names + at, name, name_len);
	symtab->names[at + name_len] = '\0';
	symtab->names_size += name_len + 1;
	symtab->symbols[symtab->count++] = (struct symbol){
		.start = start, .size = MIN(size, UINT32_MAX), .name = at, .rank = rank
	};
	return 0;
}

/* Pages that were once written stay resident until they are given back. */
static void *shrunk(void *array, size_t *capacity, size_t count, size_t item_size)
{
	void *smaller = count < *capacity ? reallocarray(array, count + 1, item_size) : NULL;

	if (smaller)
		*capacity = count + 1;
	return smaller ?: array;
}

static void shrink(struct symtab *symtab)
{
	symtab->symbols =
		shrunk(symtab->symbols, &symtab->capacity, symtab->count, sizeof(struct symbol));
	symtab->names = shrunk(symtab->names, &symtab->names_capacity, symtab->names_size, 1);
}

void symtab_truncate(struct symtab *symtab, size_t count)
{
	if (count < symtab->count)
		symtab->names_size = symtab->symbols[count].name;
	symtab->count = count;
	symtab->overflowed = false;
	shrink(symtab);
}

static int compare_starts(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* The name that a programmer would have written: read, not __read or __GI___libc_read. */
static bool is_better_alias(const struct symtab *symtab, const struct symbol *a,
			    const struct symbol *b)
{
	const char *name_a = symtab->names ? symtab_name(symtab, a) : "";
	const char *name_b = symtab->names ? symtab_name(symtab, b) : "";
	long order = (a->rank == SYMBOL_UNSIZED) - (b->rank == SYMBOL_UNSIZED);

	order = order ?: (long)strspn(name_a, "_") - (long)strspn(name_b, "_");
	order = order ?: (long)a->rank - (long)b->rank;
	order = order ?: (long)strlen(name_a) - (long)strlen(name_b);
	return (order ?: strcmp(name_a, name_b)) < 0;
}

void symtab_finish(struct symtab *symtab)
{
	struct symbol *last = symtab->symbols;
	uint64_t covered = 0;

	if (!symtab->count)
		return;
	qsort(symtab->symbols, symtab->count, sizeof(*last), compare_starts);
	for (size_t i = 1; i < symtab->count; i++) {
		const struct symbol *next = &symtab->symbols[i];

		if (next->start == last->start) {
			if (is_better_alias(symtab, next, last))
				*last = *next;
			continue;
		}
		if (last->rank == SYMBOL_UNSIZED)
			last->size = MIN(last->size, next->start - last->start);
		else
			covered = MAX(covered, last->start + last->size);
		if (next->rank == SYMBOL_UNSIZED && next->start < covered)
			continue; /* a label inside a function */
		*++last = *next;
	}
	symtab->count = last - symtab->symbols + 1;
	shrink(symtab);
}

size_t symtab_count_below(const struct symtab *symtab, size_t count, uint64_t addr)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symtab->symbols[middle].start <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct symbol *symtab_find(const struct symtab *symtab, uint64_t addr)
{
	size_t below = symtab_count_below(symtab, symtab->count, addr);

	for (size_t back = 1; back <= MIN(below, MAX_NESTED); back++) {
		const struct symbol *symbol = &symtab->symbols[below - back];

		if (addr - symbol->start < symbol->size)
			return symbol;
	}
	return NULL;
}

size_t symtab_bytes(const struct symtab *symtab)
{
	return symtab->count * sizeof(struct symbol) + symtab->names_size;
}

void symtab_clear(struct symtab *symtab)
{
	free(symtab->symbols);
	free(symtab->names);
	*symtab = (struct symtab){};
}
