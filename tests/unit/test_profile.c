// SPDX-License-Identifier: MIT
/* The arithmetic of asp-profile: sharing out skipped samples, and the table of functions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "collect/profile/functions.h"
#include "collect/profile/samples.h"

#define NR_STACKS 8

static const struct stack stacks[NR_STACKS];

struct drained {
	struct sample_count by_stack[NR_STACKS];
	struct sample_count unsampled;
};

static int note(void *ctx, const struct sample_owner *owner, const struct named_stack *named,
		struct sample_count count)
{
	struct drained *drained = ctx;
	struct sample_count *sum =
		named ? &drained->by_stack[named->stack - stacks] : &drained->unsampled;

	sum->samples += count.samples;
	sum->events += count.events;
	return 0;
}

static struct drained drain(struct samples *samples, __u32 epoch)
{
	struct drained drained = {};

	assert_int_equal(samples_drain(samples, epoch, note, &drained), 0);
	return drained;
}

/* As the BPF program does it. */
static void offer(struct samples *samples, __u32 epoch, int stack, __u64 period, __u64 stride,
		  bool taken)
{
	const struct profile_sample sample = { { .epoch = epoch }, period, stride };

	if (taken)
		samples_add(samples, &sample, &(struct named_stack){ .stack = &stacks[stack] });
	else
		samples_add_skipped(samples, &sample.owner, &(struct sample_count){ 1, period });
}

static void test_thinning_keeps_totals_exact_and_shares_fair(void **state)
{
	struct sample_count truth[NR_STACKS] = {}, sum = {}, true_sum = {};
	struct samples samples = {};
	struct drained drained;

	srandom(1);
	for (int i = 0; i < 400000; i++) {
		/* Each stack has its own time, so its own stride: the first was never thinned. */
		int stack = i / 50000;
		__u64 stride = STRIDE_ONE + 50ULL * stack,
		      period = 1 + random() % (100 * stack + 1);

		offer(&samples, 1, stack, period, stride, random() % stride < STRIDE_ONE);
		truth[stack].samples++;
		truth[stack].events += period;
	}
	drained = drain(&samples, 1);
	for (int stack = 0; stack < NR_STACKS; stack++) {
		const struct sample_count *count = &drained.by_stack[stack];

		assert_in_range(count->samples, 46000, 54000);
		assert_in_range(count->events, truth[stack].events * 9 / 10,
				truth[stack].events * 11 / 10);
		sum.samples += count->samples;
		sum.events += count->events;
		true_sum.events += truth[stack].events;
	}
	assert_int_equal(drained.by_stack[0].samples, 50000);
	assert_int_equal(sum.samples, 400000);
	assert_int_equal(sum.events, true_sum.events);
}

static void test_samples_with_no_stack_to_stand_for_them_are_unsampled(void **state)
{
	struct samples samples = {};
	struct drained drained;

	offer(&samples, 1, 0, 5, STRIDE_ONE, true);
	offer(&samples, 1, 1, 7, 1000, false);
	offer(&samples, 2, 2, 9, STRIDE_ONE, true);
	drained = drain(&samples, 1);
	assert_int_equal(drained.by_stack[0].events, 5);
	assert_int_equal(drained.unsampled.events, 7);
	assert_int_equal(drained.by_stack[2].events, 0);
	assert_int_equal(drain(&samples, 2).by_stack[2].events, 9);
	assert_null(samples.owners);
}

/* One letter a frame, root first; capitals are the kernel's. */
static void add(struct table *table, struct stack_pool *pool, const char *letters,
		struct function_weight weight)
{
	const struct cell nobody[NR_TASK_COLUMNS] = {};
	const struct frame *frames[8];
	size_t depth = 0;

	for (; letters[depth]; depth++) {
		const char name[] = { letters[depth], '\0' };
		const struct frame frame = { name, "/lib/m", NULL,
					     .kind = *name < 'a' ? FRAME_KERNEL : FRAME_USER };

		frames[depth] = stack_pool_frame(pool, &frame);
	}
	assert_int_equal(
		functions_add(table, nobody, stack_pool_stack(pool, frames, depth), &weight), 0);
}

static const struct cell *cell_of(const struct table *table, const char *function,
				  const char *column)
{
	size_t row = 0;

	while (strcmp(table->rows[row][table_column(table, "function")].text, function) != 0)
		assert_true(++row < table->nr_rows);
	return &table->rows[row][table_column(table, column)];
}

static void test_recursion_counts_once_and_waits_go_to_user_code(void **state)
{
	struct table *table = table_new(&function_table);
	struct stack_pool *pool = stack_pool_new();

	functions_configure(table, &(struct functions_opts){ .measure = MEASURE_TIME });
	add(table, pool, "mabab", (struct function_weight){ .weight = 30 });
	add(table, pool, "maK", (struct function_weight){ .weight = 10 });
	add(table, pool, "mwKS", (struct function_weight){ .weight = 60, .off_cpu = true });
	functions_finish(table, false);
	assert_int_equal(cell_of(table, "a", "total_ns")->integer, 40);
	assert_int_equal(cell_of(table, "b", "total_ns")->integer, 30);
	assert_int_equal(cell_of(table, "w", "self_ns")->integer, 60);
	assert_int_equal(cell_of(table, "K", "self_ns")->integer, 10);
	assert_int_equal(cell_of(table, "S", "self_ns")->integer, 0);
	assert_float_equal(cell_of(table, "m", "total_ratio")->real, 1, 1e-6);
	assert_float_equal(cell_of(table, "m", "off_cpu_ratio")->real, 0.6, 1e-6);
	table_free(table);
	stack_pool_free(pool);
}

static void test_ipc_is_a_functions_own_and_needs_enough_samples(void **state)
{
	struct table *table = table_new(&function_table);
	struct stack_pool *pool = stack_pool_new();

	functions_configure(table, &(struct functions_opts){ .ipc = true });
	add(table, pool, "a", (struct function_weight){ .cycle_samples = 40, .cycles = 4000 });
	add(table, pool, "a", (struct function_weight){ .instructions = 1000 });
	add(table, pool, "ab", (struct function_weight){ .cycle_samples = 20, .cycles = 2000 });
	add(table, pool, "cb", (struct function_weight){ .instructions = 6000 });
	add(table, pool, "d", (struct function_weight){ .cycle_samples = 19, .cycles = 1900 });
	functions_finish(table, true);
	assert_float_equal(cell_of(table, "a", "ipc")->real, 0.25, 1e-6);
	assert_float_equal(cell_of(table, "b", "ipc")->real, 3, 1e-6);
	assert_true(cell_is_null(cell_of(table, "d", "ipc")));
	table_free(table);
	stack_pool_free(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_thinning_keeps_totals_exact_and_shares_fair),
		cmocka_unit_test(test_samples_with_no_stack_to_stand_for_them_are_unsampled),
		cmocka_unit_test(test_recursion_counts_once_and_waits_go_to_user_code),
		cmocka_unit_test(test_ipc_is_a_functions_own_and_needs_enough_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
