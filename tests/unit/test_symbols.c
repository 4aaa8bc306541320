// SPDX-License-Identifier: MIT
/* Symbol tables, demangling and the text of perf maps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/elf/symtab.h"
#include "stack/names/demangle.h"
#include "stack/runtime/perf_map.h"
#include "util.h"

static void add(struct symtab *symtab, uint64_t start, uint64_t size, enum symbol_rank rank,
		const char *name)
{
	assert_int_equal(symtab_add(symtab, start, size, rank, name, strlen(name)), 0);
}

static const char *name_at(const struct symtab *symtab, uint64_t addr)
{
	const struct symbol *symbol = symtab_find(symtab, addr);

	return symbol ? symtab_name(symtab, symbol) : "(none)";
}

static void names_stop_where_their_function_does(void **state)
{
	struct symtab symtab = {};

	add(&symtab, 0x300, 0x1000, SYMBOL_UNSIZED, "unsized");
	add(&symtab, 0x100, 0x80, SYMBOL_GLOBAL, "outer");
	add(&symtab, 0x120, 0x10, SYMBOL_LOCAL, "inner");
	add(&symtab, 0x150, 0x1000, SYMBOL_UNSIZED, "label");
	add(&symtab, 0x400, 0x10, SYMBOL_LOCAL, "last");
	symtab_finish(&symtab);
	assert_string_equal(name_at(&symtab, 0xff), "(none)");
	assert_string_equal(name_at(&symtab, 0x100), "outer");
	assert_string_equal(name_at(&symtab, 0x12f), "inner");
	assert_string_equal(name_at(&symtab, 0x17f), "outer");
	assert_string_equal(name_at(&symtab, 0x180), "(none)");
	assert_string_equal(name_at(&symtab, 0x3ff), "unsized");
	assert_string_equal(name_at(&symtab, 0x410), "(none)");
	symtab_clear(&symtab);
}

static void the_familiar_alias_wins(void **state)
{
	struct symtab symtab = {};

	add(&symtab, 0x100, 8, SYMBOL_LOCAL, "__GI___libc_read");
	add(&symtab, 0x100, 8, SYMBOL_GLOBAL, "__read");
	add(&symtab, 0x100, 8, SYMBOL_GLOBAL, "read");
	add(&symtab, 0x200, 8, SYMBOL_GLOBAL, "cfree");
	add(&symtab, 0x200, 8, SYMBOL_GLOBAL, "free");
	add(&symtab, 0x200, 8, SYMBOL_UNSIZED, "f");
	symtab_finish(&symtab);
	assert_string_equal(name_at(&symtab, 0x100), "read");
	assert_string_equal(name_at(&symtab, 0x200), "free");
	symtab_clear(&symtab);
}

static void names_are_demangled_without_arguments_or_hashes(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZN5store5Table6lookupEPKci", "store::Table::lookup" },
		{ "_ZN5store5QueueIiE3popEv.cold", "store::Queue<int>::pop" },
		{ "_Z4waitIlEvT_", "wait<long>" },
		{ "_ZN5store5table6lookup17h0123456789abcdefE", "store::table::lookup" },
		{ "_ZN5store4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42",
		  "store::main::{{closure}}" },
		{ "_RNvNtCs1234_5store5table6lookup", "store::table::lookup" },
		{ "_Znwm@plt", "operator new@plt" },
		{ "main", "main" },
		{ "i", "i" },
		{ "_Zebra", "_Zebra" },
		{ "_Run", "_Run" },
	};
	char buffer[DEMANGLED_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(demangle(cases[i][0], buffer, &(uint64_t){ 0 }), cases[i][1]);
}

/* Each argument is a pair of the one before, so the last would print 2^33 names. */
static void an_exploding_name_is_cut(void **state)
{
	char name[1024] = "_Z1fI1pIiiE", buffer[DEMANGLED_SIZE];
	size_t len = strlen(name);

	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWX"; *id; id++)
		len += snprintf(name + len, sizeof(name) - len, "S0_IS%c_S%c_E", *id, *id);
	snprintf(name + len, sizeof(name) - len, "Evv");
	assert_int_equal(strlen(demangle(name, buffer, &(uint64_t){ 0 })), DEMANGLED_SIZE - 1);
}

/* 62^10 lifetimes, in a part of the name that is parsed but not printed. */
static void an_endless_name_is_given_up(void **state)
{
	static const char name[] = "_RNvC1a1bINvC1c1dFGZZZZZZZZZZ_EuE";
	char buffer[DEMANGLED_SIZE];
	const char *result = demangle(name, buffer, &(uint64_t){ 0 });

	/* A libiberty that knows this trick rejects the name instead. */
	assert_true(!result || result == name);
}

static void names_nested_without_end_stay_mangled(void **state)
{
	static const char *const starts[] = { "_Z1f", "_RINvC1a1b" };
	char name[SYMBOL_MAX_NAME] = "_RNvB_1a", buffer[DEMANGLED_SIZE];

	assert_ptr_equal(demangle(name, buffer, &(uint64_t){ 0 }), name);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		memset(name, i ? 'N' : 'P', sizeof(name) - 1);
		memcpy(name, starts[i], strlen(starts[i]));
		assert_ptr_equal(demangle(name, buffer, &(uint64_t){ 0 }), name);
	}
}

static void parse(struct jit_symbols *jit, const char *text)
{
	assert_int_equal(jit_symbols_parse(jit, text, strlen(text)), 0);
}

static void perf_maps_are_read_as_users_save_them(void **state)
{
	struct jit_symbols jit = {};

	parse(&jit, "\xef\xbb\xbf"
		    "1000 10 JS:*first a.js:1\r\n"
		    "\r\n\n"
		    "  0x2000\t0X1F   int Second.run(int) \n"
		    "not an entry\n3000 10\n3100 0 empty\n3200 -1 negative\n"
		    "10000000000003300 10 overflow\n"
		    "4000 10 no newline");
	assert_string_equal(jit_symbols_find(&jit, 0x100f), "JS:*first a.js:1");
	assert_null(jit_symbols_find(&jit, 0x1010));
	assert_string_equal(jit_symbols_find(&jit, 0x201e), "int Second.run(int)");
	assert_string_equal(jit_symbols_find(&jit, 0x4000), "no newline");
	assert_int_equal(jit.symtab.count, 3);
	jit_symbols_clear(&jit);
}

static void the_later_perf_map_entry_wins(void **state)
{
	static int owner[1 << 16];
	struct jit_symbols jit = {};
	unsigned int seed = 1;
	char line[64];

	for (int entry = 1; entry <= 3000; entry++) {
		unsigned int start = rand_r(&seed) % (ARRAY_SIZE(owner) - 100);
		unsigned int size = 1 + rand_r(&seed) % 100;

		snprintf(line, sizeof(line), "%x %x %d\n", start, size, entry);
		parse(&jit, line);
		for (unsigned int i = start; i < start + size; i++)
			owner[i] = entry;
	}
	assert_in_range(jit.nr_sorted, 1, jit.symtab.count - 1);
	for (size_t addr = 0; addr < ARRAY_SIZE(owner); addr++)
		assert_int_equal(strtol(jit_symbols_find(&jit, addr) ?: "0", NULL, 10),
				 owner[addr]);
	jit_symbols_clear(&jit);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_stop_where_their_function_does),
		cmocka_unit_test(the_familiar_alias_wins),
		cmocka_unit_test(names_are_demangled_without_arguments_or_hashes),
		cmocka_unit_test(an_exploding_name_is_cut),
		cmocka_unit_test(an_endless_name_is_given_up),
		cmocka_unit_test(names_nested_without_end_stay_mangled),
		cmocka_unit_test(perf_maps_are_read_as_users_save_them),
		cmocka_unit_test(the_later_perf_map_entry_wins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
