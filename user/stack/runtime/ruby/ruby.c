// SPDX-License-Identifier: MIT
/* Ruby keeps each thread's frames in an array on the heap. bpf/ruby_walk.h goes through it. */
#include "stack/runtime/heap/heap.h"
#include "stack/runtime/ruby/read.h"
#include "stack/unwind/unwind.h"

#define YJIT_FRAME "[yjit]"
/* It saves three registers, and up to ten more around a call. */
#define YJIT_MAX_FRAME_WORDS 16

static bool is_ruby_file(const char *path)
{
	const char *name = basename(path);

	return !strncmp(name, "ruby", strlen("ruby")) ||
	       !strncmp(name, "libruby", strlen("libruby"));
}

static bool ruby_recognize(const struct mapping *mapping)
{
	return mapping->file && is_ruby_file(mapping->file->path);
}

/* Only for marks: a walk tells where the evaluator is, also when it has no symbol. */
static bool is_evaluator(const struct frame *frame)
{
	return list_has("rb_vm_exec,vm_exec", frame->name);
}

static const struct heap_language ruby_language = {
	HEAP_LANGUAGE_TEXTS(
		"Ruby", "[ruby]",
		"asp reads only releases 3.1 to 4.0 of CRuby, in ordinary 64-bit builds"),
	.is_file = is_ruby_file,
	.read_layout = ruby_read_layout,
	.walk = ruby_walk_sleeper,
	.read_code = ruby_read_code,
	.line = ruby_code_line,
	.is_evaluator = is_evaluator,
	/* Waits for the global lock, and garbage collection. Stripped builds name none of them. */
	.telling_frames = "thread_sched_wait_running_turn,gvl_acquire_common,gc_start,gc_continue",
	.trampoline_prefix = YJIT_FRAME,
};

static int ruby_attach(void *state, void *shared, struct process *process,
		       const struct mapping *mapping)
{
	return heap_attach(&ruby_language, state, shared, process, mapping);
}

/*
 * YJIT has one native frame for each entry from the interpreter, with nothing in it but saved
 * registers. On x86-64 it keeps a frame pointer only along with a perf map, which then names it.
 */
static int yjit_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	struct cursor *cursor = &unwinder->cursor;
	uint64_t slot = cursor->regs[ARCH_SP], word;

	if (ARCH_LINK_REGISTER || !mapping_is_generated(at->mapping))
		return STEP_DECLINED;
	for (size_t i = 0; i < YJIT_MAX_FRAME_WORDS && slot != cursor->regs[ARCH_FP] &&
			   cursor_read(cursor, slot, &word);
	     i++) {
		const struct mapping *caller =
			addr_space_find(&unwinder->process->space, word, unwinder->time_ns);

		slot += sizeof(word);
		if (caller && ruby_recognize(caller)) {
			cursor_step_to(cursor, word, slot, cursor->regs[ARCH_FP]);
			return STEP_NEXT;
		}
	}
	return STEP_DECLINED;
}

static const struct frame *yjit_name(void *state, struct stack_pool *pool,
				     const struct location *at)
{
	return stack_pool_frame(pool, &(struct frame){ .name = YJIT_FRAME, .module = "[jit]" });
}

const struct runtime ruby_runtime = {
	.language = "Ruby",
	.recognize = ruby_recognize,
	HEAP_RUNTIME(ruby_attach),
	.step = yjit_step,
	.name = yjit_name,
	.jit_hint = "a [jit] frame in Ruby is the method that it follows, as YJIT has compiled it",
};
