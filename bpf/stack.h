/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* A thread's stack as the kernel side captures it, before unwinding. */
#pragma once

#define STACK_KERNEL_FRAMES 64
#define STACK_HEAP_FRAMES 512

/* Divides every page size, so a chunk that cannot be read costs only itself. */
#define STACK_CHUNK 1024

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
	/* Of a thread that is not running. asp reads its user side from the process. */
	STACK_ASLEEP = 1 << 5,
	/* BPF has found it to be a thread of Go's. */
	STACK_GO = 1 << 6,
};

/* In place of an address: the frame is run by the next evaluator on the native stack. */
#define HEAP_NEXT_EVALUATOR 1

/* A frame that an interpreter keeps on the heap. It holds no data of the program's. */
struct heap_frame {
	__u64 code; /* the address of the function's code object; 0 if it only marks a call */
	__u64 scope, file; /* the addresses of its class and its file, if the code does not tell */
	/* If C called it: an address in the native frame that runs it, or in that frame's code. */
	__u64 native;
	__u32 position;
	/* The code's fingerprint, against the reuse of its address. A text's is 0 if unread. */
	__u32 code_hash, name_hash, file_hash;
};

enum heap_flags {
	/* There were more frames than could be taken. */
	STACK_HEAP_CUT = 1 << 0,
	/* One has code that no stack had before. asp should read it while it is still there. */
	STACK_NEW_CODE = 1 << 1,
};

struct heap_stack {
	__u32 interpreter; /* the ID of its layout; 0 if there are no frames to use */
	__u16 depth;
	__u16 flags;
	/* If not 0, the native stack is of no use from here up, and counts as beginning here. */
	__u64 root;
};

static inline __u64 stack_round_up(__u64 size)
{
	return (size + STACK_CHUNK - 1) & ~(STACK_CHUNK - 1ULL);
}

/* The room that its frames take in a record. */
static inline __u64 heap_stack_size(const struct heap_stack *heap)
{
	return stack_round_up(heap->depth * sizeof(struct heap_frame));
}

/* Where the two stacks of a thread of Go's left off. */
struct go_thread {
	__u64 low, high; /* the bounds of its goroutine's stack; zeros if it has none */
	__u64 sp, pc, lr;
	__u64 system_sp;
};

struct stack_config {
	__u32 max_bytes; /* of a user stack; 0 to leave the user side alone */
	__u32 kernel;
};

/*
 * Followed by its heap frames, leaf first, by user_size bytes of the thread's stack, and by
 * other_size bytes of its other stack. Each begins a chunk. Pages that could not be read are zeros.
 */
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
	__u64 thread_pointer;
	struct heap_stack heap;
	__u64 user_base; /* address of the first byte copied, a little below sp */
	__u64 user_size;
	__u64 other_base, other_size;
	struct go_thread go; /* only with another stack */
	__u64 cost_ns;       /* of capturing it, which counts against asp's budget */
};
