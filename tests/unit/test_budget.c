// SPDX-License-Identifier: MIT
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collect/budget.h"
#include "util.h"

struct collector_model {
	double offered; /* stacks between two reviews */
	double taken;
	struct budget_user user;
};

/* Runs ten seconds of two collectors, in which a stack costs 10 us. */
static struct spending steer(struct collector_model pair[2], uint64_t fixed_ns, uint64_t burst_ns)
{
	struct spending now = {};
	struct budget budget;

	budget_init(&budget, 0.05, now);
	for (int i = 0; i < 2; i++)
		pair[i].taken = pair[i].offered;
	for (int review = 0; review < 100; review++) {
		uint64_t stacks = (uint64_t)(pair[0].taken + pair[1].taken);
		uint64_t stacks_ns = stacks * 10000 + (review == 3 ? burst_ns : 0);

		now.time_ns += 100 * NSEC_PER_MSEC;
		now.nr_stacks += stacks;
		now.stacks_ns += stacks_ns;
		now.cpu_ns += stacks_ns + fixed_ns;
		budget_review(&budget, now);
		for (struct collector_model *one = pair; one < pair + 2; one++) {
			one->user.nr_stacks = (uint64_t)one->taken;
			one->taken = fmin(one->taken / budget_slowdown(&budget, &one->user),
					  one->offered);
		}
	}
	return now;
}

static void it_settles_below_its_cap_and_repays_a_burst(void **state)
{
	struct collector_model pair[2] = { { .offered = 5000 } };
	struct spending spent = steer(pair, 0, 80 * NSEC_PER_MSEC);

	assert_in_range(pair[0].taken, 300, 400);
	assert_in_range(spent.cpu_ns, spent.time_ns * 3 / 100, spent.time_ns * 5 / 100);
}

static void costs_that_sampling_cannot_cut_do_not_starve_it(void **state)
{
	struct collector_model pair[2] = { { .offered = 5000 } };

	steer(pair, 4 * NSEC_PER_MSEC, 0);
	assert_in_range(pair[0].taken, 60, 80);
}

static void a_modest_collector_loses_nothing_to_a_flood(void **state)
{
	struct collector_model pair[2] = { { .offered = 5000 }, { .offered = 20 } };

	steer(pair, 4 * NSEC_PER_MSEC, 0);
	assert_int_equal(pair[1].taken, 20);
	assert_in_range(pair[0].taken, 40, 60);
}

static void two_floods_share_it_evenly(void **state)
{
	struct collector_model pair[2] = { { .offered = 5000 }, { .offered = 500 } };

	steer(pair, 0, 0);
	assert_in_range(pair[0].taken, 150, 200);
	assert_in_range(pair[1].taken, 150, 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_settles_below_its_cap_and_repays_a_burst),
		cmocka_unit_test(costs_that_sampling_cannot_cut_do_not_starve_it),
		cmocka_unit_test(a_modest_collector_loses_nothing_to_a_flood),
		cmocka_unit_test(two_floods_share_it_evenly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
