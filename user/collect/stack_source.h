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

struct stack_source;

/* @wait_start_ns names the wait that the stack is of. It is 0 if the thread was on a CPU. */
typedef int (*stack_observer)(void *ctx, const struct stack_sample *sample, uint64_t wait_start_ns,
			      const struct stack *stack);

/* For open. */
int stack_source_get(struct session *session, struct stack_source **source);

/* For open, before stack_source_config(): there will be wakers, which can be any process. */
void stack_source_expect_wakers(struct stack_source *source);

/* For open: @observer gets the stacks that other collectors share, which can be of any process. */
void stack_source_observe(struct stack_source *source, stack_observer observer, void *ctx);
int stack_source_share(const struct stack_source *source, const struct stack_sample *sample,
		       uint64_t wait_start_ns, const struct named_stack *named);

/* For load: the value of stack_config in stack.bpf.h, and the size for a ring of stacks. */
struct stack_config stack_source_config(const struct stack_source *source);
__u32 stack_source_ring_size(const struct stack_source *source);

/*
 * For load: a traced process, whose mappings are read now in case it exits right after its first
 * stack. Once that has delayed the start long enough, the rest wait for their first stack, unless
 * the user named them.
 */
int stack_source_learn(struct stack_source *source, pid_t pid);

/* As resolver_process(). */
struct process *stack_source_process(struct stack_source *source, pid_t pid);

/* @sample is followed by its stack bytes, as stack_capture() lays them out. */
int stack_source_name(struct stack_source *source, const struct stack_sample *sample,
		      struct named_stack *named);
/* The same. If an interrupt was running, the stack is only its own, not the task's beneath it. */
int stack_source_name_waker(struct stack_source *source, const struct stack_sample *sample,
			    struct named_stack *named, bool *interrupt);
/* Up to MAX_PEEKS threads of one process, from stack_describe_sleeper(). */
int stack_source_name_sleepers(struct stack_source *source, const struct stack_sample *samples,
			       size_t nr, struct named_stack *named);
/* A stack of one mark, such as "[unsampled]". */
int stack_source_mark(struct stack_source *source, const char *name, struct named_stack *named);

/* For poll: how the rate of stacks should change. It has no news with --exact. */
const struct budget *stack_source_budget(const struct stack_source *source);

/* How much of what a collector of stacks reports has a whole stack behind it. */
struct coverage {
	struct table *table;
	enum unit unit;
	uint64_t interval[NR_COVERAGE_KINDS];
	uint64_t run[NR_COVERAGE_KINDS];
	uint64_t estimated; /* of the run's weight: that for which other threads' samples stand */
};

/* For open: adds the table "coverage". Weights are in UNIT_NS, or in UNIT_COUNT for samples. */
int coverage_open(struct coverage *coverage, struct session *session, enum unit unit);
/* For read, once the interval's weights are in: fills the table and gives the verdict. */
int coverage_read(struct coverage *coverage, struct session *session, const char *of_what);
