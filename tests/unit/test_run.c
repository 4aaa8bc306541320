// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <cmocka.h>

#include "format/format.h"
#include "model/run.h"
#include "model/units.h"
#include "recording/load.h"

#define ORIGIN (1700000000 * NSEC_PER_SEC)

static const struct column columns[] = {
	{ "name", "NAME", .type = TYPE_TEXT },
	{ "calls", "CALLS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true, .glyph = 'c' },
	{ "calls_per_second", "RATE", TYPE_REAL, UNIT_PER_SECOND, .merge = MERGE_SUM },
	{ "share", "SHARE", TYPE_REAL, UNIT_RATIO, MERGE_SUM, .share_of = "calls" },
	{ "wait_ns", "WAIT", TYPE_REAL, UNIT_NS, .merge = MERGE_MEAN },
	{ "load", "LOAD", TYPE_REAL, UNIT_NONE, .merge = MERGE_MEAN },
	{ "held_bytes", "HELD", TYPE_INT, UNIT_BYTES, .merge = MERGE_LAST },
	{ "open", "OPEN", TYPE_INT, UNIT_COUNT, MERGE_SUM, .snapshot = true },
	{ "unused", .hidden = true },
	{ "latency_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, .stats = STAT_P99 },
	{ "frames", "IN", TYPE_STACK, .merge = MERGE_LAST },
};

/* A row for "a", which made @calls, and one for another, which made @others, unless that is 0. */
static void add_interval(struct run *run, enum view view, int start, int seconds, int calls,
			 int others)
{
	const struct frame *frame = stack_pool_mark(run->pool, "a \"quoted\"; name");
	const struct table_def def = { "work", NULL, view, TABLE_COLUMNS(columns) };
	const struct report heading = { "test", ORIGIN + start * NSEC_PER_SEC,
					.duration_ns = seconds * NSEC_PER_SEC };
	struct table *table = run_append_table(run, run_append(run, &heading), &def);
	const char *names[] = { "a", "a name that is long enough to be numbered" };
	int counts[] = { calls, others };

	for (int i = 0; i < 2 && counts[i]; i++) {
		struct hist hist = {};

		hist_add(&hist, 1000ULL * counts[i]);
		assert_false(table_add(
			table,
			(struct cell[]){ cell_text(names[i]), cell_int(counts[i]),
					 cell_real((double)counts[i] / seconds),
					 cell_real((double)counts[i] / (calls + others)),
					 cell_weighted(start * 100, counts[i]), cell_real(seconds),
					 cell_int(start), cell_int(counts[i]), cell_int(7),
					 cell_hist(&hist),
					 cell_stack(stack_pool_stack(run->pool, &frame, 1)) }));
	}
}

static struct run *make_run(enum view view)
{
	struct run *run = run_new();

	add_interval(run, view, 0, 1, 30, 10);
	add_interval(run, view, 1, 3, 120, 0);
	return run;
}

static void test_merging_gives_the_figures_of_the_whole_range(void **state)
{
	struct run *run = make_run(VIEW_GRID), *merged = run_merge_all(run);
	const struct table *table = run_table(merged, "test", "work");

	assert_int_equal(merged->reports[0].duration_ns, 4 * NSEC_PER_SEC);
	assert_float_equal(table_number(table, 0, "calls"), 150, 0);
	assert_float_equal(table_number(table, 0, "calls_per_second"), 150 / 4.0, 1e-4);
	assert_float_equal(table_number(table, 1, "calls_per_second"), 10 / 4.0, 1e-4);
	assert_float_equal(table_number(table, 0, "share"), 150 / 160.0, 1e-4);
	assert_float_equal(table_number(table, 1, "share"), 10 / 160.0, 1e-4);
	assert_float_equal(table_number(table, 0, "wait_ns"), 120 * 100 / 150.0, 1e-4);
	assert_float_equal(table_number(table, 0, "load"), (1 * 1 + 3 * 3) / 4.0, 1e-4);
	assert_float_equal(table_number(table, 0, "held_bytes"), 1, 0);
	assert_float_equal(table_number(table, 0, "open"), 120, 0);
	assert_int_equal(table_cell(table, 0, "latency_ns", TYPE_HIST)->hist->count, 2);
	run_free(merged);
	run_free(run);
}

static void test_an_interval_belongs_where_its_middle_is(void **state)
{
	struct run *run = make_run(VIEW_GRID);
	struct run *early = run_merge(run, 0, ORIGIN + 2 * NSEC_PER_SEC);
	struct run *late = run_merge(run, ORIGIN + 2 * NSEC_PER_SEC, UINT64_MAX);
	struct run *none = run_merge(run, 0, ORIGIN);

	assert_float_equal(table_number(run_table(early, "test", "work"), 0, "calls"), 30, 0);
	assert_float_equal(table_number(run_table(late, "test", "work"), 0, "calls"), 120, 0);
	assert_int_equal(none->nr_reports, 0);
	run_free(none);
	run_free(late);
	run_free(early);
	run_free(run);
}

/* Digests @nr intervals of a second, and checks the result against a run that has them all. */
static size_t digest_and_compare(const char *trend, int nr)
{
	static const char *const names[] = { "calls", "calls_per_second", "share", "wait_ns",
					     "load",  "held_bytes",       "open" };
	struct run *runs[] = { run_new(), run_new() }, *merged[2];
	struct digest digest = { .trend = trend };
	size_t most = 0;

	for (int second = 0; second < nr; second++) {
		for (int i = 0; i < 2; i++)
			add_interval(runs[i], VIEW_GRID, second, 1, 9 + second % 7, second % 3);
		assert_false(digest_interval(&digest, runs[0]));
		most = MAX(most, runs[0]->nr_reports);
	}
	assert_false(digest_finish(&digest, runs[0]));
	assert_int_equal(runs[0]->end_ns - runs[0]->start_ns, nr * NSEC_PER_SEC);
	for (size_t i = 1; !strcmp(trend, "test") && i + 1 < runs[0]->nr_reports; i++)
		assert_int_equal(runs[0]->reports[i].duration_ns, runs[0]->reports[0].duration_ns);
	for (int i = 0; i < 2; i++)
		merged[i] = run_merge_all(runs[i]);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++) {
		double expected =
			table_number(run_table(merged[1], "test", "work"), i % 2, names[i / 2]);

		assert_float_equal(
			table_number(run_table(merged[0], "test", "work"), i % 2, names[i / 2]),
			expected, expected * 1e-6);
	}
	for (int i = 0; i < 2; i++) {
		run_free(merged[i]);
		run_free(runs[i]);
	}
	return most;
}

static void test_a_digest_keeps_the_totals_in_few_reports(void **state)
{
	assert_int_equal(digest_and_compare("other", 1001), 16);
	assert_in_range(digest_and_compare("test", 1001), 64, 80);
}

static void test_a_digest_drops_the_rows_that_it_is_told_to(void **state)
{
	struct digest digest = { .trend = "other", .unwanted = "play,work" };
	struct run *run = run_new();

	for (int second = 0; second < 16; second++) {
		add_interval(run, VIEW_GRID, second, 1, 9, 1);
		assert_false(digest_interval(&digest, run));
	}
	assert_int_equal(run_table(run, "test", "work")->nr_rows, 0);
	run_free(run);
}

static void test_a_digest_pools_the_lightest_of_ever_new_stacks(void **state)
{
	static const struct column stack_columns[] = {
		{ "frames", .type = TYPE_STACK },
		{ "samples", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	};
	const struct table_def def = { "stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(stack_columns) };
	struct stack_pool *pool = stack_pool_new();
	struct digest digest = { .trend = "other" };
	struct run *run = run_new();
	const struct table *sum;

	for (int second = 0; second < 64; second++) {
		struct report heading = { "test", ORIGIN + second * NSEC_PER_SEC,
					  .duration_ns = NSEC_PER_SEC };
		struct table *table = run_append_table(run, run_append(run, &heading), &def);

		for (int i = 1000 * second; i < 1000 * (second + 1); i++) {
			const struct frame *frame = stack_pool_frame(
				pool, &(struct frame){ .name = quantity_of(i, UNIT_COUNT).text });

			assert_false(table_add(
				table,
				(struct cell[]){ cell_stack(stack_pool_stack(pool, &frame, 1)),
						 cell_int(i == 40000 ? 100001 : 1) }));
		}
		assert_false(digest_interval(&digest, run));
		stack_pool_sweep(pool);
	}
	sum = run_table(run, "test", "stacks");
	assert_in_range(sum->nr_rows, 16000, 17000);
	assert_int_equal(table_total(sum, 1), 164000);
	assert_string_equal(sum->rows[0][0].stack->frames[0]->name, "40000");
	run_free(run);
	stack_pool_free(pool);
}

static void write_run(const struct format *format, FILE *file, const struct run *run)
{
	struct sink sink = { .file = file };

	for (size_t i = 0; i < run->nr_reports; i++)
		assert_false(format->write(&sink, &run->reports[i]));
	assert_false(format->finish && format->finish(&sink));
	assert_false(fflush(file));
}

static char *as_text(const struct run *run)
{
	struct run *merged = run_merge_all(run);
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	write_run(&text_format, file, merged);
	write_run(&json_format, file, merged);
	fclose(file);
	run_free(merged);
	return text;
}

static void test_a_recording_keeps_every_view(void **state)
{
	for (int view = 0; view <= VIEW_NONE; view++) {
		struct run *run = make_run(view), *copy;
		char path[64], *expected, *got;
		struct problem problem;
		FILE *file = tmpfile();

		write_run(&recording_format, file, run);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
		if (run_load(path, &(struct load_opts){}, &copy, &problem))
			fail_msg("view %d: %s", view, problem.text);
		expected = as_text(run);
		got = as_text(copy);
		assert_string_equal(got, expected);
		free(got);
		free(expected);
		run_free(copy);
		run_free(run);
		fclose(file);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_merging_gives_the_figures_of_the_whole_range),
		cmocka_unit_test(test_an_interval_belongs_where_its_middle_is),
		cmocka_unit_test(test_a_digest_keeps_the_totals_in_few_reports),
		cmocka_unit_test(test_a_digest_drops_the_rows_that_it_is_told_to),
		cmocka_unit_test(test_a_digest_pools_the_lightest_of_ever_new_stacks),
		cmocka_unit_test(test_a_recording_keeps_every_view),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
