// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "model/table.h"
#include "model/utf8.h"

enum {
	NAME,
	CPU,
	SUM,
	PEAK,
	MEAN,
	LABEL,
	NR_COLUMNS
};

static const struct column columns[] = {
	[NAME] = { "name", .type = TYPE_TEXT },
	[CPU] = { .name = "cpu" },
	[SUM] = { "sum", .merge = MERGE_SUM, .sort = true },
	[PEAK] = { "peak", .merge = MERGE_MAX },
	[MEAN] = { "mean", .type = TYPE_REAL, .merge = MERGE_MEAN },
	[LABEL] = { "label", .type = TYPE_TEXT, .merge = MERGE_LAST },
};

static struct table *new_table(enum view view)
{
	return table_new(&(struct table_def){ "test", .view = view, TABLE_COLUMNS(columns) });
}

static void add(struct table *table, const char *name, int cpu, int value, const char *label)
{
	struct cell cells[NR_COLUMNS] = { cell_text(name), cell_int(cpu),    cell_int(value),
					  cell_int(value), cell_real(value), cell_text(label) };

	assert_int_equal(table_add(table, cells), 0);
}

static void rows_merge_by_the_keys_that_are_not_hidden(void **state)
{
	struct table *table = new_table(VIEW_GRID);

	table->columns[CPU].hidden = true;
	add(table, "a", 0, -7, "first");
	add(table, "b", 0, 5, NULL);
	add(table, "a", 1, -2, "second");
	add(table, "a", 2, -3, NULL);
	table_sort(table);

	assert_int_equal(table->nr_rows, 2);
	assert_string_equal(table->rows[0][NAME].text, "b");
	assert_true(cell_is_null(&table->rows[0][LABEL]));
	assert_int_equal(table->rows[1][SUM].integer, -12);
	assert_int_equal(table->rows[1][PEAK].integer, -2);
	assert_float_equal(table->rows[1][MEAN].real, -4, 1e-9);
	assert_string_equal(table->rows[1][LABEL].text, "second");
	assert_int_equal(table_column(table, "cpu"), -1);
	table_free(table);
}

static void null_is_neither_empty_nor_zero(void **state)
{
	struct table *table = new_table(VIEW_GRID);

	add(table, "", 0, 1, NULL);
	add(table, NULL, 0, 1, NULL);
	assert_int_equal(table_add(table, (struct cell[NR_COLUMNS]){ [MEAN] = cell_real(
									     __builtin_nan("")) }),
			 0);
	assert_int_equal(table->nr_rows, 3);
	assert_true(cell_is_null(&table->rows[2][SUM]));
	assert_true(cell_is_null(&table->rows[2][MEAN]));
	table_free(table);
}

static bool is_on_cpu_0(const struct table *table, size_t row, void *ctx)
{
	return table_number(table, row, "cpu") == 0;
}

static void a_removed_row_starts_afresh_and_last(void **state)
{
	struct table *table = new_table(VIEW_GRID);

	add(table, "a", 0, 7, NULL);
	add(table, "b", 0, 7, NULL);
	add(table, "c", 1, 2, NULL);
	table_remove_if(table, is_on_cpu_0, NULL);
	add(table, "a", 0, 5, NULL);
	add(table, "c", 1, 3, NULL);
	table_sort(table);

	assert_int_equal(table->nr_rows, 2);
	assert_string_equal(table->rows[0][NAME].text, "c");
	assert_int_equal(table->rows[1][SUM].integer, 5);
	table_free(table);
}

static void events_never_merge(void **state)
{
	struct table *table = new_table(VIEW_EVENTS);

	add(table, "a", 0, 1, NULL);
	add(table, "a", 0, 1, NULL);
	assert_int_equal(table->nr_rows, 2);
	table_free(table);
}

static void text_is_utf8_whatever_went_in(void **state)
{
	static const char *const cases[][2] = {
		{ "na\xc3\xafve \xf0\x9f\x90\x8d", "na\xc3\xafve \xf0\x9f\x90\x8d" },
		{ "cut \xe2\x82", "cut ??" },
		{ "overlong \xc0\xaf", "overlong ??" },
		{ "surrogate \xed\xa0\x80", "surrogate ???" },
		{ "too high \xf4\x90\x80\x80.", "too high ????." },
		{ "\xf4\x90\x80\x80\xc3\xaf\xff", "????\xc3\xaf?" },
	};
	struct table *table = new_table(VIEW_GRID);

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		add(table, cases[i][0], 0, 1, NULL);
		assert_string_equal(table->rows[i][NAME].text, cases[i][1]);
	}
	table_free(table);
}

static void long_text_is_mended_at_any_place(void **state)
{
	static const uint8_t valid[] = { 0xc3, 0xaf }, too_high[] = { 0xf4, 0x90, 0x80, 0x80 };

	for (size_t at = 0; at < 1200; at += sizeof(valid)) {
		char bytes[1208] = "", *text;

		for (size_t i = 0; i < 1204; i += sizeof(valid))
			memcpy(bytes + i, valid, sizeof(valid));
		memcpy(bytes + at, too_high, sizeof(too_high));
		text = utf8_dup(bytes);
		memset(bytes + at, '?', sizeof(too_high));
		assert_string_equal(text, bytes);
		free(text);
	}
}

static void a_name_that_is_not_utf8_has_one_count(void **state)
{
	struct counts counts = {};

	assert_int_equal(counts_add(&counts, "cut \xe2\x82", 2), 0);
	assert_int_equal(counts_add(&counts, "cut \xe2\x82", 3), 0);
	assert_int_equal(counts.nr, 1);
	assert_int_equal(counts_find(&counts, "cut ??")->value, 5);
	counts_clear(&counts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_merge_by_the_keys_that_are_not_hidden),
		cmocka_unit_test(null_is_neither_empty_nor_zero),
		cmocka_unit_test(a_removed_row_starts_afresh_and_last),
		cmocka_unit_test(events_never_merge),
		cmocka_unit_test(text_is_utf8_whatever_went_in),
		cmocka_unit_test(long_text_is_mended_at_any_place),
		cmocka_unit_test(a_name_that_is_not_utf8_has_one_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
