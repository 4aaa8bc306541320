// SPDX-License-Identifier: MIT
/* Unwinds and names this program's own stacks, which takes no privileges. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>
#include <unistd.h>

#include <cmocka.h>

#include "../workloads/frames.h"
#include "stack/elf/arch.h"
#include "stack/resolver.h"
#include "util.h"

#define MAX_DEPTH 128

static struct stack_pool *pool;
static struct resolver *resolver;
static struct stack_sample sample;
static uint64_t bytes[32 << 10];
static uintptr_t stack_top;

static void note_stack_top(void)
{
	pthread_attr_t attr;
	size_t size;
	void *low;

	pthread_getattr_np(pthread_self(), &attr);
	pthread_attr_getstack(&attr, &low, &size);
	pthread_attr_destroy(&attr);
	stack_top = (uintptr_t)low + size;
}

static void take_registers(const mcontext_t *machine)
{
#ifdef __x86_64__
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15 };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		sample.regs[i] = machine->gregs[order[i]];
	sample.pc = machine->gregs[REG_RIP];
#else
	memcpy(sample.regs, machine->regs, sizeof(machine->regs));
	sample.regs[ARCH_SP] = machine->sp;
	sample.pc = machine->pc;
#endif
}

__attribute__((no_sanitize("address"))) KEEP static void capture(void)
{
	const volatile uint64_t *from;
	ucontext_t context;

	getcontext(&context);
	sample = (struct stack_sample){ .time_ns = clock_ns(CLOCK_MONOTONIC),
					.pid = getpid(),
					.tid = gettid(),
					.uid = geteuid(),
					.gid = getegid(),
					.flags = STACK_USER };
	take_registers(&context.uc_mcontext);
	sample.user_base = sample.regs[ARCH_SP];
	sample.user_size = MIN(stack_top - sample.user_base, sizeof(bytes));
	from = (const void *)sample.user_base; /* NOLINT(performance-no-int-to-ptr) */
	for (size_t i = 0; i < sample.user_size / sizeof(*from); i++)
		bytes[i] = from[i];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEEP static void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		capture();
	NO_TAIL_CALL();
}

static struct resolved_stack resolve(enum unwind_end end)
{
	struct resolved_stack stack;

	assert_int_equal(resolver_resolve(resolver, &sample, bytes, &stack), 0);
	assert_int_equal(stack.end, end);
	return stack;
}

static int count(const struct resolved_stack *stack, const char *name)
{
	int found = 0;

	for (size_t i = 0; i < stack->user_depth; i++)
		found += !strcmp(stack->user[i]->name, name);
	return found;
}

static void whole_from_start_to_leaf(void **state)
{
	struct resolved_stack stack;

	descend(10);
	stack = resolve(UNWIND_WHOLE);
	assert_string_equal(stack.user[0]->name, "_start");
	assert_string_equal(stack.user[stack.user_depth - 1]->name, "capture");
	assert_non_null(strstr(stack.user[0]->module, "/test_resolver"));
	assert_int_equal(count(&stack, "descend"), 10);
	assert_int_equal(count(&stack, "main"), 1);
	assert_int_equal(count(&stack, "__libc_start_main"), 1);
}

KEEP static void *thread_main(void *arg)
{
	note_stack_top();
	descend(3);
	return NULL;
}

static void whole_in_a_thread(void **state)
{
	struct resolved_stack stack;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, thread_main, NULL), 0);
	pthread_join(thread, NULL);
	note_stack_top();
	stack = resolve(UNWIND_WHOLE);
	assert_int_equal(count(&stack, "thread_main"), 1);
	assert_int_equal(count(&stack, "main"), 0);
}

KEEP static void on_signal(int number)
{
	descend(2);
	NO_TAIL_CALL();
}

static void whole_through_a_signal_frame(void **state)
{
	struct resolved_stack stack;

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	raise(SIGUSR1);
	stack = resolve(UNWIND_WHOLE);
	assert_int_equal(count(&stack, "on_signal"), 1);
	assert_int_equal(count(&stack, __func__), 1);
}

/* A frame of varying size is found by the frame pointer, which callees save and restore. */
KEEP static void with_alloca(size_t size)
{
	_Alignas(64) volatile char aligned[64];
	volatile char *varying = alloca(size);

	varying[0] = aligned[0] = 0;
	descend(2);
	varying[1] = aligned[0];
}

static void whole_through_a_realigned_frame(void **state)
{
	struct resolved_stack stack;

	with_alloca(1000);
	stack = resolve(UNWIND_WHOLE);
	assert_int_equal(count(&stack, "with_alloca"), 1);
	assert_int_equal(count(&stack, __func__), 1);
}

static void too_deep_keeps_the_leaf(void **state)
{
	struct resolved_stack stack;

	descend(MAX_DEPTH + 10);
	stack = resolve(UNWIND_TRUNCATED);
	assert_int_equal(stack.user_depth, MAX_DEPTH + 1);
	assert_string_equal(stack.user[0]->name, "[truncated]");
	assert_string_equal(stack.user[MAX_DEPTH]->name, "capture");
}

static void exactly_the_limit_is_whole(void **state)
{
	struct resolved_stack stack;

	descend(1);
	stack = resolve(UNWIND_WHOLE);
	descend(1 + MAX_DEPTH - stack.user_depth);
	assert_int_equal(resolve(UNWIND_WHOLE).user_depth, MAX_DEPTH);
}

static void short_copy_is_truncated_only_if_cut(void **state)
{
	descend(50);
	sample.user_size -= stack_top - (uintptr_t)__builtin_frame_address(0) + 128;
	assert_string_equal(resolve(UNWIND_INCOMPLETE).user[0]->name, "[incomplete]");
	sample.flags |= STACK_CUT;
	assert_string_equal(resolve(UNWIND_TRUNCATED).user[0]->name, "[truncated]");
}

static void zeros_are_not_the_end(void **state)
{
	size_t kept;

	descend(50);
	kept = (uintptr_t)__builtin_frame_address(0) - 128 - sample.user_base;
	memset((char *)bytes + kept, 0, sample.user_size - kept);
	sample.flags |= STACK_CUT;
	resolve(UNWIND_INCOMPLETE);
}

/* Real return addresses in the wrong places lead the unwinder further astray than noise would. */
static void shuffled_stacks_are_survived(void **state)
{
	unsigned int seed = 1;
	struct resolved_stack stack;

	for (int round = 0; round < 2000; round++) {
		size_t words;

		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
		raise(SIGUSR1);
		words = sample.user_size / sizeof(bytes[0]);
		for (int i = 0; i < 200; i++)
			bytes[rand_r(&seed) % words] = bytes[rand_r(&seed) % words];
		assert_int_equal(resolver_resolve(resolver, &sample, bytes, &stack), 0);
		assert_in_range(stack.user_depth, 1, MAX_DEPTH + 1);
		assert_int_equal(stack.end == UNWIND_WHOLE, stack.user[0]->kind != FRAME_MARK);
	}
}

static void unmapped_code_is_unknown(void **state)
{
	struct resolved_stack stack;

	descend(1);
	sample.pc = 0x1000;
	stack = resolve(UNWIND_INCOMPLETE);
	assert_int_equal(stack.user_depth, 2);
	assert_string_equal(stack.user[1]->name, "[unknown]");
}

static void no_user_side_is_whole(void **state)
{
	sample = (struct stack_sample){ .pid = 2, .tid = 2 };
	assert_int_equal(resolve(UNWIND_WHOLE).user_depth, 0);
}

static int set_up(void **state)
{
	const pid_t pid = getpid();
	struct resolver_opts opts = { .max_depth = MAX_DEPTH, .pids = &pid, .nr_pids = 1 };

	note_stack_top();
	opts.pool = pool = stack_pool_new();
	return resolver_new(&opts, &resolver);
}

static int tear_down(void **state)
{
	resolver_free(resolver);
	stack_pool_free(pool);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_from_start_to_leaf),
		cmocka_unit_test(whole_in_a_thread),
		cmocka_unit_test(whole_through_a_signal_frame),
		cmocka_unit_test(whole_through_a_realigned_frame),
		cmocka_unit_test(too_deep_keeps_the_leaf),
		cmocka_unit_test(exactly_the_limit_is_whole),
		cmocka_unit_test(short_copy_is_truncated_only_if_cut),
		cmocka_unit_test(zeros_are_not_the_end),
		cmocka_unit_test(shuffled_stacks_are_survived),
		cmocka_unit_test(unmapped_code_is_unknown),
		cmocka_unit_test(no_user_side_is_whole),
	};
	int failed = cmocka_run_group_tests(tests, set_up, tear_down);

	NO_TAIL_CALL();
	return failed;
}
