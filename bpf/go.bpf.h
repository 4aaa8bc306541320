/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Finds the two stacks of the current thread, if it is one of Go's. */
#pragma once

#include "go_thread.h"
#include "regs.bpf.h"

static __always_inline __u64 go_current_g(struct task_struct *task, __u64 thread_pointer,
					  __s64 tls_offset)
{
#if defined(__TARGET_ARCH_arm64)
	if (!thread_pointer || tls_offset == GO_IN_REGISTER)
		return task_regs(task)->regs[GO_G_REGISTER];
#endif
	return thread_pointer ? heap_word(NULL, thread_pointer + tls_offset) : 0;
}

/* Not static, so that it is verified once. */
__noinline int go_describe_thread(__u64 m, struct go_thread *thread)
{
	if (thread)
		go_read_thread(NULL, m, thread);
	return 0;
}

/* Fills in @extent from its thread pointer on. Returns whether the thread is Go's. */
static __always_inline bool go_find_stacks(struct task_struct *task, __s64 tls_offset,
					   struct go_extent *extent)
{
	struct go_thread thread = {};

	extent->g = go_current_g(task, extent->thread_pointer, tls_offset);
	extent->m = go_thread_of(NULL, extent->g);
	if (!extent->m)
		return false;
	extent->sp = task_regs(task)->sp;
	extent->first_stack_top = task->mm->start_stack;
	go_describe_thread(extent->m, &thread);
	go_find_extent(NULL, &thread, extent);
	return true;
}
