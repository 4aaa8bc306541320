// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <math.h>

#include "collect/sched/ledger.h"

enum {
	SHORT,
	MEDIUM,
	LONG,
	UNSAMPLED,
	LOST,
	NR_SITES
};

#define QUANTUM_NS 2000000

static const struct stack stacks[NR_SITES];

static int add(void *ctx, const struct ledger_site *site, enum coverage_kind coverage,
	       uint64_t time_ns)
{
	((uint64_t *)ctx)[site->stack - stacks] += time_ns;
	return 0;
}

static struct ledger *new_ledger(uint64_t paid[NR_SITES])
{
	return ledger_new(&(struct ledger_output){ &stacks[UNSAMPLED], &stacks[LOST], add, paid });
}

static void sample(struct ledger *ledger, int site, struct wait_sample wait)
{
	wait.quantum_ns = QUANTUM_NS;
	assert_int_equal(
		ledger_note_stack(ledger, &wait, &(struct named_stack){ .stack = &stacks[site] }),
		0);
	assert_int_equal(ledger_wait_ended(ledger, &wait), 0);
}

static void settle(struct ledger *ledger, __u32 epoch, struct thread_times times)
{
	assert_int_equal(ledger_settle(ledger,
				       &(struct thread_summary){ .epoch = epoch, .times = times },
				       QUANTUM_NS),
			 0);
	assert_int_equal(ledger_close_epoch(ledger, epoch), 0);
}

static void sampling_is_unbiased_and_the_total_exact(void **state)
{
	static const uint64_t lengths[] = {
		[SHORT] = 30001, [MEDIUM] = 700001, [LONG] = 500000001
	};
	uint64_t paid[NR_SITES] = {}, truth[NR_SITES] = {}, total = 0;
	struct ledger *ledger = new_ledger(paid);
	unsigned short seed[3] = { 7, 8, 9 };

	for (__u64 i = 1; i <= 200000; i++) {
		int site = i == 1 ? LONG : i % 100 ? SHORT : MEDIUM;

		truth[site] += lengths[site];
		total += lengths[site];
		if (erand48(seed) * QUANTUM_NS < (double)lengths[site])
			sample(ledger, site,
			       (struct wait_sample){ .epoch = 1,
						     .wait = i,
						     .time_ns = lengths[site],
						     .odds_ns = lengths[site] });
	}
	settle(ledger, 1, (struct thread_times){ .offcpu_ns = total });

	assert_int_equal(paid[LONG], truth[LONG]);
	assert_int_equal(paid[SHORT] + paid[MEDIUM] + paid[LONG], total);
	assert_true(fabs((double)paid[MEDIUM] - (double)truth[MEDIUM]) < 0.015 * (double)total);
	ledger_free(ledger);
}

static void a_wait_across_an_edge_is_split_there(void **state)
{
	uint64_t paid[NR_SITES] = {};
	struct ledger *ledger = new_ledger(paid);

	/* It has ended, and another after it, before the first epoch is read. */
	sample(ledger, LONG,
	       (struct wait_sample){ .epoch = 2,
				     .wait = 5,
				     .time_ns = 100,
				     .odds_ns = QUANTUM_NS,
				     .spans_edge = true });
	sample(ledger, SHORT,
	       (struct wait_sample){ .epoch = 2, .wait = 6, .time_ns = 1, .odds_ns = 1 });
	settle(ledger, 1,
	       (struct thread_times){ .offcpu_ns = 9000000, .open_wait = 5, .open_ns = 9000000 });
	assert_int_equal(paid[LONG], 9000000);
	assert_int_equal(paid[SHORT], 0);
	settle(ledger, 2, (struct thread_times){ .offcpu_ns = 150 });
	assert_int_equal(paid[LONG], 9000100);
	assert_int_equal(paid[SHORT], 50);
	ledger_free(ledger);
}

static void time_with_no_stack_is_not_given_to_another(void **state)
{
	struct wait_sample sleeper = { .epoch = 1, .wait = 9 };
	uint64_t paid[NR_SITES] = {};
	struct ledger *ledger = new_ledger(paid);

	sample(ledger, SHORT,
	       (struct wait_sample){ .epoch = 1, .wait = 1, .time_ns = 1, .odds_ns = 1 });
	/* Never confirmed: the thread ran while its stack was being read. */
	assert_int_equal(ledger_note_sleeper(ledger, &sleeper,
					     &(struct named_stack){ .stack = &stacks[LONG] }),
			 0);
	settle(ledger, 1,
	       (struct thread_times){ .offcpu_ns = 15000700,
				      .lost_ns = 6000000,
				      .open_wait = 9,
				      .open_ns = 9000000 });
	assert_int_equal(paid[SHORT], 700);
	assert_int_equal(paid[LONG], 0);
	assert_int_equal(paid[UNSAMPLED], 9000000);
	assert_int_equal(paid[LOST], 6000000);
	ledger_free(ledger);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sampling_is_unbiased_and_the_total_exact),
		cmocka_unit_test(a_wait_across_an_edge_is_split_there),
		cmocka_unit_test(time_with_no_stack_is_not_given_to_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
