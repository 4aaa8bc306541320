// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "format/prom/tables.h"
#include "util.h"

#define assert_has(store, text) assert_true(has(store, text))
#define assert_lacks(store, text) assert_false(has(store, text))

static const struct column columns[] = {
	{ "disk", .type = TYPE_TEXT },
	{ "bytes", NULL, TYPE_INT, UNIT_BYTES, .merge = MERGE_SUM },
	{ "busy", NULL, TYPE_REAL, UNIT_RATIO, .merge = MERGE_MEAN },
	{ "wait_ns", NULL, TYPE_HIST, UNIT_NS, .merge = MERGE_SUM },
};

static bool has(const struct prom_store *store, const char *part)
{
	size_t size;
	char *text;
	FILE *file = open_memstream(&text, &size);
	bool found;

	prom_store_write(store, file);
	fclose(file);
	found = strstr(text, part);
	free(text);
	return found;
}

static void add_to(struct prom_store *store, const struct table_def *def, const struct cell *row)
{
	struct table *table = table_new(def);
	struct report report = { "test", .tables = &table, .nr_tables = 1 };

	assert_int_equal(table_add(table, row), 0);
	assert_int_equal(prom_add_report(store, &report, NULL), 0);
	table_free(table);
}

static void add(struct prom_store *store, const char *table, const char *disk, int64_t bytes)
{
	add_to(store, &(struct table_def){ table, TABLE_COLUMNS(columns) },
	       (struct cell[]){ cell_text(disk), cell_int(bytes), cell_real(0.5), {} });
}

static void test_every_bound_splits_exactly(void **state)
{
	static const int exponents[] = { 10, 12, 14, 16, 17, 18, 19, 20, 21, 22,
					 23, 24, 25, 26, 27, 28, 29, 30, 32, 34 };
	struct prom_store *store = prom_store_new(1);
	struct hist hist = {};
	char line[128];

	for (size_t i = 0; i < ARRAY_SIZE(exponents); i++) {
		hist_add(&hist, (1ULL << exponents[i]) - 1);
		hist_add(&hist, 1ULL << exponents[i]);
	}
	hist_add(&hist, 1ULL << 50);
	for (int twice = 0; twice < 2; twice++)
		add_to(store, &(struct table_def){ "io", TABLE_COLUMNS(columns) },
		       (struct cell[]){ {}, {}, {}, cell_hist(&hist) });
	for (size_t i = 0; i < ARRAY_SIZE(exponents); i++) {
		snprintf(line, sizeof(line),
			 "\nasp_test_io_wait_seconds_bucket{le=\"%.12g\"} %zu\n",
			 (double)(1ULL << exponents[i]) / 1e9, 2 * (2 * i + 1));
		assert_has(store, line);
	}
	assert_has(store, "{le=\"+Inf\"} 82\n");
	assert_has(store, "\nasp_test_io_wait_seconds_count 82\n");
	assert_lacks(store, "bytes");
	prom_store_free(store);
}

static void test_counters_stay_and_gauges_do_not(void **state)
{
	struct prom_store *store = prom_store_new(2);

	add(store, "io", "sda", 5);
	add(store, "io", "sda", -3);
	assert_has(store, "\nasp_test_io_busy_ratio{disk=\"sda\"} 0.5\n");
	add(store, "io", "sdb", 1);
	assert_has(store, "\nasp_test_io_bytes_total{disk=\"sda\"} 5\n");
	assert_lacks(store, "ratio{disk=\"sda\"}");
	prom_store_end_round(store);
	assert_lacks(store, "ratio");
	prom_store_free(store);
}

static void test_overflow_keeps_sums_and_expiry_makes_room(void **state)
{
	struct prom_store *store = prom_store_new(1);

	add(store, "io", "sda", 1);
	add(store, "io", "sdb", 2);
	add(store, "io", "sdc", 4);
	assert_has(store, "\nasp_test_io_bytes_total{overflow=\"true\"} 6\n");
	assert_has(store, "\nasp_overflow_rows_total{collector=\"test\",table=\"io\"} 2\n");
	assert_lacks(store, "ratio{overflow");
	prom_store_age(store, 100, 10);
	add(store, "other", "sda", 1);
	prom_store_age(store, 111, 10);
	assert_has(store, "io_bytes_total{disk=\"sda\"} 1\n");
	assert_lacks(store, "{overflow");
	prom_store_age(store, 122, 10);
	assert_lacks(store, "sda");
	add(store, "io", "sdb", 8);
	assert_has(store, "io_bytes_total{disk=\"sdb\"} 8\n");
	prom_store_free(store);
}

static void test_empty_and_null_labels_share_a_series(void **state)
{
	struct prom_store *store = prom_store_new(2);

	add(store, "io", "", 1);
	add(store, "io", NULL, 2);
	assert_has(store, "\nasp_test_io_bytes_total 3\n");
	prom_store_free(store);
}

static void test_names_from_a_recording_are_made_valid(void **state)
{
	static const struct column odd[] = {
		{ "le", .type = TYPE_TEXT },
		{ "9 \"a\"", .type = TYPE_TEXT },
		{ "9\n-a-", .type = TYPE_TEXT },
		{ "Top\nsum", NULL, TYPE_INT, UNIT_COUNT, .merge = MERGE_MAX },
	};
	struct prom_store *store = prom_store_new(1);

	add_to(store, &(struct table_def){ "{t}", TABLE_COLUMNS(odd) },
	       (struct cell[]){ cell_text("a\n"), cell_text("b"), cell_text("c"), cell_int(7) });
	assert_has(store, "\nasp_test_x_t__top_sum_value{le_=\"a?\",x9__a_=\"b\"} 7\n");
	prom_store_free(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_bound_splits_exactly),
		cmocka_unit_test(test_counters_stay_and_gauges_do_not),
		cmocka_unit_test(test_overflow_keeps_sums_and_expiry_makes_room),
		cmocka_unit_test(test_empty_and_null_labels_share_a_series),
		cmocka_unit_test(test_names_from_a_recording_are_made_valid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
