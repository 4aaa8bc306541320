// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cli/options.h"
#include "model/units.h"
#include "util.h"

static void durations_take_a_unit_or_the_default(void **state)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = { { "10", 10000000000 },
		      { "1.5s", 1500000000 },
		      { "200ms", 200000000 },
		      { "2m", 120000000000 },
		      { ".25us", 250 },
		      { "0.001", 1000000 },
		      { "1h", 3600000000000 },
		      { "12.5 s", 12500000000 },
		      { "250 µs", 250000 },
		      { "16m 36s", 996000000000 },
		      { "1h2m3.5s", 3723500000000 } };
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(number_parse_duration(cases[i].text, NSEC_PER_SEC, &ns));
		assert_int_equal(ns, cases[i].ns);
	}
	assert_true(number_parse_bytes("64K", &ns));
	assert_int_equal(ns, 65536);
}

static void anything_else_is_refused(void **state)
{
	static const char *const cases[] = {
		"",      ".",     "-1",    "+1",   " 1",
		"1 ",    "1e3",   "0x10",  "inf",  "nan",
		"1.2.3", "1,5",   "ms",    "1mss", "99999999999999999999999",
		"1m 30", "1s 1m", "1s 1s", "1 2s", "1s "
	};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_false(number_parse(cases[i], &value));
		assert_false(number_parse_bytes(cases[i], &value));
		assert_false(number_parse_duration(cases[i], NSEC_PER_SEC, &value));
	}
}

static void quantities_keep_three_digits(void **state)
{
	assert_string_equal(quantity_of(999, UNIT_NS).text, "999 ns");
	assert_string_equal(quantity_of(999600, UNIT_NS).text, "1.00 ms");
	assert_string_equal(quantity_of(12345678, UNIT_NS).text, "12.3 ms");
	assert_string_equal(quantity_of(1536, UNIT_BYTES).text, "1.50 KiB");
	assert_string_equal(quantity_of(1234567, UNIT_COUNT).text, "1234567");
	assert_string_equal(quantity_utc(1767607200123456789, 3).text, "2026-01-05T10:00:00.123Z");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_take_a_unit_or_the_default),
		cmocka_unit_test(anything_else_is_refused),
		cmocka_unit_test(quantities_keep_three_digits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
