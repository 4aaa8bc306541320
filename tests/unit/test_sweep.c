// SPDX-License-Identifier: MIT
/* What a run that never ends lets go of: old stacks, and their numbers in a recording. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "recording/load.h"
#include "recording/writer.h"

#define PER_INTERVAL 1000
#define NR_INTERVALS 30

static const struct stack *numbered(struct stack_pool *pool, long number)
{
	const struct frame *frames[2];
	char name[32];

	snprintf(name, sizeof(name), "%ld", number);
	frames[0] = stack_pool_frame(pool, &(struct frame){ .name = "main", .module = "app" });
	frames[1] = stack_pool_frame(pool, &(struct frame){ .name = name, .module = "app" });
	return stack_pool_stack(pool, frames, 2);
}

static long number_of(const struct stack *stack)
{
	assert_string_equal(stack->frames[0]->name, "main");
	return strtol(stack->frames[1]->name, NULL, 10);
}

static void only_what_is_in_use_outlives_sweeps(void **state)
{
	struct stack_pool *pool = stack_pool_new();
	const struct frame *mark = stack_pool_mark(pool, "[lost]");
	const struct stack *lost = stack_pool_stack(pool, &mark, 1);
	const struct stack *kept = numbered(pool, 1), *asked = numbered(pool, 2);
	size_t bytes = stack_pool_bytes(pool);

	for (long number = 3; number < 100; number++)
		numbered(pool, number);
	stack_pool_sweep(pool);
	assert_true(stack_pool_bytes(pool) > 10 * bytes);
	stack_keep(kept);
	assert_ptr_equal(numbered(pool, 2), asked);
	stack_pool_sweep(pool);
	assert_int_equal(stack_pool_bytes(pool), bytes);
	assert_int_equal(number_of(kept), 1);
	assert_string_equal(lost->frames[0]->name, "[lost]");
	stack_pool_free(pool);
}

static void ever_new_stacks_take_bounded_memory(void **state)
{
	struct stack_pool *pool = stack_pool_new();

	for (long number = 0; number < 200 * PER_INTERVAL; number++) {
		numbered(pool, number);
		if (number % PER_INTERVAL == 0 && stack_pool_sweep_is_due(pool))
			stack_pool_sweep(pool);
		assert_true(stack_pool_bytes(pool) < 4 << 20);
	}
	stack_pool_free(pool);
}

static void write_interval(struct writer *writer, struct stack_pool *pool, long first)
{
	static const struct column columns[] = {
		{ .name = "number" },
		{ .name = "text", .type = TYPE_TEXT },
		{ .name = "frames", .type = TYPE_STACK },
	};
	struct table *table =
		table_new(&(struct table_def){ "rows", NULL, VIEW_NONE, TABLE_COLUMNS(columns) });
	char text[64];

	for (long number = first; number < first + PER_INTERVAL; number++) {
		snprintf(text, sizeof(text), "%040ld", number);
		table_add(table, (struct cell[]){ cell_int(number), cell_text(text),
						  cell_stack(numbered(pool, number)) });
	}
	assert_int_equal(writer_add(writer, &(struct report){ "test", 1, 1, &(struct counts){},
							      .tables = &table, .nr_tables = 1 }),
			 0);
	assert_int_equal(writer_commit(writer), 0);
	table_free(table);
	stack_pool_sweep(pool);
}

/* New stacks get the addresses of old ones, and the first ones come back at the end. */
static void a_recording_outlives_its_stacks(void **state)
{
	struct stack_pool *pool = stack_pool_new();
	FILE *file = tmpfile();
	struct writer *writer = writer_new(file, WRITER_HEAD);
	struct problem problem;
	struct run *run;
	char path[32];

	for (long nr = 0; nr <= NR_INTERVALS; nr++)
		write_interval(writer, pool, nr % NR_INTERVALS * PER_INTERVAL);
	assert_int_equal(writer_finish(writer, true) ?: fflush(file), 0);
	snprintf(path, sizeof(path), "/dev/fd/%d", fileno(file));
	assert_int_equal(run_load(path, &(struct load_opts){}, &run, &problem), 0);
	assert_int_equal(run->nr_reports, NR_INTERVALS + 1);
	run_for_each(report, run, "test") {
		for (size_t row = 0; row < PER_INTERVAL; row++) {
			const struct cell *cells = report->tables[0]->rows[row];

			assert_int_equal(strtol(cells[1].text, NULL, 10), cells[0].integer);
			assert_int_equal(number_of(cells[2].stack), cells[0].integer);
		}
	}
	run_free(run);
	writer_free(writer);
	fclose(file);
	stack_pool_free(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_is_in_use_outlives_sweeps),
		cmocka_unit_test(ever_new_stacks_take_bounded_memory),
		cmocka_unit_test(a_recording_outlives_its_stacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
