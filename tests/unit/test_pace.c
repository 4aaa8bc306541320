// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "stack/pace.h"
#include "util.h"

#define ENDLESS 100000

/* How many looks of @look_ms are allowed, each @rest_ms after the last. */
static int looks_in_a_row(uint64_t look_ms, uint64_t rest_ms, bool precaution, bool in_full)
{
	uint64_t now = NSEC_PER_SEC;
	struct pace pace = {};
	int count = 0;

	for (; count < ENDLESS && pace_allows(&pace, now, precaution); count++) {
		pace_charge(&pace, now, now + look_ms * NSEC_PER_MSEC, in_full);
		now += (look_ms + rest_ms) * NSEC_PER_MSEC;
	}
	return count;
}

static void looks_get_a_third_of_the_time(void **state)
{
	assert_int_equal(looks_in_a_row(10, 20, false, false), ENDLESS);
	assert_in_range(looks_in_a_row(10, 19, false, false), 1000, ENDLESS - 1);
}

static void precautions_stop_first(void **state)
{
	assert_int_equal(looks_in_a_row(10, 0, false, false), 226);
	assert_int_equal(looks_in_a_row(10, 0, true, false), 113);
}

static void long_looks_come_to_an_end(void **state)
{
	assert_int_equal(looks_in_a_row(1000, 0, false, false), 23);
	assert_int_equal(looks_in_a_row(1000, 0, false, true), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(looks_get_a_third_of_the_time),
		cmocka_unit_test(precautions_stop_first),
		cmocka_unit_test(long_looks_come_to_an_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
