// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "stack/names/kernel_names.h"

#define BASE 0xffffffff81000000ULL
#define FUNCTION_SIZE 0x100

struct fake_kernel {
	char *symbols[STACK_KERNEL_FRAMES];
	int nr_questions;
};

static const char *describe(void *ctx, __u64 addr)
{
	struct fake_kernel *kernel = ctx;

	kernel->nr_questions++;
	return kernel->symbols[(addr - BASE) / FUNCTION_SIZE];
}

/* Checks the folded form of a stack, which is named twice; modules follow a backtick. */
static void check(struct fake_kernel *kernel, const struct stack_sample *sample,
		  const char *expected)
{
	const struct frame *frames[STACK_KERNEL_FRAMES];
	struct stack_pool *pool = stack_pool_new();
	struct kernel_names *names = kernel_names_new(describe, kernel, pool);
	int depth = kernel_names_resolve(names, sample, frames), len = 0;
	char folded[1024] = "";

	assert_int_equal(kernel_names_resolve(names, sample, frames), depth);
	assert_int_equal(kernel->nr_questions, sample->kernel_depth);
	for (int i = 0; i < depth; i++) {
		len += snprintf(folded + len, sizeof(folded) - len, "%s%s", i ? ";" : "",
				frames[i]->name);
		if (strcmp(frames[i]->module, "[kernel]") != 0)
			len += snprintf(folded + len, sizeof(folded) - len, "`%s",
					frames[i]->module);
	}
	assert_string_equal(folded, expected);
	kernel_names_free(names);
	stack_pool_free(pool);
}

/* A stack of the functions given, leaf first. */
static void check_names(const char *names, __u32 flags, const char *expected)
{
	struct stack_sample sample = { .flags = flags };
	char *copy = strdup(names), *rest = copy;
	struct fake_kernel kernel = {};

	for (__u64 i = 0; rest; i++) {
		kernel.symbols[i] = strsep(&rest, " ");
		sample.kernel[sample.kernel_depth++] = BASE + FUNCTION_SIZE * i + 8;
	}
	check(&kernel, &sample, expected);
	free(copy);
}

static void tracer_frames_are_stripped(void **state)
{
	check_names("bpf_prog_12ab_on_switch bpf_trace_run4 __bpf_trace_sched_switch __schedule a",
		    0, "a;__schedule");
	check_names("unlisted trace_call_bpf kprobe_perf_func kprobe_int3_handler exc_int3 "
		    "asm_exc_int3 __schedule",
		    0, "__schedule");
	check_names("kprobe_dispatcher call_break_hook el1_dbg el1h_64_sync_handler el1h_64_sync "
		    "__schedule",
		    0, "__schedule");
}

static void other_frames_are_kept(void **state)
{
	check_names("bpf_prog_1 __schedule el1_abort el1h_64_sync_handler el1h_64_sync copy", 0,
		    "copy;el1h_64_sync;el1h_64_sync_handler;el1_abort;__schedule");
	check_names("__schedule synchronize_rcu bpf_prog_load __sys_bpf", 0,
		    "__sys_bpf;bpf_prog_load;synchronize_rcu;__schedule");
	check_names("bpf_prog_1 bpf_trace_run4 a", STACK_INTERRUPTED,
		    "a;bpf_trace_run4;bpf_prog_1");
}

static void a_return_address_belongs_to_its_call(void **state)
{
	struct fake_kernel kernel = { .symbols = { "ends_in_a_call", "next" } };
	const struct stack_sample sample = {
		.kernel_depth = 2,
		.kernel = { BASE + FUNCTION_SIZE, BASE + FUNCTION_SIZE },
	};

	check(&kernel, &sample, "ends_in_a_call;next");
}

static void modules_and_nameless_code_are_told_apart(void **state)
{
	struct fake_kernel kernel = { .symbols = { "xfs_iget [xfs]", "0xffffffff81000107", NULL } };
	const struct stack_sample sample = {
		.kernel_depth = 3,
		.kernel = { BASE, BASE + 0x108, BASE + 0x208 },
	};

	check(&kernel, &sample, "[kernel];[kernel];xfs_iget`[xfs]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tracer_frames_are_stripped),
		cmocka_unit_test(other_frames_are_kept),
		cmocka_unit_test(a_return_address_belongs_to_its_call),
		cmocka_unit_test(modules_and_nameless_code_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
