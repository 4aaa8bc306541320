/* SPDX-License-Identifier: MIT */
/*
 * Turns captured stacks into named frames. One thread uses it; no call blocks for long.
 *
 * For each sample it finds what the process had mapped at that moment (maps/), unwinds the copied
 * bytes to a list of locations (unwind/), and names each location (names/). Both steps cache their
 * work by image and offset. An image is the tables of one ELF file (elf/), read with care for
 * hostile files (proc/) when a stack first passes through it. Languages plug in by runtime.h.
 *
 * Includes run one way: runtime/ and names/, then unwind/, maps/, elf/, proc/.
 */
#pragma once

#include "stack/names/kernel_names.h"
#include "sys/peek.h"

struct resolver_opts {
	struct stack_pool *pool;
	size_t max_depth; /* user frames */
	/* The only processes whose mappings matter. With none, any process's do. */
	const pid_t *pids;
	size_t nr_pids;
	bool whole_machine; /* every process is traced */
	bool kernel_only;   /* no sample will have a user side */
	/* The kernel's monotonic clock less ours, which differs in a time namespace. */
	int64_t clock_offset_ns;
	kernel_symbol_fn kernel_symbol;
	void *kernel_symbol_ctx;
	const struct bpf_map *layout_map; /* for BPF to find interpreters by; may be NULL */
	bool interpreter_frames;          /* keep the native frames of their plumbing */
	bool lines;                       /* from DWARF */
	bool debuginfod;                  /* fetch debug files */
	int stop_fd; /* with that: readable once the user wants to wait no longer */
	/* Receives advice for the user: a missing capability, a runtime with no perf map. */
	void (*hint)(void *ctx, const char *text);
	void *hint_ctx;
};

enum unwind_end {
	UNWIND_WHOLE,      /* reached the thread's entry point, or it has no user side */
	UNWIND_TRUNCATED,  /* hit the depth or size limit */
	UNWIND_INCOMPLETE, /* found no way to the next caller */
};

/* Root first, valid until the next call. user[0] is "[truncated]" or "[incomplete]" if it is. */
struct resolved_stack {
	const struct frame *const *user;
	size_t user_depth;
	const struct frame *const *kernel;
	size_t kernel_depth;
	enum unwind_end end;
};

struct process;
struct resolver;

/* Starts learning mappings: from here on, a process can be named even after it is gone. */
int resolver_new(const struct resolver_opts *opts, struct resolver **resolver);
void resolver_free(struct resolver *resolver);

/*
 * Reads a process's mappings now and takes hold of its files, and later those of its children.
 * Otherwise that waits for its first stack, by when a process older than the resolver may be gone.
 */
int resolver_learn(struct resolver *resolver, pid_t pid);

/* NULL if nothing is known of it. Valid until the next call of another of these functions. */
struct process *resolver_process(struct resolver *resolver, pid_t pid);

/* Readable when resolver_poll() is due early; -1 if mappings cannot be followed. */
int resolver_fd(const struct resolver *resolver);
/* Takes in mapping changes and forgets processes long gone. Call every 100 ms or so. */
int resolver_poll(struct resolver *resolver);
/* Mapping changes that the kernel dropped, in total. */
__u64 resolver_lost(const struct resolver *resolver);

/* @user_bytes is what follows @sample in a record. Fails only when out of memory. */
int resolver_resolve(struct resolver *resolver, const struct stack_sample *sample,
		     const void *user_bytes, struct resolved_stack *stack);

/*
 * BPF copies only the stack of the running thread. This reads those of up to MAX_PEEKS sleeping
 * threads of one process, unless it is not to be read. The caller frees *@copies, and checks that
 * the threads have not run meanwhile.
 */
int resolver_copy_sleepers(struct resolver *resolver, const struct stack_sample *samples, size_t nr,
			   struct peek **copies);
