// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "stack/ratelimit.h"
#include "util.h"

#define ENDLESS 100000

/* How many reads of @read_ms are allowed, each @rest_ms after the last. */
static int reads_in_a_row(uint64_t read_ms, uint64_t rest_ms, uint64_t burst_ms, bool in_full)
{
	uint64_t now = NSEC_PER_SEC;
	struct ratelimit limit = {};
	int count = 0;

	for (; count < ENDLESS && ratelimit_allows(&limit, now, burst_ms * NSEC_PER_MSEC);
	     count++) {
		ratelimit_charge(&limit, now, now + read_ms * NSEC_PER_MSEC, in_full);
		now += (read_ms + rest_ms) * NSEC_PER_MSEC;
	}
	return count;
}

static void reads_get_a_third_of_the_time(void **state)
{
	assert_int_equal(reads_in_a_row(10, 20, 1500, false), ENDLESS);
	assert_in_range(reads_in_a_row(10, 19, 1500, false), 1000, ENDLESS - 1);
}

static void a_smaller_burst_ends_sooner(void **state)
{
	assert_int_equal(reads_in_a_row(10, 0, 1500, false), 226);
	assert_int_equal(reads_in_a_row(10, 0, 750, false), 113);
}

static void long_reads_come_to_an_end(void **state)
{
	assert_int_equal(reads_in_a_row(1000, 0, 1500, false), 23);
	assert_int_equal(reads_in_a_row(1000, 0, 1500, true), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_get_a_third_of_the_time),
		cmocka_unit_test(a_smaller_burst_ends_sooner),
		cmocka_unit_test(long_reads_come_to_an_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
