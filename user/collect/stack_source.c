// SPDX-License-Identifier: MIT
#include "collect/stack_source.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/tracer/tracer.h"
#include "model/units.h"
#include "stack/elf/debuginfod.h"
#include "sys/helper.h"
#include "util.h"

#define LEARNING_NS (150 * NSEC_PER_MSEC)
#define RING_SIZE (8 << 20)
#define EXACT_RING_SIZE (16 << 20)

struct stack_source {
	struct session *session;
	const struct stack_opts *opts;
	struct tracer *tracer;
	struct resolver *resolver;
	uint64_t learning_ns;
	bool wakers;
	stack_observer observer;
	void *observer_ctx;
	const struct instance *observer_owner;
	const struct frame *delimiter;
	const struct frame **frames;

	struct budget budget;
	uint64_t capture_ns; /* spent in the kernel, on the time of the tasks traced */
	uint64_t resolve_ns;
	uint64_t nr_stacks;
};

void stack_source_expect_wakers(struct stack_source *source)
{
	source->wakers = true;
}

void stack_source_observe(struct stack_source *source, stack_observer observer, void *ctx)
{
	source->observer = observer;
	source->observer_ctx = ctx;
	source->observer_owner = session_caller(source->session);
}

int stack_source_share(const struct stack_source *source, const struct stack_sample *sample,
		       uint64_t wait_start_ns, const struct named_stack *named)
{
	if (!source->observer || session_has_dropped(source->observer_owner))
		return 0;
	return source->observer(source->observer_ctx, sample, wait_start_ns, named->stack);
}

struct stack_config stack_source_config(const struct stack_source *source)
{
	const struct stack_opts *opts = source->opts;

	return (struct stack_config){
		.max_bytes = opts->kernel_only ? 0 : opts->bytes,
		.kernel = !opts->user_only || source->wakers,
	};
}

__u32 stack_source_ring_size(const struct stack_source *source)
{
	return source->opts->exact ? EXACT_RING_SIZE : RING_SIZE;
}

int stack_source_learn(struct stack_source *source, pid_t pid)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	bool is_named = session_opts(source->session)->target.pids.nr;
	int err;

	if (source->opts->kernel_only || (!is_named && source->learning_ns >= LEARNING_NS))
		return 0;
	err = resolver_learn(source->resolver, pid);
	source->learning_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	return err;
}

struct process *stack_source_process(struct stack_source *source, pid_t pid)
{
	return resolver_process(source->resolver, pid);
}

static const struct frame *annotate(struct stack_source *source, const struct frame *frame)
{
	struct frame annotated = *frame;
	char name[512];

	snprintf(name, sizeof(name), "%s_[k]", frame->name);
	annotated.name = name;
	return stack_pool_frame(session_pool(source->session), &annotated);
}

static int join(struct stack_source *source, const struct resolved_stack *parts,
		struct named_stack *named)
{
	size_t depth = 0, kernel_depth = source->opts->user_only ? 0 : parts->kernel_depth;

	for (size_t i = 0; i < parts->user_depth; i++)
		source->frames[depth++] = parts->user[i];
	if (source->opts->delimit && parts->user_depth && kernel_depth)
		source->frames[depth++] = source->delimiter;
	for (size_t i = 0; i < kernel_depth; i++) {
		const struct frame *frame = parts->kernel[i];

		source->frames[depth] = source->opts->annotate ? annotate(source, frame) : frame;
		if (!source->frames[depth++])
			return -ENOMEM;
	}
	source->nr_stacks++;
	named->coverage = (enum coverage_kind)parts->end;
	named->stack = stack_pool_stack(session_pool(source->session), source->frames, depth);
	return named->stack ? 0 : -ENOMEM;
}

static int resolve(struct stack_source *source, const struct stack_sample *sample,
		   struct resolved_stack *parts)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err = resolver_resolve(source->resolver, sample, sample + 1, parts);

	source->resolve_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	source->capture_ns += sample->cost_ns;
	return err;
}

int stack_source_name(struct stack_source *source, const struct stack_sample *sample,
		      struct named_stack *named)
{
	struct resolved_stack parts;

	return resolve(source, sample, &parts) ?: join(source, &parts, named);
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

int stack_source_name_waker(struct stack_source *source, const struct stack_sample *sample,
			    struct named_stack *named, bool *interrupt)
{
	struct resolved_stack parts;
	size_t entry = 0;
	int err;

	err = resolve(source, sample, &parts);
	if (err)
		return err;
	while (entry < parts.kernel_depth && !enters_interrupt(parts.kernel[entry]))
		entry++;
	*interrupt = entry < parts.kernel_depth;
	if (*interrupt)
		parts = (struct resolved_stack){ .kernel = parts.kernel + entry,
						 .kernel_depth = parts.kernel_depth - entry };
	return join(source, &parts, named);
}

int stack_source_name_sleepers(struct stack_source *source, const struct stack_sample *samples,
			       size_t nr, struct named_stack *named)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	struct peek *copies = NULL;
	int err = resolver_copy_sleepers(source->resolver, samples, nr, &copies);

	for (size_t i = 0; !err && i < nr; i++) {
		struct stack_sample copied = samples[i];
		struct resolved_stack parts;

		copied.user_size = copies ? MAX(copies[i].result, 0) : 0;
		if (copied.user_size < samples[i].user_size)
			copied.flags &= ~STACK_CUT;
		err = resolver_resolve(source->resolver, &copied, copies ? copies[i].bytes : NULL,
				       &parts)
			      ?: join(source, &parts, &named[i]);
	}
	free(copies);
	source->resolve_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	return err;
}

int stack_source_mark(struct stack_source *source, const char *name, struct named_stack *named)
{
	struct stack_pool *pool = session_pool(source->session);
	const struct frame *mark = stack_pool_mark(pool, name);

	named->coverage = COVERAGE_UNSAMPLED;
	named->stack = mark ? stack_pool_stack(pool, &mark, 1) : NULL;
	return named->stack ? 0 : -ENOMEM;
}

const struct budget *stack_source_budget(const struct stack_source *source)
{
	return &source->budget;
}

static void pass_hint(void *ctx, const char *text)
{
	session_stack_hint(ctx, text);
}

static int stack_source_open(void *state, struct session *session)
{
	struct stack_source *source = state;
	struct problem problem;
	int err;

	source->session = session;
	source->opts = &session_opts(session)->stacks;
	err = source->opts->debuginfod ? debuginfod_check(&problem) : 0;
	if (err)
		return session_fail(session, err, "%s", problem.text);
	source->delimiter = stack_pool_mark(session_pool(session), "-");
	/* The user side may begin with a mark, and the delimiter follows it. */
	source->frames = calloc(source->opts->max_depth + 2 + STACK_KERNEL_FRAMES, sizeof(void *));
	if (!source->delimiter || !source->frames)
		return -ENOMEM;
	return tracer_get(session, &source->tracer);
}

static int stack_source_load(void *state)
{
	struct stack_source *source = state;
	const struct target_opts *target = &session_opts(source->session)->target;
	bool only_pids = !target->tids.nr && !source->wakers && !source->observer;
	struct resolver_opts opts = {
		.pool = session_pool(source->session),
		.max_depth = source->opts->max_depth,
		.pids = target->pids.ids,
		.nr_pids = only_pids ? target->pids.nr : 0,
		.whole_machine = target_is_whole_machine(target),
		.kernel_only = source->opts->kernel_only,
		.clock_offset_ns = (int64_t)tracer_to_kernel_time(source->tracer, 0),
		.kernel_symbol = tracer_kernel_symbol,
		.kernel_symbol_ctx = source->tracer,
		.layout_map = tracer_layout_map(source->tracer),
		.interpreter_frames = source->opts->interpreter_frames,
		.lines = source->opts->lines,
		.debuginfod = source->opts->debuginfod,
		.stop_fd = session_signal_fd(source->session),
		.hint = pass_hint,
		.hint_ctx = source->session,
	};
	int err = resolver_new(&opts, &source->resolver);

	if (!err && session_child(source->session))
		err = stack_source_learn(source, session_child(source->session));
	if (err || resolver_fd(source->resolver) < 0)
		return err;
	return session_watch(source->session, resolver_fd(source->resolver));
}

static struct spending spending_of(const struct stack_source *source)
{
	return (struct spending){
		.time_ns = clock_ns(CLOCK_MONOTONIC),
		.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + helper_cpu_ns() + source->capture_ns,
		.stacks_ns = source->resolve_ns + source->capture_ns,
		.nr_stacks = source->nr_stacks,
	};
}

static int stack_source_start(void *state)
{
	struct stack_source *source = state;

	budget_init(&source->budget, source->opts->budget_percent / 100, spending_of(source));
	return 0;
}

static int stack_source_poll(void *state)
{
	struct stack_source *source = state;

	if (!source->opts->exact)
		budget_review(&source->budget, spending_of(source));
	return resolver_poll(source->resolver);
}

static int stack_source_read(void *state)
{
	struct stack_source *source = state;

	return session_lost_so_far(source->session, "mappings", resolver_lost(source->resolver));
}

static void stack_source_close(void *state)
{
	struct stack_source *source = state;

	resolver_free(source->resolver);
	free(source->frames);
}

static const struct collector collector = {
	.name = "stack source",
	.state_size = sizeof(struct stack_source),
	.open = stack_source_open,
	.load = stack_source_load,
	.start = stack_source_start,
	.poll = stack_source_poll,
	.read = stack_source_read,
	.close = stack_source_close,
};

int stack_source_get(struct session *session, struct stack_source **source)
{
	return session_source(session, &collector, source);
}

static const struct column time_columns[NR_COVERAGE_KINDS] = {
	[COVERAGE_WHOLE] = { "whole_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_TRUNCATED] = { "truncated_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_INCOMPLETE] = { "incomplete_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_UNSAMPLED] = { "unsampled_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
};

static const struct column count_columns[NR_COVERAGE_KINDS] = {
	[COVERAGE_WHOLE] = { "whole", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_TRUNCATED] = { "truncated", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_INCOMPLETE] = { "incomplete", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_UNSAMPLED] = { "unsampled", .unit = UNIT_COUNT, .merge = MERGE_SUM },
};

static const struct column byte_columns[NR_COVERAGE_KINDS] = {
	[COVERAGE_WHOLE] = { "whole_bytes", .unit = UNIT_BYTES, .merge = MERGE_SUM },
	[COVERAGE_TRUNCATED] = { "truncated_bytes", .unit = UNIT_BYTES, .merge = MERGE_SUM },
	[COVERAGE_INCOMPLETE] = { "incomplete_bytes", .unit = UNIT_BYTES, .merge = MERGE_SUM },
	[COVERAGE_UNSAMPLED] = { "unsampled_bytes", .unit = UNIT_BYTES, .merge = MERGE_SUM },
};

int coverage_open(struct coverage *coverage, struct session *session, enum unit unit)
{
	struct table_def def = {
		.name = "coverage",
		.view = VIEW_NONE,
		.columns = unit == UNIT_NS ? time_columns : count_columns,
		.nr_columns = NR_COVERAGE_KINDS,
	};

	if (unit == UNIT_BYTES)
		def.columns = byte_columns;
	coverage->unit = unit;
	coverage->table = session_table(session, &def);
	return coverage->table ? 0 : -ENOMEM;
}

static void give_verdict(const struct coverage *coverage, struct session *session,
			 const char *of_what)
{
	char shortfall[128] = "";
	double total = 0;

	for (int kind = 0; kind < NR_COVERAGE_KINDS; kind++)
		total += (double)coverage->run[kind];
	if (total == 0) {
		session_verdict(session, "saw no %s", of_what);
		return;
	}
	for (int kind = COVERAGE_TRUNCATED; kind < NR_COVERAGE_KINDS; kind++) {
		double share = (double)coverage->run[kind] / total;

		if (share >= 0.0005)
			text_append(shortfall, sizeof(shortfall), ", %s %s",
				    quantity_of(share, UNIT_RATIO).text, count_columns[kind].name);
	}
	if ((double)coverage->estimated >= 0.0005 * total)
		text_append(shortfall, sizeof(shortfall), ", %s estimated from other threads",
			    quantity_of((double)coverage->estimated / total, UNIT_RATIO).text);
	session_verdict(session, "whole stacks for %s of %s %s%s",
			quantity_of((double)coverage->run[COVERAGE_WHOLE] / total, UNIT_RATIO).text,
			quantity_of(total, coverage->unit).text, of_what, shortfall);
	if ((double)coverage->run[COVERAGE_TRUNCATED] >= 0.01 * total)
		session_stack_hint(session,
				   "stacks were cut short; raise --stack-bytes or --max-depth");
}

int coverage_read(struct coverage *coverage, struct session *session, const char *of_what)
{
	struct cell cells[NR_COVERAGE_KINDS];

	for (int kind = 0; kind < NR_COVERAGE_KINDS; kind++) {
		cells[kind] = cell_int((int64_t)coverage->interval[kind]);
		coverage->run[kind] += coverage->interval[kind];
		coverage->interval[kind] = 0;
	}
	give_verdict(coverage, session, of_what);
	return table_add(coverage->table, cells);
}
