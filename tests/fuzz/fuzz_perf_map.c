// SPDX-License-Identifier: MIT
/* Checks each look-up against a plain search, which knows nothing of sorting. */
#include <string.h>

#include "fuzz.h"
#include "stack/runtime/perf_map.h"

#define MAX_CHECKED 32
/* Enough lines to have the table sorted, and fewer than the overlaps that a look-up tries. */
#define SORTED_COUNT 600
#define MAX_COUNT 4000

static const char *latest_at(const struct symtab *symtab, uint64_t addr)
{
	const struct symbol *best = NULL;

	for (const struct symbol *at = symtab->symbols; at < symtab->symbols + symtab->count;
	     at++) {
		if (addr - at->start < at->size && (!best || at->name > best->name))
			best = at;
	}
	return best ? symtab_name(symtab, best) : NULL;
}

static void check(const struct jit_symbols *jit)
{
	const struct symtab *symtab = &jit->symtab;

	for (size_t i = 0; i < symtab->count; i += 1 + symtab->count / MAX_CHECKED) {
		uint64_t start = symtab->symbols[i].start, end = start + symtab->symbols[i].size;

		fuzz_require(jit_symbols_find(jit, start) == latest_at(symtab, start));
		fuzz_require(jit_symbols_find(jit, end) == latest_at(symtab, end));
	}
}

int fuzz_one(const char *data, size_t size)
{
	struct jit_symbols jit = {};
	size_t count;

	jit_symbols_parse(&jit, data, size);
	count = jit.symtab.count;
	if (count && count < MAX_COUNT) {
		check(&jit);
		while (jit.symtab.count < SORTED_COUNT)
			jit_symbols_parse(&jit, "1 1 filler\n", strlen("1 1 filler\n"));
		check(&jit);
	}
	jit_symbols_clear(&jit);
	return count ? 0 : -1;
}
