/* SPDX-License-Identifier: MIT */
/* What BPF cannot learn of Go's threads by itself is read from the process, by the helper. */
#pragma once

#include "stack/unwind/unwind.h"

#include "heap_layout.h"

/* A copy of part of a stack. */
struct stack_copy {
	const uint8_t *bytes;
	uint64_t base, size;
};

/* The runtime's list of all goroutines. */
struct go_list {
	uint64_t bss;     /* where the search for it starts */
	uint64_t address; /* 0 until it is found */
	uint32_t shift;   /* of the later members of a g */
	unsigned int nr_failures;
};

struct go_process {
	struct process *process;
	struct go_shared *shared;
	int32_t tls_offset; /* of the current g */
	unsigned int nr_searches;
	uint64_t searched_ns;
	bool told_bpf;
	struct exec_key key;
	struct go_list list;
};

/* These fail only for lack of memory. */

/* For a sample in which BPF found no g: looks for where it is kept, and tells BPF. */
int go_search_tls(struct go_process *go, const struct stack_sample *sample);
void go_forget_tls(struct go_process *go);
/* For a sleeper: what BPF takes of a running thread. The bytes of @other are to be freed. */
int go_read_sleeper(struct go_process *go, const struct stack_sample *sample,
		    struct go_thread *thread, struct stack_copy *other);
