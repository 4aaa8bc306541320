// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <string.h>

#include "format/format.h"
#include "util.h"

/* Frees the table, and returns what the format made of it. */
static char *render(const struct format *format, struct table *table, size_t width)
{
	struct report report = {
		.command = "test",
		.start_ns = 1767607200000000000,
		.duration_ns = NSEC_PER_SEC,
		.lost = &(struct counts){},
		.tables = &table,
		.nr_tables = 1,
	};
	struct sink sink = { .width = width };
	size_t size;
	char *text;

	sink.file = open_memstream(&text, &size);
	assert_int_equal(format->write(&sink, &report), 0);
	if (format->finish)
		assert_int_equal(format->finish(&sink), 0);
	fclose(sink.file);
	table_free(table);
	return text;
}

static void assert_rendered(const struct format *format, struct table *table, size_t width,
			    const char *expected)
{
	char *text = render(format, table, width);

	assert_string_equal(text, expected);
	free(text);
}

static struct table *latency_table(void)
{
	static const struct column columns[] = {
		{ "pid", .title = "PID" },
		{ "latency_ns", "", TYPE_HIST, .unit = UNIT_NS, .merge = MERGE_SUM },
	};
	struct table *table = table_new(
		&(struct table_def){ "latency", NULL, VIEW_HIST, TABLE_COLUMNS(columns) });
	struct hist hist = {};

	hist_add(&hist, 1100);
	hist_add(&hist, 1100);
	hist_add(&hist, 4300);
	assert_int_equal(table_add(table, (struct cell[]){ {}, cell_hist(&hist) }), 0);
	return table;
}

static void json_is_one_line_in_base_units(void **state)
{
	assert_rendered(
		&json_format, latency_table(), 0,
		"{\"schema\":1,\"command\":\"test\",\"start\":\"2026-01-05T10:00:00.000Z\","
		"\"duration_ns\":1000000000,\"lost\":{},\"tables\":{\"latency\":[{\"pid\":null,"
		"\"latency_ns\":{\"count\":3,\"sum\":6500,\"mean\":2166,\"max\":4300,"
		"\"p50\":1120,\"p95\":4300,\"p99\":4300,"
		"\"buckets\":[[1024,1152,2],[4096,4608,1]]}}]}}\n");
}

static void text_folds_a_histogram_to_powers_of_two(void **state)
{
	assert_rendered(
		&text_format, latency_table(), 0,
		"\npid = -\n"
		"     usecs               : count     distribution\n"
		"         0 -> 1          : 2        |****************************************|\n"
		"         2 -> 3          : 0        |                                        |\n"
		"         4 -> 7          : 1        |********************                    |\n"
		"count 3  mean 2.17 us  p50 1.12 us  p95 4.30 us  p99 4.30 us  max 4.30 us\n");
}

static void a_grid_cuts_text_to_fit_and_owns_up_to_hidden_rows(void **state)
{
	static const struct column columns[] = {
		{ "name", "NAME", .type = TYPE_TEXT },
		{ "bytes", "SIZE", .unit = UNIT_BYTES },
	};
	struct table *table = table_new(
		&(struct table_def){ "t", NULL, VIEW_GRID, TABLE_COLUMNS(columns), .max_rows = 1 });

	assert_int_equal(
		table_add(table, (struct cell[]){ cell_text("\x1b[2J\xc2\x9b\xc3\xa9 a long name"),
						  cell_int(2048) }),
		0);
	assert_int_equal(table_add(table, (struct cell[]){ cell_text("b"), {} }), 0);
	assert_rendered(&text_format, table, 22,
			"\nNAME              SIZE\n"
			"?[2J?\xc3\xa9 a lo~  2.00 KiB\n"
			"... and 1 more; --format json has them all\n");
}

static void folded_lines_survive_any_name_and_keep_the_total(void **state)
{
	static const struct column columns[] = {
		{ "comm", .type = TYPE_TEXT },
		{ "frames", .type = TYPE_STACK },
		{ "time_ns", .unit = UNIT_NS, .merge = MERGE_SUM, .sort = true },
	};
	static const char *const leaves[] = { "a;b\nc", "tiny", "tinier", "line 12" };
	static const int times[] = { 2000, 400, 400, 3200 };
	struct table *table = table_new(
		&(struct table_def){ "stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(columns) });
	struct stack_pool *pool = stack_pool_new();

	for (size_t i = 0; i < ARRAY_SIZE(leaves); i++) {
		const struct frame *leaf = stack_pool_mark(pool, leaves[i]);
		struct cell cells[] = { cell_text(""), cell_stack(stack_pool_stack(pool, &leaf, 1)),
					cell_int(times[i]) };

		assert_int_equal(table_add(table, cells), 0);
	}
	assert_rendered(&folded_format, table, 0,
			"[unnamed];a_b?c 2\n[unnamed];tinier 1\n[unnamed];line 12_ 3\n");
	stack_pool_free(pool);
}

/* A recording may hold such a table. */
static void bars_need_no_column_beside_them(void **state)
{
	static const struct column columns[] = {
		{ "busy_ns", .unit = UNIT_NS, .merge = MERGE_SUM, .glyph = '#' },
	};
	struct table *table =
		table_new(&(struct table_def){ "bars", NULL, VIEW_BARS, TABLE_COLUMNS(columns) });

	assert_int_equal(table_add(table, (struct cell[]){ cell_int(5) }), 0);
	assert_rendered(&text_format, table, 32,
			"\n\n|#############################|\n\n# busy 5 ns\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_is_one_line_in_base_units),
		cmocka_unit_test(text_folds_a_histogram_to_powers_of_two),
		cmocka_unit_test(a_grid_cuts_text_to_fit_and_owns_up_to_hidden_rows),
		cmocka_unit_test(folded_lines_survive_any_name_and_keep_the_total),
		cmocka_unit_test(bars_need_no_column_beside_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
