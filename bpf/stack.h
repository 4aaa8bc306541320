/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* A thread's stack as the kernel side captures it, before unwinding. */
#pragma once

#define STACK_KERNEL_FRAMES 64

/* User registers by DWARF number: x86-64 uses 0-16, arm64 x0-x30 and sp. */
#define STACK_REGS 32

enum stack_flags {
	/* The registers are valid: the thread has a user side that asp may look at. */
	STACK_USER = 1 << 0,
	/* The copy stopped at the size limit, not at the top of the stack. */
	STACK_CUT = 1 << 1,
	/* A 32-bit task: only its program counter can be used. */
	STACK_COMPAT = 1 << 2,
	/* Taken by an interrupt: tracer frames in it were really running, and are kept. */
	STACK_INTERRUPTED = 1 << 3,
	/* Of a wait that has just ended: whatever lies above the scheduler is not part of it. */
	STACK_RESUMED = 1 << 4,
};

struct stack_config {
	__u32 max_bytes; /* of a user stack; 0 to leave the user side alone */
	__u32 kernel;
};

/* Followed by user_size bytes of the thread's stack. Pages that could not be read are zeros. */
struct stack_sample {
	__u64 time_ns; /* CLOCK_MONOTONIC: picks the mappings that were in place */
	__u32 pid;     /* in asp's PID namespace */
	__u32 tid;
	__u32 uid, gid; /* for access to files: asp reads no more for the thread than these may */
	__u32 flags;
	__u32 kernel_depth;
	__u64 kernel[STACK_KERNEL_FRAMES]; /* leaf first */
	__u64 pc;
	__u64 regs[STACK_REGS];
	__u64 user_base; /* address of the first byte copied, a little below sp */
	__u64 user_size;
	__u64 cost_ns; /* of capturing it, which counts against asp's budget */
};
