/* SPDX-License-Identifier: MIT */
/*
 * The source under every collector of stacks. It turns captured samples into interned stacks as
 * the options ask, and keeps count of what asp spends against --budget.
 */
#pragma once

#include "collect/budget.h"
#include "collect/session.h"
#include "stack/resolver.h"

/* What became of the weight, time or samples, that a collector reports. */
enum coverage_kind {
	COVERAGE_WHOLE = UNWIND_WHOLE,
	COVERAGE_TRUNCATED = UNWIND_TRUNCATED,
	COVERAGE_INCOMPLETE = UNWIND_INCOMPLETE,
	COVERAGE_UNSAMPLED,
	NR_COVERAGE_KINDS,
};

struct named_stack {
	const struct stack *stack;
	enum coverage_kind coverage;
};

struct stacker;

/* For open. */
int stacker_get(struct session *session, struct stacker **stacker);

/* For open, before stacker_config(): there will be wakers, which can be any process. */
void stacker_expect_wakers(struct stacker *stacker);

/* For load: the value of stack_config in stack.bpf.h, and the size for a ring of stacks. */
struct stack_config stacker_config(const struct stacker *stacker);
__u32 stacker_ring_size(const struct stacker *stacker);

/*
 * For load: a traced process, whose mappings are read now in case it exits right after its first
 * stack. Once that has delayed the start long enough, the rest wait for their first stack.
 */
int stacker_learn(struct stacker *stacker, pid_t pid);

/* @sample is followed by its stack bytes, as stack_capture() lays them out. */
int stacker_name(struct stacker *stacker, const struct stack_sample *sample,
		 struct named_stack *named);
/* The same. If an interrupt was running, the stack is only its own, not the task's beneath it. */
int stacker_name_waker(struct stacker *stacker, const struct stack_sample *sample,
		       struct named_stack *named, bool *interrupt);
/* Up to MAX_PEEKS threads of one process, from stack_describe_sleeper(). */
int stacker_name_sleepers(struct stacker *stacker, const struct stack_sample *samples, size_t nr,
			  struct named_stack *named);
/* A stack of one mark, such as "[unsampled]". */
int stacker_mark(struct stacker *stacker, const char *name, struct named_stack *named);

/* For poll: how the rate of stacks should change. It has no news with --exact. */
const struct budget *stacker_budget(const struct stacker *stacker);
