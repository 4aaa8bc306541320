// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <math.h>

#include "collect/sched/offcpu_accounts.h"

enum {
	SHORT,
	MEDIUM,
	LONG,
	UNSAMPLED,
	LOST,
	NR_SITES
};

#define PERIOD_NS 2000000

static const struct stack stacks[NR_SITES];

static int add(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
	       uint64_t time_ns)
{
	((uint64_t *)ctx)[site->stack - stacks] += time_ns;
	return 0;
}

static struct offcpu_accounts *new_accounts(uint64_t reported[NR_SITES], __u32 by)
{
	return accounts_new(
		&(struct offcpu_output){ &stacks[UNSAMPLED], &stacks[LOST], add, reported }, by);
}

static void sample(struct offcpu_accounts *accounts, int site, struct wait_sample wait)
{
	wait.period_ns = PERIOD_NS;
	assert_int_equal(accounts_note_stack(accounts, &wait,
					     &(struct named_stack){ .stack = &stacks[site] }),
			 0);
	assert_int_equal(accounts_wait_ended(accounts, &wait), 0);
}

static void settle(struct offcpu_accounts *accounts, __u32 epoch, struct thread_times times)
{
	assert_int_equal(
		accounts_output_thread(accounts,
				       &(struct thread_summary){ .epoch = epoch, .times = times },
				       PERIOD_NS),
		0);
	assert_int_equal(accounts_close_epoch(accounts, epoch, &(uint64_t){ 0 }), 0);
}

static void sampling_is_unbiased_and_the_total_exact(void **state)
{
	static const uint64_t lengths[] = {
		[SHORT] = 30001, [MEDIUM] = 700001, [LONG] = 500000001
	};
	uint64_t reported[NR_SITES] = {}, truth[NR_SITES] = {}, total = 0;
	struct offcpu_accounts *accounts = new_accounts(reported, 0);
	unsigned short seed[3] = { 7, 8, 9 };

	for (__u64 i = 1; i <= 200000; i++) {
		int site = i == 1 ? LONG : i % 100 ? SHORT : MEDIUM;

		truth[site] += lengths[site];
		total += lengths[site];
		if (erand48(seed) * PERIOD_NS < (double)lengths[site])
			sample(accounts, site,
			       (struct wait_sample){ .epoch = 1,
						     .wait.start_ns = i,
						     .time_ns = lengths[site],
						     .weight_ns = lengths[site] });
	}
	settle(accounts, 1, (struct thread_times){ .offcpu_ns = total });

	assert_int_equal(reported[LONG], truth[LONG]);
	assert_int_equal(reported[SHORT] + reported[MEDIUM] + reported[LONG], total);
	assert_true(fabs((double)reported[MEDIUM] - (double)truth[MEDIUM]) < 0.015 * (double)total);
	accounts_free(accounts);
}

static void a_wait_across_an_edge_is_split_there(void **state)
{
	uint64_t reported[NR_SITES] = {};
	struct offcpu_accounts *accounts = new_accounts(reported, 0);

	/* It has ended, and another after it, before the first epoch is read. */
	sample(accounts, LONG,
	       (struct wait_sample){ .epoch = 2,
				     .wait.start_ns = 5,
				     .time_ns = 100,
				     .weight_ns = PERIOD_NS,
				     .spans_edge = true });
	sample(accounts, SHORT,
	       (struct wait_sample){
		       .epoch = 2, .wait.start_ns = 6, .time_ns = 1, .weight_ns = 1 });
	settle(accounts, 1,
	       (struct thread_times){ .offcpu_ns = 9000000, .open_wait = 5, .open_ns = 9000000 });
	assert_int_equal(reported[LONG], 9000000);
	assert_int_equal(reported[SHORT], 0);
	settle(accounts, 2, (struct thread_times){ .offcpu_ns = 150 });
	assert_int_equal(reported[LONG], 9000100);
	assert_int_equal(reported[SHORT], 50);
	accounts_free(accounts);
}

static void time_with_no_stack_is_not_given_to_another(void **state)
{
	struct wait_sample sleeper = { .epoch = 1, .wait.start_ns = 9 };
	uint64_t reported[NR_SITES] = {};
	struct offcpu_accounts *accounts = new_accounts(reported, 0);

	sample(accounts, SHORT,
	       (struct wait_sample){
		       .epoch = 1, .wait.start_ns = 1, .time_ns = 1, .weight_ns = 1 });
	/* Never confirmed: the thread ran while its stack was being read. */
	assert_int_equal(accounts_note_sleeper(accounts, &sleeper,
					       &(struct named_stack){ .stack = &stacks[LONG] }),
			 0);
	settle(accounts, 1,
	       (struct thread_times){ .offcpu_ns = 15000700,
				      .lost_ns = 6000000,
				      .open_wait = 9,
				      .open_ns = 9000000 });
	assert_int_equal(reported[SHORT], 700);
	assert_int_equal(reported[LONG], 0);
	assert_int_equal(reported[UNSAMPLED], 9000000);
	assert_int_equal(reported[LOST], 6000000);
	accounts_free(accounts);
}

static void assert_shares(const uint64_t reported[NR_SITES], const uint64_t truth[NR_SITES])
{
	double total = (double)(truth[SHORT] + truth[MEDIUM] + truth[LONG]);

	assert_int_equal(reported[SHORT] + reported[MEDIUM] + reported[LONG], total);
	for (int site = SHORT; site <= LONG; site++)
		assert_true(fabs((double)reported[site] - (double)truth[site]) < 0.02 * total);
}

static void output_thread(struct offcpu_accounts *accounts, __u32 id, __u32 epoch,
			  struct thread_times times)
{
	const struct thread_summary summary = {
		.epoch = epoch, .thread = id, .task = { .pid = 1, .tid = id }, .times = times
	};

	assert_int_equal(accounts_output_thread(accounts, &summary, PERIOD_NS), 0);
}

/* Most wait once or thrice; a few so often that they are sure of samples. Gives the estimate. */
static uint64_t run_many_threads(__u32 by, uint64_t reported[NR_SITES], uint64_t truth[NR_SITES])
{
	static const uint64_t lengths[] = { [SHORT] = 100001, [MEDIUM] = 300001, [LONG] = 1500001 };
	static const int counts[] = { [SHORT] = 1, [MEDIUM] = 3, [LONG] = 100 };
	struct offcpu_accounts *accounts = new_accounts(reported, by);
	unsigned short seed[3] = { 1, 2, 3 };
	uint64_t estimated_ns = 0;

	for (__u32 id = 1; id <= 50000; id++) {
		int site = id % 1000 == 0 ? LONG : id % 10 ? SHORT : MEDIUM;

		for (int i = 1; i <= counts[site]; i++) {
			if (erand48(seed) * PERIOD_NS < (double)lengths[site])
				sample(accounts, site,
				       (struct wait_sample){
					       .epoch = 1,
					       .wait = { .thread = id, .start_ns = i },
					       .time_ns = lengths[site],
					       .weight_ns = lengths[site] });
		}
		truth[site] += counts[site] * lengths[site];
		output_thread(accounts, id, 1,
			      (struct thread_times){ .offcpu_ns = counts[site] * lengths[site] });
		accounts_forget(accounts, id);
	}
	assert_int_equal(accounts_close_epoch(accounts, 1, &estimated_ns), 0);
	accounts_free(accounts);
	return estimated_ns;
}

static void some_threads_stand_for_the_rest_of_their_row_only(void **state)
{
	uint64_t together[NR_SITES] = {}, apart[NR_SITES] = {}, truth[NR_SITES] = {};
	uint64_t estimated_ns = run_many_threads(BY_PID, together, truth);

	assert_shares(together, truth);
	assert_int_equal(run_many_threads(BY_TID, apart, truth), 0);
	assert_true(apart[UNSAMPLED] > apart[SHORT]);
	assert_int_equal(apart[UNSAMPLED], estimated_ns);
}

/* Half sleep throughout, and are soon all caught. They must not pass for the rest, which stir. */
static void old_sleepers_do_not_stand_for_new_ones(void **state)
{
	enum {
		NR_THREADS = 20000,
		EPOCH_NS = PERIOD_NS / 10
	};
	uint64_t reported[NR_SITES] = {}, truth[NR_SITES] = {};
	struct offcpu_accounts *accounts = new_accounts(reported, BY_PID);
	unsigned short seed[3] = { 4, 5, 6 };

	accounts_set_sleeper_period(accounts, PERIOD_NS);
	for (__u32 epoch = 1; epoch <= 12; epoch++) {
		for (__u32 id = 1; id <= NR_THREADS; id++) {
			int site = id % 2 ? LONG : SHORT;
			struct wait_sample sleeper = {
				.epoch = epoch,
				.wait = { .thread = id, .start_ns = site == LONG ? 1 : epoch },
				.weight_ns = (site == LONG ? epoch : 1ULL) * EPOCH_NS,
				.period_ns = PERIOD_NS,
			};

			if (erand48(seed) * PERIOD_NS < (double)sleeper.weight_ns) {
				assert_int_equal(
					accounts_note_sleeper(
						accounts, &sleeper,
						&(struct named_stack){ .stack = &stacks[site] }),
					0);
				accounts_confirm_sleeper(accounts, id);
			}
			truth[site] += EPOCH_NS;
			output_thread(accounts, id, epoch,
				      (struct thread_times){ .offcpu_ns = EPOCH_NS,
							     .open_wait = sleeper.wait.start_ns,
							     .open_ns = EPOCH_NS });
		}
		assert_int_equal(accounts_close_epoch(accounts, epoch, &(uint64_t){ 0 }), 0);
	}
	assert_shares(reported, truth);
	accounts_free(accounts);
}

static void one_sample_does_not_stand_for_far_more_than_its_like(void **state)
{
	uint64_t reported[NR_SITES] = {};
	struct offcpu_accounts *accounts = new_accounts(reported, BY_PID);

	sample(accounts, SHORT,
	       (struct wait_sample){ .epoch = 1,
				     .wait = { .thread = 1, .start_ns = 1 },
				     .time_ns = PERIOD_NS / 2,
				     .weight_ns = PERIOD_NS / 2 });
	for (__u32 id = 1; id <= 1000; id++)
		output_thread(accounts, id, 1, (struct thread_times){ .offcpu_ns = PERIOD_NS / 2 });
	assert_int_equal(accounts_close_epoch(accounts, 1, &(uint64_t){ 0 }), 0);
	assert_int_equal(reported[SHORT], 11 * PERIOD_NS / 2);
	assert_int_equal(reported[UNSAMPLED], 989 * PERIOD_NS / 2);
	accounts_free(accounts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sampling_is_unbiased_and_the_total_exact),
		cmocka_unit_test(a_wait_across_an_edge_is_split_there),
		cmocka_unit_test(time_with_no_stack_is_not_given_to_another),
		cmocka_unit_test(some_threads_stand_for_the_rest_of_their_row_only),
		cmocka_unit_test(old_sleepers_do_not_stand_for_new_ones),
		cmocka_unit_test(one_sample_does_not_stand_for_far_more_than_its_like),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
