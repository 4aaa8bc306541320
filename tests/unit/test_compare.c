// SPDX-License-Identifier: MIT
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/compare/compare.h"
#include "analyze/compare/measures.h"
#include "util.h"

#define NR_PROCESSES 200
#define NR_INTERVALS 30

static double normal(void)
{
	return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

/* The next value of a series of deviation 1, each of whose values keeps @memory of the last. */
static double wander(double last, double memory)
{
	return memory * last + sqrt(1 - memory * memory) * normal();
}

static struct series series_of(const double *values, size_t nr)
{
	struct series series = {};

	for (size_t i = 0; i < nr; i++)
		series_add(&series, values[i]);
	return series;
}

/* Values that alternate get no correction, and t = 2.228 is the 5% point at 10 degrees. */
static void test_uncorrelated_series_follow_the_t_table(void **state)
{
	double shift = 2.228 * sqrt(2 * 1.2 / 6), low[6], high[6];
	struct series a, b;

	for (int i = 0; i < 6; i++) {
		low[i] = i % 2 ? 1 : -1;
		high[i] = low[i] + shift;
	}
	a = series_of(low, 6);
	b = series_of(high, 6);
	assert_float_equal(series_p_value(&a, &b), 0.05, 1e-4);
	assert_float_equal(series_p_value(&a, &a), 1, 1e-4);
	b = series_of(high, 2);
	assert_true(isnan(series_p_value(&a, &b)));
}

/* A plain t-test raises the alarm in about half of the trials at a memory of 0.8. */
static void test_correlated_intervals_raise_few_false_alarms(void **state)
{
	srand48(1);
	for (int tenths = 0; tenths <= 8; tenths += 4) {
		int alarms = 0;

		for (int trial = 0; trial < 2000; trial++) {
			struct series series[2] = {};

			for (int side = 0; side < 2; side++) {
				double value = normal();

				for (int i = 0; i < NR_INTERVALS; i++) {
					value = wander(value, tenths / 10.0);
					series_add(&series[side], 100 + value);
				}
			}
			alarms += series_p_value(&series[0], &series[1]) < 0.05;
		}
		assert_in_range(alarms, 5, 120);
	}
}

static void test_a_huge_change_stands_out_from_a_short_drift(void **state)
{
	struct series before = {}, after = {};

	for (int i = 0; i < 10; i++) {
		series_add(&before, 100 + i / 10.0);
		series_add(&after, 120 + i % 2 / 10.0);
	}
	assert_true(series_p_value(&before, &after) < 0.001);
}

static void test_adjustment_is_benjamini_hochberg(void **state)
{
	double p[] = { 0.04, NAN, 0.01, 0.03, 0.5 };

	assert_false(stats_adjust(p, ARRAY_SIZE(p)));
	assert_float_equal(p[2], 0.01 * 4 / 1, 1e-6);
	assert_float_equal(p[3], 0.04 * 4 / 3, 1e-6);
	assert_float_equal(p[0], 0.04 * 4 / 3, 1e-6);
	assert_float_equal(p[4], 0.5, 1e-6);
	assert_true(isnan(p[1]));
}

static const struct column columns[] = {
	{ .name = "pid" },
	{ "comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "calls", NULL, TYPE_INT, UNIT_COUNT, .merge = MERGE_SUM },
	{ "latency_ns", NULL, TYPE_HIST, UNIT_NS, .merge = MERGE_SUM },
};

/* Noisy processes with new PIDs, of which "p0" makes @factor times the calls, and slower ones. */
static struct run *make_run(double factor, int seconds, const char *kernel)
{
	const struct table_def def = { "work", NULL, VIEW_GRID, TABLE_COLUMNS(columns) };
	int64_t first_pid = lrand48() % 10000;
	double noise[NR_PROCESSES] = {};
	struct run *run = run_new();

	run_describe(run, "system", "kernel", kernel);
	run_describe(run, "cpu", "cpus", "2");
	for (int i = 0; i < NR_INTERVALS; i++) {
		const struct report heading = { "test", NSEC_PER_SEC * seconds * i,
						.duration_ns = NSEC_PER_SEC * seconds };
		struct table *table = run_append_table(run, run_append(run, &heading), &def);

		for (int process = 0; process < NR_PROCESSES; process++) {
			struct hist hist = {};
			char comm[16];
			double level;

			noise[process] = wander(noise[process], process ? 0.6 : 0);
			level = process ? 1 + 0.15 * noise[process] : factor + 0.05 * noise[0];
			snprintf(comm, sizeof(comm), "p%d", process);
			hist_add(&hist, (uint64_t)(level * 1e6));
			table_add(table,
				  (struct cell[]){ cell_int(first_pid + process), cell_text(comm),
						   cell_int((int64_t)(level * 1000 * seconds)),
						   cell_hist(&hist) });
		}
	}
	return run;
}

static void test_among_many_noisy_metrics_only_the_planted_one_moves(void **state)
{
	struct run *before, *same, *slower, *quiet, *found;
	const struct table *table;

	srand48(2);
	before = make_run(1, 1, "6.1");
	same = make_run(1, 2, "6.1");
	slower = make_run(1.3, 1, "6.12");
	quiet = compare_runs(before, same);
	found = compare_runs(before, slower);

	assert_int_equal(run_table(quiet, COMPARE_COMMAND, "environment")->nr_rows, 0);
	assert_int_equal(run_table(quiet, COMPARE_COMMAND, "metrics")->nr_rows, 0);
	assert_int_equal(run_table(quiet, COMPARE_COMMAND, "percentiles")->nr_rows, 0);

	table = run_table(found, COMPARE_COMMAND, "environment");
	assert_int_equal(table->nr_rows, 1);
	assert_string_equal(table_text(table, 0, "after"), "6.12");
	table = run_table(found, COMPARE_COMMAND, "metrics");
	assert_int_equal(table->nr_rows, 1);
	assert_string_equal(table_text(table, 0, "subject"), "p0");
	assert_float_equal(table_number(table, 0, "change"), 0.3, 0.05);
	table = run_table(found, COMPARE_COMMAND, "percentiles");
	assert_int_equal(table->nr_rows, 3);
	assert_string_equal(table_text(table, 2, "subject"), "p0");

	run_free(found);
	run_free(quiet);
	run_free(slower);
	run_free(same);
	run_free(before);
}

static void test_a_first_interval_that_ran_long_leaves_the_others_in(void **state)
{
	struct run *before, *after, *found;

	srand48(3);
	before = make_run(1, 1, "6.1");
	after = make_run(2, 1, "6.1");
	after->reports[0].duration_ns *= 3;
	found = compare_runs(before, after);
	assert_string_equal(table_text(run_table(found, COMPARE_COMMAND, "metrics"), 0, "subject"),
			    "p0");
	run_free(found);
	run_free(after);
	run_free(before);
}

/* Only p0 changes, so nothing moves if that is asp. */
static void test_the_process_that_made_a_run_is_left_out(void **state)
{
	struct run *runs[2], *found;

	srand48(2);
	for (int side = 0; side < 2; side++) {
		char pid[16];

		runs[side] = make_run(1 + side, 1, "6.1");
		snprintf(pid, sizeof(pid), "%.0f",
			 table_number(run_table(runs[side], "test", "work"), 0, "pid"));
		run_describe(runs[side], "run", FACT_ASP_PID, pid);
	}
	found = compare_runs(runs[0], runs[1]);
	assert_string_equal(table_text(run_table(found, COMPARE_COMMAND, "summary"), 0, "text"),
			    "Moved: 0 of 0 functions, 0 of 199 metrics, 0 of 597 percentiles.");
	run_free(found);
	run_free(runs[1]);
	run_free(runs[0]);
}

/* Two services, whose requests take @ns each, all because of @subject. */
static struct run *make_requests(const uint64_t ns[2], const char *subject)
{
	static const struct column request_columns[] = {
		{ "service", .type = TYPE_TEXT },
		{ "subject", .type = TYPE_TEXT },
		{ "queued", .type = TYPE_BOOL },
		{ "duration_ns", NULL, TYPE_HIST, UNIT_NS, .merge = MERGE_SUM },
	};
	const struct table_def def = { "work", NULL, VIEW_GRID, TABLE_COLUMNS(request_columns) };
	struct run *run = run_new();

	for (int i = 0; i < NR_INTERVALS; i++) {
		const struct report heading = { "test", NSEC_PER_SEC * i,
						.duration_ns = NSEC_PER_SEC };
		struct table *table = run_append_table(run, run_append(run, &heading), &def);

		for (int nth = 0; nth < 2; nth++) {
			struct hist hist = {};

			hist_add(&hist, ns[nth]);
			table_add(table, (struct cell[]){ cell_text(nth ? "web" : "cache"),
							  cell_text(subject), cell_int(true),
							  cell_hist(&hist) });
		}
	}
	return run;
}

static void test_the_percentile_that_matters_comes_first_under_a_plain_name(void **state)
{
	struct run *before = make_requests((uint64_t[]){ 160000, 8000000 }, "db (20)");
	struct run *after = make_requests((uint64_t[]){ 0, 300000000 }, "db (21)");
	struct run *found = compare_runs(before, after);
	const struct table *table = run_table(found, COMPARE_COMMAND, "percentiles");

	assert_int_equal(table->nr_rows, 6);
	assert_string_equal(table_text(table, 0, "subject"), "web");
	run_free(found);
	run_free(after);
	run_free(before);
}

static const struct column thread_columns[] = {
	{ "comm", .type = TYPE_TEXT },
	{ "executing_ns", NULL, TYPE_INT, UNIT_NS, .merge = MERGE_SUM },
};

static const struct column stack_columns[] = {
	{ "comm", .type = TYPE_TEXT },
	{ "frames", .type = TYPE_STACK },
	{ "samples", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
};

/* A server running for @busy of each second, and whose samples swing by @swing around @samples. */
static struct run *make_server(double busy, int samples, int swing)
{
	const struct table_def threads = { "threads", NULL, VIEW_GRID,
					   TABLE_COLUMNS(thread_columns) };
	const struct table_def stacks = { "stacks", NULL, VIEW_STACKS,
					  TABLE_COLUMNS(stack_columns) };
	struct run *run = run_new();
	const struct frame *frame =
		stack_pool_frame(run->pool, &(struct frame){ .name = "look_up" });

	for (int i = 0; i < 6; i++) {
		const struct report heading = { "test", NSEC_PER_SEC * i,
						.duration_ns = NSEC_PER_SEC };
		struct report *report = run_append(run, &heading);

		table_add(run_append_table(run, report, &threads),
			  (struct cell[]){ cell_text("serve"),
					   cell_int((int64_t)(busy * 1e9) + i % 2) });
		table_add(run_append_table(run, report, &stacks),
			  (struct cell[]){ cell_text("serve"),
					   cell_stack(stack_pool_stack(run->pool, &frame, 1)),
					   cell_int(samples + (i % 2 ? swing : -swing)) });
	}
	return run;
}

static void expect_verdict(double busy, int swing, size_t nr_moved, bool suspected)
{
	struct run *before = make_server(0.5, 30, swing), *after = make_server(busy, 39, swing);
	struct run *found = compare_runs(before, after);
	const char *text = table_text(run_table(found, COMPARE_COMMAND, "summary"), 1, "text");

	assert_int_equal(run_table(found, COMPARE_COMMAND, "functions")->nr_rows, nr_moved);
	assert_int_equal(!!strstr(text, "look_up grew most, from 30.0 to 39.0"), suspected);
	run_free(found);
	run_free(after);
	run_free(before);
}

static void test_a_function_within_its_noise_is_named_only_if_cpu_time_moved(void **state)
{
	expect_verdict(0.6, 1, 1, false);
	expect_verdict(0.6, 15, 0, true);
	expect_verdict(0.5, 15, 0, false);
}

static void test_an_interval_with_no_stacks_is_not_one_with_no_work(void **state)
{
	struct run *before = make_server(0.5, 30, 1), *after = make_server(0.5, 30, 1), *found;
	const struct frame *mark = stack_pool_mark(after->pool, "[unsampled]");

	for (size_t i = 0; i < 5; i++)
		report_table(&after->reports[i], "stacks")->rows[0][1].stack =
			stack_pool_stack(after->pool, &mark, 1);
	found = compare_runs(before, after);
	assert_int_equal(run_table(found, COMPARE_COMMAND, "functions")->nr_rows, 0);
	run_free(found);
	run_free(after);
	run_free(before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_uncorrelated_series_follow_the_t_table),
		cmocka_unit_test(test_correlated_intervals_raise_few_false_alarms),
		cmocka_unit_test(test_a_huge_change_stands_out_from_a_short_drift),
		cmocka_unit_test(test_adjustment_is_benjamini_hochberg),
		cmocka_unit_test(test_among_many_noisy_metrics_only_the_planted_one_moves),
		cmocka_unit_test(test_a_first_interval_that_ran_long_leaves_the_others_in),
		cmocka_unit_test(test_the_process_that_made_a_run_is_left_out),
		cmocka_unit_test(test_the_percentile_that_matters_comes_first_under_a_plain_name),
		cmocka_unit_test(test_a_function_within_its_noise_is_named_only_if_cpu_time_moved),
		cmocka_unit_test(test_an_interval_with_no_stacks_is_not_one_with_no_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
