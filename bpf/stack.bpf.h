/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Captures a thread's kernel stack, user registers and user stack bytes, for asp to unwind. */
#pragma once

#include "go.bpf.h"
#include "heap.bpf.h"
#include "regs.bpf.h"
#include "ring.bpf.h"
#include "stack.h"
#include "target.bpf.h"

/* x86-64 functions keep data below the stack pointer. */
#define STACK_RED_ZONE 128

/* From stack_source_config(). */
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
	struct heap_stack heap;
	/* Of a thread of Go's. The other stack follows the first, and is part of the size. */
	__u64 go_m, other_base, other_size;
};

static __always_inline __u64 stack_base_below(__u64 sp)
{
	return (sp - STACK_RED_ZONE) & ~(STACK_CHUNK - 1ULL);
}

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
	extent.base = stack_base_below(sp);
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
	sample->thread_pointer = task_thread_pointer(task);
	sample->heap = extent->heap;
	sample->user_base = extent->base + heap_stack_size(&extent->heap);
	sample->user_size = extent->size - heap_stack_size(&extent->heap) - extent->other_size;
	sample->other_base = extent->other_base;
	sample->other_size = extent->other_size;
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
	const struct heap_scratch *scratch;

	if (!sample || !extent)
		return 0;
	stack_describe(sample, bpf_get_current_task_btf(), extent);
	if (extent->other_size)
		go_describe_thread(extent->go_m, &sample->go);
	scratch = extent->heap.depth ? heap_scratch_get() : NULL;
	if (scratch && scratch->owner != bpf_get_current_pid_tgid())
		sample->heap.interpreter = 0;
	return 0;
}

/*
 * For a thread of Go's: ends @extent at the top of its stack, and adds its other stack, in up to
 * half of the limit on bytes. Not static, so that it is verified once.
 */
__noinline int stack_add_go_stack(struct stack_extent *extent, __s64 tls_offset)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 limit = stack_config.max_bytes & ~(STACK_CHUNK - 1ULL), own, other = 0;
	struct go_extent go = { .thread_pointer = task_thread_pointer(task),
				.room = limit / 2 & ~(STACK_CHUNK - 1ULL) };
	__u64 room = go.room;

	go.room -= STACK_CHUNK; /* for rounding */
	if (!room || !extent || !go_find_stacks(task, tls_offset, &go))
		return 0;
	/* The process chooses the top. Any size past the limit will do, and this cannot wrap. */
	own = go.top ? go.top - extent->base : extent->size;
	own = stack_round_up(min(own, limit + 1));
	if (go.other_sp < go.other_top) {
		extent->other_base = stack_base_below(go.other_sp);
		other = stack_round_up(go.other_top - extent->other_base);
	}
	if (go.top)
		extent->flags &= ~STACK_CUT;
	extent->go_m = go.m;
	extent->other_size = min(other, room);
	extent->size = min(own + extent->other_size, limit);
	extent->flags |= STACK_GO | (extent->size < own + other ? STACK_CUT : 0);
	return 0;
}

/*
 * Walks the current thread's heap frames, and grows @extent downwards by the room that they take.
 * Together they stay within the limit on bytes. Not static, so that it is verified once.
 */
__noinline int stack_add_heap_frames(struct stack_extent *extent)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 limit = stack_config.max_bytes, size;
	__u64 room = limit / 2 & ~(STACK_CHUNK - 1ULL);
	struct heap_layout *layout;

	if (!room || !extent || !extent->size)
		return 0;
	layout = heap_layout_of(task);
	if (!layout || layout->walker == WALK_GO)
		return stack_add_go_stack(extent, layout ? layout->go_tls_offset : GO_TLS_OFFSET);
	heap_capture(task, layout, task_thread_pointer(task), extent->base + extent->size,
		     min(room / sizeof(struct heap_frame), STACK_HEAP_FRAMES), &extent->heap);
	if (extent->heap.root - extent->base <= extent->size) {
		extent->size = extent->heap.root - extent->base;
		extent->flags &= ~STACK_CUT;
	}
	size = heap_stack_size(&extent->heap);
	extent->base -= size;
	size += extent->size;
	extent->size = min(size, limit);
	extent->flags |= size > limit ? STACK_CUT : 0;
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
	sample->flags |= STACK_ASLEEP;
	if (stack_config.kernel)
		stack_set_kernel_size(sample, bpf_get_task_stack(task, sample->kernel,
								 sizeof(sample->kernel), 0));
}

/* Heap frames go over the first chunks: the verifier would follow a second loop much further. */
__attribute__((nomerge)) static __noinline void
stack_copy(void *to, const struct stack_extent *extent, __u64 room)
{
	const struct heap_scratch *scratch;
	__u64 size, own = extent->size - extent->other_size;
	__u64 to_other = extent->other_base - (extent->base + own);

	for (__u64 at = 0; at < room; at += STACK_CHUNK) {
		/* All ones in the other stack. The verifier would follow both ways of a branch. */
		__u64 is_other = own - 1 - at;

		barrier_var(is_other);
		is_other = (__s64)is_other >> 63;
		barrier_var(is_other);
		barrier_var(at);
		if (at >= READ_ONCE(extent->size))
			break;
		bpf_probe_read_user(to + at, STACK_CHUNK,
				    (void *)(extent->base + at + (to_other & is_other)));
	}
	size = READ_ONCE(extent->heap.depth) * sizeof(struct heap_frame);
	scratch = size ? heap_scratch_get() : NULL;
	barrier_var(size);
	if (scratch && size <= room && size <= sizeof(scratch->walk.frames))
		bpf_probe_read_kernel(to, size, scratch->walk.frames);
}

/*
 * Reserves @offset bytes and @room more, and copies the stack to the latter. Inline, so that one
 * test for NULL serves every caller: at a second, older verifiers see the record leak.
 */
static __always_inline void *
stack_reserve(void *buffer, __u64 wake, const struct stack_extent *extent, __u64 offset, __u64 room)
{
	void *record = ring_reserve_in(buffer, offset + room, wake);

	if (record)
		stack_copy(record + offset, extent, room);
	return record;
}

/* The power of two that stack_reserve_to_fit() will choose. */
static __always_inline __u32 stack_room_for(__u32 size)
{
	__u32 bits = (size - !!size) | 1023;

	bits |= bits >> 1;
	bits |= bits >> 2;
	bits |= bits >> 4;
	bits |= bits >> 8;
	return bits + 1;
}

/*
 * A reservation's size must be constant, so each power of two has a call of its own, which nomerge
 * keeps apart. With one call for all, a verifier that merges paths does three times the work.
 */
static __always_inline void *stack_reserve_to_fit(void *ring, const struct stack_extent *extent,
						  __u64 offset)
{
	__u64 wake;
	void *buffer = ring_pick(ring, offset + stack_room_for(extent->size), &wake);

	if (!buffer)
		return NULL;
#define TRY_ROOM(room)                                                            \
	do {                                                                      \
		if ((room) >= stack_config.max_bytes || (room) >= extent->size)   \
			return stack_reserve(buffer, wake, extent, offset, room); \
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
	return stack_reserve(buffer, wake, extent, offset,
			     1 << 20); /* the limit of --stack-bytes */
}

/*
 * Reserves a record in @ring: @header_size bytes for the caller to fill, then the current
 * task's struct stack_sample and its stack bytes. The caller passes it to stack_submit().
 * On Linux 6.1 the functions that it calls take 288 of BPF's 512 bytes of stack.
 */
static __always_inline void *stack_capture(void *ring, void *ctx, const __u64 header_size)
{
	struct stack_extent extent = stack_extent_of(bpf_get_current_task_btf());
	__u64 now_ns = bpf_ktime_get_ns(); /* from before the heap walk, for cost_ns */
	struct stack_sample *sample;
	void *record;

	stack_add_heap_frames(&extent);
	record = stack_reserve_to_fit(ring, &extent, header_size + sizeof(*sample));
	if (!record) {
		count_lost(LOST_RING_FULL);
		return NULL;
	}
	sample = record + header_size;
	sample->time_ns = now_ns;
	stack_describe_current(sample, &extent);
	if (stack_config.kernel)
		stack_set_kernel_size(
			sample, bpf_get_stack(ctx, sample->kernel, sizeof(sample->kernel), 0));
	sample->cost_ns = bpf_ktime_get_ns() - now_ns;
	return record;
}

/* A process may end soon after its stack, and take the names of its heap frames with it. */
static __always_inline void stack_submit(void *record, const __u64 header_size)
{
	const struct stack_sample *sample = record + header_size;

	ring_submit_as(record, sample->heap.flags & STACK_NEW_CODE);
}
