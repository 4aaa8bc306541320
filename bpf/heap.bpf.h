/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Takes the frames that an interpreter has for the current thread. They are soon gone. */
#pragma once

#include "heap_map.bpf.h"
#include "node_walk.h"
#include "php_walk.h"
#include "python_walk.h"
#include "regs.bpf.h"
#include "ruby_walk.h"

/* Holds the frames until it is known how large a record to reserve. */
struct heap_scratch {
	__u64 owner; /* a thread that preempts another's capture takes it over */
	struct heap_walk walk;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct heap_scratch);
} heap_scratch SEC(".maps");

/* Where each thread's state was last found, by TID. A wrong guess costs only a search. */
static __u64 thread_guesses[1024];

static __always_inline struct heap_scratch *heap_scratch_get(void)
{
	return bpf_map_lookup_elem(&heap_scratch, &(__u32){ 0 });
}

static __always_inline void heap_run_walker(struct heap_walk *walk, struct heap_layout *layout)
{
	switch (walk->layout.walker) {
	case WALK_PYTHON:
		python_walk(walk);
		break;
	case WALK_NODE:
		node_walk(walk);
		break;
	case WALK_PHP:
		php_walk(walk);
		break;
	case WALK_RUBY:
		ruby_walk(walk);
		/* It is the same in all threads, and spares those that are not Ruby's a search. */
		if (!layout->ruby.context_offset && walk->layout.id == layout->id)
			layout->ruby.context_offset = walk->layout.ruby.context_offset;
		break;
	}
}

/* NULL unless asp has found a runtime in the task's program. */
static __always_inline struct heap_layout *heap_layout_of(struct task_struct *task)
{
	const struct exec_key key = { task->mm->start_code, task->mm->end_code,
				      task->mm->start_stack };

	return bpf_map_lookup_elem(&asp_layouts, &key);
}

/* Leaves up to @max frames in the scratch, and describes them in @heap. */
static __always_inline void heap_capture(struct task_struct *task, struct heap_layout *layout,
					 __u64 thread_pointer, __u64 stack_end, __u32 max,
					 struct heap_stack *heap)
{
	struct heap_scratch *scratch = heap_scratch_get();
	__u64 *guess = &thread_guesses[task->pid & 1023];
	struct heap_walk *walk;
	struct pt_regs *regs;

	if (!scratch)
		return;
	scratch->owner = bpf_get_current_pid_tgid();
	walk = &scratch->walk;
	regs = task_regs(task);
	heap_walk_begin(walk, layout, max);
	walk->thread_pointer = thread_pointer;
	walk->pc = PT_REGS_IP(regs);
	walk->sp = PT_REGS_SP(regs);
	walk->fp = PT_REGS_FP(regs);
#if defined(__TARGET_ARCH_arm64)
	walk->lr = PT_REGS_RET(regs);
	walk->opline = regs->regs[28];
#else
	walk->opline = regs->r15;
#endif
	walk->stack_end = stack_end;
	walk->pid = task->tgid;
	walk->tid = task->pid;
	walk->thread = *guess;
	heap_run_walker(walk, layout);
	*guess = walk->thread;
	*heap = heap_walk_result(walk);
}
