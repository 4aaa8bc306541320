// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "model/hist.h"

#define NR_VALUES 10000

static uint64_t any_magnitude(unsigned short seed[3])
{
	return ((uint64_t)nrand48(seed) << 31 | nrand48(seed)) >> (nrand48(seed) % 62);
}

static void every_value_lies_in_its_slot(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };

	for (int i = 0; i < NR_VALUES; i++) {
		uint64_t value = i < 100 ? (uint64_t)i : any_magnitude(seed);
		struct hist hist = {};

		hist_add(&hist, value);
		assert_in_range(value, hist_slot_low(hist_slot(value)),
				hist_slot_high(&hist, hist_slot(value)) - 1);
	}
}

static void a_slot_spans_an_eighth_at_most(void **state)
{
	for (size_t slot = HIST_STEPS; slot < HIST_SLOTS - 1; slot++)
		assert_in_range(hist_slot_low(slot + 1) - hist_slot_low(slot), 1,
				hist_slot_low(slot) / 8);
	assert_int_equal(hist_slot_low(hist_slot(1100)), 1024);
	assert_int_equal(hist_slot_low(hist_slot(1100) + 1), 1152);
}

static int compare(const void *a, const void *b)
{
	return *(const uint64_t *)a < *(const uint64_t *)b
		       ? -1
		       : *(const uint64_t *)a > *(const uint64_t *)b;
}

static void percentiles_fall_in_the_slot_of_the_true_one(void **state)
{
	static uint64_t values[NR_VALUES];
	unsigned short seed[3] = { 4, 5, 6 };
	struct hist halves[2] = {};

	for (int i = 0; i < NR_VALUES; i++) {
		values[i] = any_magnitude(seed) >> 22;
		hist_add(&halves[i % 2], values[i]);
	}
	hist_merge(&halves[0], &halves[1]);
	qsort(values, NR_VALUES, sizeof(*values), compare);
	for (int percent = 1; percent < 100; percent++)
		assert_int_equal(hist_slot(hist_percentile(&halves[0], percent)),
				 hist_slot(values[NR_VALUES / 100 * percent - 1]));
	assert_int_equal(hist_percentile(&halves[0], 100), values[NR_VALUES - 1]);
}

static void a_maximum_lost_to_a_race_is_restored_from_the_slots(void **state)
{
	struct raw_hist raw = { .sum = 5010, .max = 10 };
	struct hist hist = {};

	raw.slots[hist_slot(10)] = raw.slots[hist_slot(5000)] = 1;
	hist_merge_raw(&hist, &raw);
	assert_int_equal(hist.count, 2);
	assert_int_equal(hist.max, 4608);
}

static void a_grown_histogram_equals_a_whole_one_in_less_room(void **state)
{
	unsigned short seed[3] = { 4, 5, 6 };

	for (int round = 0; round < 200; round++) {
		struct hist whole = {}, *grown = NULL;

		assert_int_equal(hist_grow(&grown, &whole), 0);
		for (int i = 0; i <= round % 8; i++) {
			uint64_t value = any_magnitude(seed);
			struct hist one = {}, *narrow = NULL;

			hist_add(&whole, value);
			if (i % 2)
				hist_add(&one, value);
			else
				hist_of_one(&one, value);
			assert_int_equal(hist_grow(&narrow, &one), 0);
			assert_int_equal(narrow->cut_below + narrow->cut_above, HIST_SLOTS - 1);
			assert_int_equal(hist_grow(&grown, narrow), 0);
			free(narrow);
		}
		for (size_t slot = 0; slot < HIST_SLOTS; slot++)
			assert_int_equal(hist_at(grown, slot), whole.slots[slot]);
		assert_int_equal(grown->sum, whole.sum);
		assert_int_equal(hist_percentile(grown, 50), hist_percentile(&whole, 50));
		free(grown);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_value_lies_in_its_slot),
		cmocka_unit_test(a_slot_spans_an_eighth_at_most),
		cmocka_unit_test(percentiles_fall_in_the_slot_of_the_true_one),
		cmocka_unit_test(a_maximum_lost_to_a_race_is_restored_from_the_slots),
		cmocka_unit_test(a_grown_histogram_equals_a_whole_one_in_less_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
