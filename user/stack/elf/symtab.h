/* SPDX-License-Identifier: MIT */
/* Names by address range: filled once, sorted, then searched. All zeros is an empty table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name : 30; /* offset in names */
	uint32_t rank : 2;  /* an enum symbol_rank */
};

/* Among aliases, lower is better. */
enum symbol_rank {
	SYMBOL_GLOBAL,
	SYMBOL_LOCAL,
	SYMBOL_UNSIZED, /* its size is only a limit: it ends where the next symbol starts */
};

struct symtab {
	struct symbol *symbols;
	size_t count, capacity;
	char *names;
	size_t names_size, names_capacity;
	size_t max_bytes; /* 0 for no limit */
	bool overflowed;
};

#define SYMBOL_MAX_NAME 4096
#define SYMBOL_MAX_NAME_OFFSET (1U << 30)
#define PLT_SUFFIX "@plt"

/* Limits what the table takes, even while it is sorted. */
void symtab_limit(struct symtab *symtab, size_t bytes);
/* Lowers that limit by @bytes that are about to be read. If it cannot, the table has overflowed. */
bool symtab_set_aside(struct symtab *symtab, size_t bytes);
/* Longer names are cut. Returns -E2BIG at the limit, and marks the table as overflowed. */
int symtab_add(struct symtab *symtab, uint64_t start, uint64_t size, enum symbol_rank rank,
	       const char *name, size_t name_len);
/* The same for a table whose names are all kept elsewhere. */
int symtab_add_nameless(struct symtab *symtab, const struct symbol *symbol);
/* Takes back all that was added since the table had @count symbols. */
void symtab_truncate(struct symtab *symtab, size_t count);
/* Sorts the table, and keeps the best name of each address. */
void symtab_finish(struct symtab *symtab);
const struct symbol *symtab_find(const struct symtab *symtab, uint64_t addr);
size_t symtab_bytes(const struct symtab *symtab);
void symtab_clear(struct symtab *symtab);

/* How many symbols start at or below @addr, among the first @count, which are sorted. */
size_t symtab_count_below(const struct symtab *symtab, size_t count, uint64_t addr);

static inline const char *symtab_name(const struct symtab *symtab, const struct symbol *symbol)
{
	return symtab->names + symbol->name;
}
