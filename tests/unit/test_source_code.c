// SPDX-License-Identifier: MIT
/* What a finding shows of a stack whose frames have source. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "model/stack_code.h"

static const struct frame launcher = { "<module>", "[python]", .file = "/usr/bin/gunicorn",
				       .line = 8 },
			  flask = { "Flask.wsgi_app", "[python]",
				    .file = "/v/site-packages/flask/app.py", .line = 9 },
			  handler = { "checkout", "[python]", .file = "/srv/views.py", .line = 20 },
			  total = { "Cart.total", "[python]", .file = "/srv/cart.py", .line = 12 },
			  dumps = { "dumps", "[python]",
				    .file = "/usr/lib/python3.11/json/__init__.py", .line = 231 },
			  copy = { "memcpy", "/lib/libc.so.6", .kind = FRAME_USER };

static void check(const struct frame *const *frames, size_t depth, size_t width, const char *wanted)
{
	char *text = stack_describe(&(struct stack){ .depth = depth, .frames = frames }, width);

	assert_string_equal(text, wanted);
	free(text);
}

static void the_programs_own_functions_come_before_its_frameworks(void **state)
{
	const struct frame *frames[] = {
		&launcher, &flask, &handler, &flask, &total, &dumps, &copy
	};

	check(frames, 7, 0, "checkout (views.py:20) > Cart.total (cart.py:12) > dumps");
	check(frames, 7, 40, "Cart.total (cart.py:12) > dumps");
	check(frames, 7, 25, "Cart.total (cart.py:12)");
}

static void with_none_of_its_own_the_innermost_are_shown(void **state)
{
	const struct frame *frames[] = { &launcher, &flask, &dumps, &copy };

	check(frames, 4, 60, "Flask.wsgi_app (app.py:9) > dumps (__init__.py:231) > memcpy");
}

#define SCRIPT(name, module, path) \
	(&(const struct frame){ name, module, .file = (path), .line = 7 })

static void gems_and_composers_packages_are_not_the_programs_own(void **state)
{
	const struct frame *php[] = {
		SCRIPT("Cart::total", "[php]", "/srv/src/Cart.php"),
		SCRIPT("Query::get", "[php]", "/srv/vendor/orm/Query.php"),
		SCRIPT("PDO::query", "[php]", NULL),
	};
	const struct frame *ruby[] = {
		SCRIPT("<main>", "[ruby]", "/usr/bin/puma"),
		SCRIPT("Puma::Server#run", "[ruby]", "/var/lib/gems/3.1.0/gems/puma/server.rb"),
		SCRIPT("Cart#total", "[ruby]", "/srv/app/cart.rb"),
		SCRIPT("Kernel#tap", "[ruby]", "<internal:kernel>"),
		SCRIPT("Set#add", "[ruby]", "/usr/lib/ruby/3.1.0/set.rb"),
	};

	check(php, 3, 0, "Cart::total (Cart.php:7) > Query::get");
	check(ruby, 5, 0, "Cart#total (cart.rb:7) > Kernel#tap");
}

#define NATIVE(name, path) (&(const struct frame){ name, "/srv/shop", .file = (path), .line = 7 })

static void the_libraries_of_compiled_languages_are_not_the_programs_own(void **state)
{
	const struct frame *go[] = {
		NATIVE("net/http.(*conn).serve", "/usr/local/go/src/net/http/server.go"),
		NATIVE("github.com/a/mux.Serve", "/go/pkg/mod/github.com/a/mux@v1.8.0/mux.go"),
		NATIVE("shop/cart.Total", "shop/cart/cart.go"),
		NATIVE("sort.Ints", "sort/sort.go"),
		NATIVE("runtime.memmove", "runtime/memmove_amd64.s"),
	};
	const struct frame *cc[] = {
		NATIVE("rank", "/src/rank.cc"),
		NATIVE("std::sort", "/usr/include/c++/12/bits/stl_algo.h"),
		NATIVE("std::swap", "/usr/include/c++/12/bits/move.h"),
	};

	check(go, 5, 0, "shop/cart.Total (cart.go:7) > sort.Ints");
	check(cc, 3, 0, "rank (rank.cc:7) > std::sort");
}

static void the_source_of_libc_does_not_hide_a_program_that_has_none(void **state)
{
	const struct frame *frames[] = {
		NATIVE("save", NULL),
		&(const struct frame){ "fsync", "/lib/libc.so.6", .file = "fsync.c", .line = 26 },
	};

	check(frames, 2, 0, "save > fsync");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_programs_own_functions_come_before_its_frameworks),
		cmocka_unit_test(with_none_of_its_own_the_innermost_are_shown),
		cmocka_unit_test(gems_and_composers_packages_are_not_the_programs_own),
		cmocka_unit_test(the_libraries_of_compiled_languages_are_not_the_programs_own),
		cmocka_unit_test(the_source_of_libc_does_not_hide_a_program_that_has_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
