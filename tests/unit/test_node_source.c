// SPDX-License-Identifier: MIT
/* In each source, an @ stands for the parenthesis at which V8 says that a function starts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/runtime/node/object.h"
#include "util.h"

static void check(const char *marked, const char *class, uint32_t line)
{
	char *source = strdup(marked);
	uint32_t start = strcspn(source, "@");
	const struct v8_chars chars = { (uintptr_t)source, strlen(source), 1 };
	struct memory memory = { .tid = getpid() };
	struct source_outline outline = {};
	struct node_object script = {};

	source[start] = '(';
	assert_true(source_read_outline(&memory, chars, &outline));
	node_script_take_outline(&script, &outline);
	if (strcmp(node_find_class(&script, start) ?: "", class) != 0)
		fail_msg("the class is not \"%s\" in: %s", class, marked);
	assert_int_equal(node_find_line(&script, start), line);
	node_object_clear(&script);
	free(source);
}

static void test_a_method_has_its_class(void **state)
{
	check("class A { a() {} static async *b@) {} }", "A", 1);
	check("class A extends mix(class B { b() {} }, {}) { a@) {} }", "A", 1);
	check("class A { a() { return class B { b@) {} } } }", "B", 1);
	check("class A { a() { class B {} } b = @) => {} }", "A", 1);
	check("class /* B */ Caf\xe9 { a@) {} }", "Caf\xc3\xa9", 1);
}

static void test_other_functions_have_none(void **state)
{
	check("class A {} x = { a@) {} }; class B {}", "", 1);
	check("class A { a() { function b@) {} } }", "", 1);
	check("class A { a = { b@) {} } }", "", 1);
	check("class A {} x = class extends A { a@) {} }", "", 1);
	check("class A extends class { a@) {} } {}", "", 1);
	check("class A extends function () { function a@) {} } {}", "", 1);
	check("class A { class\na() { function b@) {} } }", "", 2);
	check("x.class\nA\n{ function a@) {} }", "", 3);
}

static void test_brackets_in_text_do_not_count(void **state)
{
	static const char *const texts[] = {
		"'}\\''",
		"\"}\"",
		"/* } */",
		"/[/]}\\//",
		"`}${{ a: `}` }}{\\``",
		"a / (1 / 2)",
		"a++ / (1 / 2)",
		"1. / (1 / 2)",
		"a.in / (1 / 2)",
		"(a) / (1 / 2)",
		"if (a) /}/.test(b)",
		"return /}/",
		"{} /}/",
		"a = b + /}/",
	};
	char source[128];

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		snprintf(source, sizeof(source), "class A { a() { %s } b@) {} }", texts[i]);
		check(source, "A", 1);
	}
	check("#!/bin/node '\nclass A { // }\n a@) {} }", "A", 3);
}

static void test_a_source_that_is_not_understood_has_only_lines(void **state)
{
	check("class A {\na@) {} } }", "", 2);
	check("class A {\na@) {} } (", "", 2);
	check("'\nclass A { a@) {} }", "", 2);
}

static void test_each_ending_ends_one_line(void **state)
{
	check("\n\r\n\r`\n`/*\n*/'\\\r\n'; class A { a@) {} }", "A", 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_method_has_its_class),
		cmocka_unit_test(test_other_functions_have_none),
		cmocka_unit_test(test_brackets_in_text_do_not_count),
		cmocka_unit_test(test_a_source_that_is_not_understood_has_only_lines),
		cmocka_unit_test(test_each_ending_ends_one_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
