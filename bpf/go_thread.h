/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * A thread of Go (an m) runs a goroutine (a g) on that goroutine's stack, but C code, the vDSO and
 * parts of the runtime on its system stack, and signal handlers on a third. This finds the
 * goroutine from the thread, in BPF and for sleepers in asp. Nothing says that a process is Go, or
 * which release: a g and its m point to each other, and that is the test.
 */
#pragma once

#include "heap_walk.h"

/* Offsets that Go's assembly and linker rely on. */
#define GO_G_STACK_LOW 0
#define GO_G_STACK_HIGH 8
#define GO_G_M 48
#define GO_G_SAVED_SP 56
#define GO_G_SAVED_PC 64
#define GO_M_G0 0
/* These two are a word further on before Go 1.25. */
#define GO_G_SAVED_LR 88
#define GO_M_CURG 184
#define GO_M_BYTES 512 /* that hold its thread-local storage, if C has not made the thread */

/* Where thread-local storage has the current g, unless C code has variables there too. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define GO_TLS_OFFSET 16
#else
#define GO_TLS_OFFSET (-8)
#endif
/* On arm64, a program without C keeps it only in a register. */
#define GO_IN_REGISTER 0
#define GO_G_REGISTER 28

/* 0 if @g is none. */
static __always_inline __u64 go_thread_of(struct memory *memory, __u64 g)
{
	__u64 m = g ? heap_word(memory, g + GO_G_M) : 0;
	__u64 g0 = m ? heap_word(memory, m + GO_M_G0) : 0;

	return g0 && heap_word(memory, g0 + GO_G_M) == m ? m : 0;
}

/* Leaves zeros for the goroutine of a thread that has none. */
static __always_inline void go_read_thread(struct memory *memory, __u64 m, struct go_thread *thread)
{
	__u64 shift = 0, g = heap_word(memory, m + GO_M_CURG);

	*thread = (struct go_thread){};
	if (!g || heap_word(memory, g + GO_G_M) != m) {
		shift = sizeof(__u64);
		g = heap_word(memory, m + GO_M_CURG + shift);
		if (!g || heap_word(memory, g + GO_G_M) != m)
			return;
	}
	thread->low = heap_word(memory, g + GO_G_STACK_LOW);
	thread->high = heap_word(memory, g + GO_G_STACK_HIGH);
	thread->sp = heap_word(memory, g + GO_G_SAVED_SP);
	thread->pc = heap_word(memory, g + GO_G_SAVED_PC);
	thread->lr = heap_word(memory, g + GO_G_SAVED_LR + shift);
	thread->system_sp = heap_word(memory, heap_word(memory, m + GO_M_G0) + GO_G_SAVED_SP);
}

static __always_inline bool go_is_on_goroutine(const struct go_thread *thread, __u64 sp)
{
	return sp >= thread->low && sp < thread->high;
}

static __always_inline bool go_is_on_stack_of(struct memory *memory, __u64 g, __u64 sp)
{
	return sp >= heap_word(memory, g + GO_G_STACK_LOW) &&
	       sp < heap_word(memory, g + GO_G_STACK_HIGH);
}

/* What to copy of a thread's stacks. */
struct go_extent {
	__u64 g, m, sp, thread_pointer;
	__u64 first_stack_top; /* of the process */
	__u64 room;            /* for the other stack */
	/* The results; zeros if unknown, or if there is no other. */
	__u64 top; /* of the stack that @sp is in */
	__u64 other_sp, other_top;
};

static __always_inline void go_find_extent(struct memory *memory, const struct go_thread *thread,
					   struct go_extent *extent)
{
	__u64 g = extent->g, g0 = heap_word(memory, extent->m + GO_M_G0);
	/* If the C library made the thread, Go knows only roughly where its system stack ends. */
	bool has_c = extent->thread_pointer && extent->thread_pointer - extent->m >= GO_M_BYTES;

	if (go_is_on_goroutine(thread, extent->sp)) {
		extent->top = thread->high;
		if (!has_c)
			return;
		/* C may have called back. */
		extent->other_sp = thread->system_sp;
		extent->other_top = extent->thread_pointer > thread->system_sp
					    ? extent->thread_pointer
					    : extent->first_stack_top;
		return;
	}
	if (g != g0 && go_is_on_stack_of(memory, g, extent->sp))
		extent->top = heap_word(memory, g + GO_G_STACK_HIGH);
	else if (!has_c && go_is_on_stack_of(memory, g0, extent->sp))
		extent->top = heap_word(memory, g0 + GO_G_STACK_HIGH);
	extent->other_top = thread->high;
	/* A signal or a call to the vDSO does not save the stack pointer, so any part may be in
	 * use. */
	if (g == g0 && go_is_on_goroutine(thread, thread->sp))
		extent->other_sp = thread->sp;
	else
		extent->other_sp = thread->high - thread->low > extent->room
					   ? thread->high - extent->room
					   : thread->low;
}
