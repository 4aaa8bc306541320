// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "model/key_set.h"

#define NR_KEYS 200

static void the_first_of_equal_keys_is_the_member(void **state)
{
	const char first[] = "key", second[] = "key";
	struct key_set set = {};

	assert_null(key_set_find(&set, first, 3));
	assert_ptr_equal(key_set_add(&set, first, 3), first);
	assert_ptr_equal(key_set_add(&set, second, 3), first);
	assert_null(key_set_find(&set, first, 2));
	assert_ptr_equal(key_set_add(&set, second, 0), second);
	assert_ptr_equal(key_set_find(&set, first, 0), second);
	key_set_clear(&set);
	assert_null(key_set_find(&set, first, 3));
}

static void members_outlast_growth_and_the_removal_of_others(void **state)
{
	bool is_member[NR_KEYS] = {};
	struct key_set set = {};
	int keys[NR_KEYS];

	for (int step = 0; step < 50 * NR_KEYS; step++) {
		int i = (int)(random() % NR_KEYS);

		if (is_member[i]) {
			key_set_remove(&set, &keys[i], sizeof(int));
		} else {
			keys[i] = step;
			assert_ptr_equal(key_set_add(&set, &keys[i], sizeof(int)), &keys[i]);
		}
		is_member[i] = !is_member[i];
		if (!is_member[i])
			assert_null(key_set_find(&set, &keys[i], sizeof(int)));
		for (i = 0; i < NR_KEYS; i++) {
			if (is_member[i])
				assert_ptr_equal(key_set_find(&set, &keys[i], sizeof(int)),
						 &keys[i]);
		}
	}
	assert_true(set.nr_slots <= 4 * (size_t)NR_KEYS);
	key_set_clear(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_of_equal_keys_is_the_member),
		cmocka_unit_test(members_outlast_growth_and_the_removal_of_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
