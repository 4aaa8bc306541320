// SPDX-License-Identifier: MIT
#include "collect/stacker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/tracer/tracer.h"
#include "sys/helper.h"

#define LEARNING_NS (150 * NSEC_PER_MSEC)
#define RING_SIZE (8 << 20)
#define EXACT_RING_SIZE (16 << 20)

struct stacker {
	struct session *session;
	const struct stack_opts *opts;
	struct tracer *tracer;
	struct resolver *resolver;
	uint64_t learning_ns;
	bool wakers;
	const struct frame *delimiter;
	const struct frame **frames;

	struct budget budget;
	uint64_t capture_ns; /* spent in the kernel, on the time of the tasks traced */
	uint64_t resolve_ns;
	uint64_t nr_stacks;
};

void stacker_expect_wakers(struct stacker *stacker)
{
	stacker->wakers = true;
}

struct stack_config stacker_config(const struct stacker *stacker)
{
	const struct stack_opts *opts = stacker->opts;

	return (struct stack_config){
		.max_bytes = opts->kernel_only ? 0 : opts->bytes,
		.kernel = !opts->user_only || stacker->wakers,
	};
}

__u32 stacker_ring_size(const struct stacker *stacker)
{
	return stacker->opts->exact ? EXACT_RING_SIZE : RING_SIZE;
}

int stacker_learn(struct stacker *stacker, pid_t pid)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err;

	if (stacker->opts->kernel_only || stacker->learning_ns >= LEARNING_NS)
		return 0;
	err = resolver_learn(stacker->resolver, pid);
	stacker->learning_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	return err;
}

static const struct frame *annotate(struct stacker *stacker, const struct frame *frame)
{
	struct frame annotated = *frame;
	char name[512];

	snprintf(name, sizeof(name), "%s_[k]", frame->name);
	annotated.name = name;
	return stack_pool_frame(session_pool(stacker->session), &annotated);
}

static int join(struct stacker *stacker, const struct resolved_stack *parts,
		struct named_stack *named)
{
	size_t depth = 0, kernel_depth = stacker->opts->user_only ? 0 : parts->kernel_depth;

	for (size_t i = 0; i < parts->user_depth; i++)
		stacker->frames[depth++] = parts->user[i];
	if (stacker->opts->delimit && parts->user_depth && kernel_depth)
		stacker->frames[depth++] = stacker->delimiter;
	for (size_t i = 0; i < kernel_depth; i++) {
		const struct frame *frame = parts->kernel[i];

		stacker->frames[depth] = stacker->opts->annotate ? annotate(stacker, frame) : frame;
		if (!stacker->frames[depth++])
			return -ENOMEM;
	}
	stacker->nr_stacks++;
	named->coverage = (enum coverage_kind)parts->end;
	named->stack = stack_pool_stack(session_pool(stacker->session), stacker->frames, depth);
	return named->stack ? 0 : -ENOMEM;
}

static int resolve(struct stacker *stacker, const struct stack_sample *sample,
		   struct resolved_stack *parts)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err = resolver_resolve(stacker->resolver, sample, sample + 1, parts);

	stacker->resolve_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	stacker->capture_ns += sample->cost_ns;
	return err;
}

int stacker_name(struct stacker *stacker, const struct stack_sample *sample,
		 struct named_stack *named)
{
	struct resolved_stack parts;

	return resolve(stacker, sample, &parts) ?: join(stacker, &parts, named);
}

static bool enters_interrupt(const struct frame *frame)
{
	static const char *const entries[] = {
		"asm_sysvec_", "asm_common_interrupt", "fred_extint",
		"el1h_64_irq", "el0t_64_irq",          "el0t_32_irq",
	};

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		if (!strncmp(frame->name, entries[i], strlen(entries[i])))
			return true;
	}
	return false;
}

int stacker_name_waker(struct stacker *stacker, const struct stack_sample *sample,
		       struct named_stack *named, bool *interrupt)
{
	struct resolved_stack parts;
	size_t entry = 0;
	int err;

	err = resolve(stacker, sample, &parts);
	if (err)
		return err;
	while (entry < parts.kernel_depth && !enters_interrupt(parts.kernel[entry]))
		entry++;
	*interrupt = entry < parts.kernel_depth;
	if (*interrupt)
		parts = (struct resolved_stack){ .kernel = parts.kernel + entry,
						 .kernel_depth = parts.kernel_depth - entry };
	return join(stacker, &parts, named);
}

struct naming {
	struct stacker *stacker;
	struct named_stack *next;
};

static int name_next(void *ctx, const struct resolved_stack *parts)
{
	struct naming *naming = ctx;

	return join(naming->stacker, parts, naming->next++);
}

int stacker_name_sleepers(struct stacker *stacker, const struct stack_sample *samples, size_t nr,
			  struct named_stack *named)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err = resolver_resolve_sleepers(stacker->resolver, samples, nr, name_next,
					    &(struct naming){ stacker, named });

	stacker->resolve_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	return err;
}

int stacker_mark(struct stacker *stacker, const char *name, struct named_stack *named)
{
	struct stack_pool *pool = session_pool(stacker->session);
	const struct frame *mark = stack_pool_mark(pool, name);

	named->coverage = COVERAGE_UNSAMPLED;
	named->stack = mark ? stack_pool_stack(pool, &mark, 1) : NULL;
	return named->stack ? 0 : -ENOMEM;
}

const struct budget *stacker_budget(const struct stacker *stacker)
{
	return &stacker->budget;
}

static void pass_hint(void *ctx, const char *text)
{
	session_hint(ctx, "%s", text);
}

static int stacker_open(void *state, struct session *session)
{
	struct stacker *stacker = state;

	stacker->session = session;
	stacker->opts = &session_opts(session)->stacks;
	stacker->delimiter = stack_pool_mark(session_pool(session), "-");
	/* The user side may begin with a mark, and the delimiter follows it. */
	stacker->frames =
		calloc(stacker->opts->max_depth + 2 + STACK_KERNEL_FRAMES, sizeof(void *));
	if (!stacker->delimiter || !stacker->frames)
		return -ENOMEM;
	return tracer_get(session, &stacker->tracer);
}

static int stacker_load(void *state)
{
	struct stacker *stacker = state;
	const struct target_opts *target = &session_opts(stacker->session)->target;
	bool only_pids = !target->tids.nr && !stacker->wakers;
	struct resolver_opts opts = {
		.pool = session_pool(stacker->session),
		.max_depth = stacker->opts->max_depth,
		.pids = target->pids.ids,
		.nr_pids = only_pids ? target->pids.nr : 0,
		.whole_machine = target_is_whole_machine(target),
		.kernel_only = stacker->opts->kernel_only,
		.clock_offset_ns = (int64_t)tracer_to_kernel_time(stacker->tracer, 0),
		.kernel_symbol = tracer_kernel_symbol,
		.kernel_symbol_ctx = stacker->tracer,
		.hint = pass_hint,
		.hint_ctx = stacker->session,
	};
	int err = resolver_new(&opts, &stacker->resolver);

	if (!err && session_child(stacker->session))
		err = stacker_learn(stacker, session_child(stacker->session));
	if (err || resolver_fd(stacker->resolver) < 0)
		return err;
	return session_watch(stacker->session, resolver_fd(stacker->resolver));
}

static struct spending spending_of(const struct stacker *stacker)
{
	return (struct spending){
		.time_ns = clock_ns(CLOCK_MONOTONIC),
		.cpu_ns =
			clock_ns(CLOCK_PROCESS_CPUTIME_ID) + helper_cpu_ns() + stacker->capture_ns,
		.stacks_ns = stacker->resolve_ns + stacker->capture_ns,
		.nr_stacks = stacker->nr_stacks,
	};
}

static int stacker_start(void *state)
{
	struct stacker *stacker = state;

	budget_init(&stacker->budget, stacker->opts->budget_percent / 100, spending_of(stacker));
	return 0;
}

static int stacker_poll(void *state)
{
	struct stacker *stacker = state;

	if (!stacker->opts->exact)
		budget_review(&stacker->budget, spending_of(stacker));
	return resolver_poll(stacker->resolver);
}

static int stacker_read(void *state)
{
	struct stacker *stacker = state;

	return session_lost_so_far(stacker->session, "mappings", resolver_lost(stacker->resolver));
}

static void stacker_close(void *state)
{
	struct stacker *stacker = state;

	resolver_free(stacker->resolver);
	free(stacker->frames);
}

static const struct collector stacker_source = {
	.name = "stacker",
	.state_size = sizeof(struct stacker),
	.open = stacker_open,
	.load = stacker_load,
	.start = stacker_start,
	.poll = stacker_poll,
	.read = stacker_read,
	.close = stacker_close,
};

int stacker_get(struct session *session, struct stacker **stacker)
{
	return session_source(session, &stacker_source, stacker);
}
