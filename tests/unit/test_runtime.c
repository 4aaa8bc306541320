// SPDX-License-Identifier: MIT
/* Plugs in a made-up runtime, whose frames are bare return addresses into anonymous memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "../workloads/frames.h"
#include "stack/resolver.h"
#include "stack/runtime.h"
#include "stack/unwind/unwind.h"

#define CODE_BYTES 4096
#define STACK_BASE 0x10000

static struct stack_pool *pool;
static struct resolver *resolver;
static uintptr_t code;
static int nr_attached;
static char calls[16]; /* s for each step, n for each name */

static bool toy_recognize(const struct mapping *mapping)
{
	return mapping->start == code;
}

static int toy_attach(void *state, void *shared, struct process *process,
		      const struct mapping *mapping)
{
	uint64_t *start = state;

	nr_attached += !*start;
	*start = mapping->start;
	return 0;
}

static void toy_detach(void *state)
{
	nr_attached--;
}

static int toy_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	struct cursor *cursor = &unwinder->cursor;

	if (at->addr - *(uint64_t *)state >= CODE_BYTES)
		return STEP_DECLINED;
	calls[strlen(calls)] = 's';
	if (!cursor_read(cursor, cursor->regs[ARCH_SP], &cursor->pc))
		return STEP_LOST;
	cursor->regs[ARCH_SP] += sizeof(uint64_t);
	return cursor->pc ? STEP_NEXT : STEP_DONE;
}

static const struct frame *toy_name(void *state, struct stack_pool *frames,
				    const struct location *at)
{
	char name[32];

	calls[strlen(calls)] = 'n';
	snprintf(name, sizeof(name), "toy_%d", (int)(at->addr - *(uint64_t *)state));
	return stack_pool_frame(frames, &(struct frame){ .name = name });
}

static bool toy_is_thread_root(const char *function)
{
	return !strcmp(function, "toy_main");
}

static const struct runtime toy_runtime = {
	.recognize = toy_recognize,
	.state_size = sizeof(uint64_t),
	.attach = toy_attach,
	.detach = toy_detach,
	.step = toy_step,
	.name = toy_name,
	.is_thread_root = toy_is_thread_root,
};

/* Takes the place of asp's own list. */
const struct runtime *const runtimes[] = { &toy_runtime, NULL };

KEEP static void toy_main(void)
{
	NO_TAIL_CALL();
}

/* Resolves a stack of three @callers, beneath a leaf at offset 1. Returns it folded. */
static const char *fold(const uint64_t callers[3])
{
	struct stack_sample sample = { .time_ns = clock_ns(CLOCK_MONOTONIC),
				       .pid = getpid(),
				       .tid = gettid(),
				       .uid = geteuid(),
				       .gid = getegid(),
				       .flags = STACK_USER,
				       .pc = code + 1,
				       .regs[ARCH_SP] = STACK_BASE,
				       .user_base = STACK_BASE,
				       .user_size = 3 * sizeof(*callers) };
	struct resolved_stack stack;
	static char text[256];
	char *end = text;

	assert_int_equal(resolver_resolve(resolver, &sample, callers, &stack), 0);
	for (size_t i = 0; i < stack.user_depth; i++)
		end = stpcpy(stpcpy(end, i ? ";" : ""), stack.user[i]->name);
	return text;
}

static void a_runtime_steps_over_its_frames_and_then_names_them(void **state)
{
	assert_string_equal(fold((uint64_t[]){ code + 2, code + 3, 0 }), "toy_3;toy_2;toy_1");
	assert_string_equal(calls, "sssnnn");
	assert_int_equal(nr_attached, 1);
}

static void a_runtime_may_lose_its_way(void **state)
{
	assert_string_equal(fold((uint64_t[]){ code + 2, code + 3, code + 4 }),
			    "[incomplete];toy_4;toy_3;toy_2;toy_1");
}

static void what_lies_beyond_a_thread_root_is_dropped(void **state)
{
	assert_string_equal(fold((uint64_t[]){ (uintptr_t)toy_main, code + 2, 0 }),
			    "toy_main;toy_1");
}

static int set_up(void **state)
{
	const pid_t pid = getpid();
	struct resolver_opts opts = { .max_depth = 8, .pids = &pid, .nr_pids = 1 };

	memset(calls, 0, sizeof(calls));
	opts.pool = pool = stack_pool_new();
	return resolver_new(&opts, &resolver);
}

static int tear_down(void **state)
{
	resolver_free(resolver);
	stack_pool_free(pool);
	return nr_attached;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_runtime_steps_over_its_frames_and_then_names_them),
		TEST(a_runtime_may_lose_its_way),
		TEST(what_lies_beyond_a_thread_root_is_dropped),
	};

	code = (uintptr_t)mmap(NULL, CODE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
			       -1, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
