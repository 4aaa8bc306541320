/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Captures a thread's kernel stack, user registers and user stack bytes, for asp to unwind. */
#pragma once

#include "regs.bpf.h"
#include "stack.h"
#include "target.bpf.h"

/* Divides every page size, so a chunk that cannot be read costs only itself. */
#define STACK_CHUNK 1024
/* x86-64 functions keep data below the stack pointer. */
#define STACK_RED_ZONE 128

/* From stacker_config(). */
const volatile struct stack_config stack_config;

#if defined(__TARGET_ARCH_x86)

static __always_inline void stack_fill_regs(struct stack_sample *sample, struct pt_regs *regs)
{
	__u64 *out = sample->regs;

	out[0] = regs->ax;
	out[1] = regs->dx;
	out[2] = regs->cx;
	out[3] = regs->bx;
	out[4] = regs->si;
	out[5] = regs->di;
	out[6] = regs->bp;
	out[7] = regs->sp;
	out[8] = regs->r8;
	out[9] = regs->r9;
	out[10] = regs->r10;
	out[11] = regs->r11;
	out[12] = regs->r12;
	out[13] = regs->r13;
	out[14] = regs->r14;
	out[15] = regs->r15;
	out[16] = sample->pc = regs->ip;
}

static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	return task->thread.fsbase;
}

#elif defined(__TARGET_ARCH_arm64)

static __always_inline void stack_fill_regs(struct stack_sample *sample, struct pt_regs *regs)
{
	/* x0 to x30 and then sp, just as DWARF numbers them. */
	bpf_probe_read_kernel(sample->regs, sizeof(sample->regs), regs);
	sample->pc = regs->pc;
}

static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

#endif

/* The part of a user stack to copy. Empty if the task has none that asp may look at. */
struct stack_extent {
	__u64 base;
	__u64 size;
	__u64 flags; /* a whole word: older verifiers pass no padding to a global function */
};

static __always_inline struct stack_extent stack_extent_of(struct task_struct *task)
{
	struct stack_extent extent = {};
	__u64 sp, top, used;

	if (!stack_config.max_bytes || !task->mm || task->flags & PF_NO_USER_CODE ||
	    !task_tid(task))
		return extent;
	/* Midway through an exec the registers are the old program's, and the memory the new. */
	if (!task->mm->end_code)
		return extent;
	sp = task_regs(task)->sp;
	extent.base = (sp - STACK_RED_ZONE) & ~(STACK_CHUNK - 1ULL);
	/* The C library puts a thread's control block just above its stack. */
	top = task_thread_pointer(task);
	if (top <= sp)
		top = task->mm->start_stack;
	used = top >= sp ? top + sizeof(long) - extent.base : ~0ULL;
	extent.size = min(used, stack_config.max_bytes);
	extent.flags = STACK_USER | (used > extent.size ? STACK_CUT : 0);
	return extent;
}

/* Everything but the time, the kernel stack and the bytes themselves. */
static __always_inline void stack_describe(struct stack_sample *sample, struct task_struct *task,
					   const struct stack_extent *extent)
{
	struct pt_regs *regs;

	sample->pid = task_pid(task);
	sample->tid = task_tid(task);
	sample->uid = task->real_cred->fsuid.val;
	sample->gid = task->real_cred->fsgid.val;
	sample->flags = extent->flags;
	sample->kernel_depth = 0;
	sample->user_base = extent->base;
	sample->user_size = extent->size;
	if (!(extent->flags & STACK_USER))
		return;
	regs = task_regs(task);
	stack_fill_regs(sample, regs);
	if (regs_are_compat(regs))
		sample->flags |= STACK_COMPAT;
}

/* Not static, so that it is verified once and not for each size of record. */
__noinline int stack_describe_current(struct stack_sample *sample,
				      const struct stack_extent *extent)
{
	if (sample && extent)
		stack_describe(sample, bpf_get_current_task_btf(), extent);
	return 0;
}

static __always_inline void stack_set_kernel_size(struct stack_sample *sample, long bytes)
{
	sample->kernel_depth = bytes > 0 ? bytes / sizeof(sample->kernel[0]) : 0;
}

/* For a task that is not running. Its user stack is left for asp to read from the process. */
static __always_inline void stack_describe_sleeper(struct stack_sample *sample,
						   struct task_struct *task)
{
	struct stack_extent extent = stack_extent_of(task);

	sample->time_ns = bpf_ktime_get_ns();
	stack_describe(sample, task, &extent);
	if (stack_config.kernel)
		stack_set_kernel_size(sample, bpf_get_task_stack(task, sample->kernel,
								 sizeof(sample->kernel), 0));
}

__attribute__((nomerge)) static __noinline void
stack_copy(void *to, const struct stack_extent *extent, __u64 room)
{
	for (__u64 at = 0; at < room; at += STACK_CHUNK) {
		barrier_var(at);
		if (at >= READ_ONCE(extent->size))
			break;
		bpf_probe_read_user(to + at, STACK_CHUNK, (void *)(extent->base + at));
	}
}

/*
 * Reserves @offset bytes and @room more, and copies the stack to the latter. Inline, so that one
 * test for NULL serves every caller: at a second, older verifiers see the record leak.
 */
static __always_inline void *stack_reserve(void *ring, const struct stack_extent *extent,
					   __u64 offset, __u64 room)
{
	void *record = ring_reserve(ring, offset + room);

	if (record)
		stack_copy(record + offset, extent, room);
	return record;
}

/*
 * A reservation's size must be constant, so each power of two has a call of its own, which nomerge
 * keeps apart. With one call for all, a verifier that merges paths does three times the work.
 */
static __always_inline void *stack_reserve_to_fit(void *ring, const struct stack_extent *extent,
						  __u64 offset)
{
#define TRY_ROOM(room)                                                          \
	do {                                                                    \
		if ((room) >= stack_config.max_bytes || (room) >= extent->size) \
			return stack_reserve(ring, extent, offset, room);       \
	} while (0)
	TRY_ROOM(1 << 10);
	TRY_ROOM(1 << 11);
	TRY_ROOM(1 << 12);
	TRY_ROOM(1 << 13);
	TRY_ROOM(1 << 14);
	TRY_ROOM(1 << 15);
	TRY_ROOM(1 << 16);
	TRY_ROOM(1 << 17);
	TRY_ROOM(1 << 18);
	TRY_ROOM(1 << 19);
#undef TRY_ROOM
	return stack_reserve(ring, extent, offset, 1 << 20); /* the limit of --stack-bytes */
}

/*
 * Reserves a record in @ring: @header_size bytes for the caller to fill, then the current
 * task's struct stack_sample and its stack bytes. The caller passes it to ring_submit().
 */
static __always_inline void *stack_capture(void *ring, void *ctx, const __u64 header_size)
{
	struct stack_extent extent = stack_extent_of(bpf_get_current_task_btf());
	__u64 now_ns = bpf_ktime_get_ns();
	struct stack_sample *sample;
	void *record;

	record = stack_reserve_to_fit(ring, &extent, header_size + sizeof(*sample));
	if (!record)
		return NULL;
	sample = record + header_size;
	sample->time_ns = now_ns;
	stack_describe_current(sample, &extent);
	if (stack_config.kernel)
		stack_set_kernel_size(
			sample, bpf_get_stack(ctx, sample->kernel, sizeof(sample->kernel), 0));
	sample->cost_ns = bpf_ktime_get_ns() - now_ns;
	return record;
}
