// SPDX-License-Identifier: MIT
/*
 * The input is a program. Its segments stand for the memory of a JVM, and its symbol "thread" for
 * some registers and a stack, which are unwound and named.
 */
#include <string.h>

#include "fuzz.h"
#include "stack/names/merge.h"
#include "stack/runtime.h"
#include "stack/runtime/memory.h"

#define MAX_DEPTH 16
#define IMAGE_SIZE (16 << 10)

struct thread {
	uint64_t pc, sp, fp, other_regs;
	uint64_t stack[48];
};

static int check_names(const struct stack_merge *merge)
{
	const struct frame *const *frames = merge->merged_end - merge->merged_depth;

	for (size_t i = 0; i < merge->merged_depth; i++)
		fuzz_require(frames[i] && frames[i]->name);
	/* What the seed holds: a method, inlined into itself, and called from the interpreter. */
	for (size_t i = 0; i + 2 < merge->merged_depth; i++) {
		if (!strcmp(frames[i]->name, "a.B.go") && frames[i]->line == 5 &&
		    frames[i + 2]->line == 7)
			return 0;
	}
	return -1;
}

static int resolve(struct process *process, struct stack_pool *pool, const struct thread *thread)
{
	static struct location locations[MAX_DEPTH];
	static struct unwinder unwinder = { .max_depth = MAX_DEPTH, .locations = locations };
	const struct frame *native[MAX_DEPTH], *merged[MAX_DEPTH];
	struct stack_sample sample = { .pc = thread->pc,
				       .user_base = thread->sp,
				       .user_size = sizeof(thread->stack) };
	struct stack_merge merge = { .sample = &sample,
				     .unwinder = &unwinder,
				     .pool = pool,
				     .native_end = native + MAX_DEPTH,
				     .merged_end = merged + MAX_DEPTH,
				     .keep_plumbing = thread->other_regs & 1 };

	for (size_t i = 0; i < STACK_REGS; i++)
		sample.regs[i] = thread->other_regs;
	sample.regs[ARCH_SP] = thread->sp;
	sample.regs[ARCH_FP] = thread->fp;
	fuzz_require(
		unwind(&unwinder, process, clock_ns(CLOCK_MONOTONIC), &sample, thread->stack) >= 0);
	merge.depth = unwinder.depth;
	for (size_t i = 0; i < MAX_DEPTH; i++)
		native[i] = stack_pool_mark(pool, "[native]");
	fuzz_require(!process->runtimes->runtime->merge(process->runtimes->state, &merge));
	return check_names(&merge);
}

int fuzz_one(const char *data, size_t size)
{
	extern const struct runtime java_runtime;
	struct mapping library = { .start = FUZZ_BASE, .end = FUZZ_BASE + 1 };
	struct mapping code = { .start = library.end,
				.end = FUZZ_BASE + IMAGE_SIZE,
				.until_ns = UINT64_MAX };
	struct attachment *jvm = calloc(1, sizeof(*jvm) + java_runtime.state_size);
	void *shared = calloc(1, java_runtime.shared_size);
	struct file_loader loader = {};
	struct process process = { .loader = &loader, .runtimes = jvm };
	struct stack_pool *pool = stack_pool_new();
	struct memory memory = {};
	struct thread thread;
	int result;

	fuzz_require(jvm && shared && pool && !addr_space_map(&process.space, &code));
	fuzz_load_program(data, size);
	memory_read(&memory, &thread, sizeof(thread),
		    memory_find_export(&memory, FUZZ_BASE, "thread"));
	jvm->runtime = &java_runtime;
	java_runtime.attach(jvm->state, shared, &process, &library);
	/* The second time, it checks what it has read. */
	result = resolve(&process, pool, &thread);
	result |= resolve(&process, pool, &thread);

	process_detach_runtimes(&process);
	java_runtime.release(shared);
	addr_space_clear(&process.space);
	stack_pool_free(pool);
	free(shared);
	return result;
}
