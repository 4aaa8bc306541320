// SPDX-License-Identifier: MIT
#include "collect/profile/tables.h"

#include <errno.h>
#include <stdio.h>

/* flamegraph.pl hides the ending, and with --colors chain draws the frame in another colour. */
#define WAIT_MARK "[off-cpu]_[w]"

enum {
	COL_FRAMES = NR_TASK_COLUMNS,
	COL_SAMPLES,
	COL_EVENTS,
	COL_TIME,
	NR_COLUMNS
};

static const struct column stack_columns[] = {
	TASK_COLUMNS,
	[COL_FRAMES] = { "frames", NULL, TYPE_STACK },
	[COL_SAMPLES] = { "samples", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_EVENTS] = { "events", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM, .hidden = true },
	[COL_TIME] = { "time_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .hidden = true },
};

static const struct table_def stack_table = {
	"stacks", "Hottest stack", VIEW_STACKS, TABLE_COLUMNS(stack_columns), .max_rows = 1,
};

static const int weight_columns[] = {
	[MEASURE_SAMPLES] = COL_SAMPLES,
	[MEASURE_EVENTS] = COL_EVENTS,
	[MEASURE_TIME] = COL_TIME,
};

static const struct column sampling_columns[] = {
	{ "event", .type = TYPE_TEXT },
	{ "period", .unit = UNIT_COUNT, .merge = MERGE_LAST },
	{ "samples", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	{ "stacks_taken", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	{ "estimated_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
};

static const struct table_def sampling_table = {
	"sampling",
	NULL,
	VIEW_NONE,
	TABLE_COLUMNS(sampling_columns),
};

int profile_tables_open(struct profile_tables *tables, struct session *session,
			const struct plan *plan, bool sort_by_total)
{
	const struct run_opts *opts = session_opts(session);
	const struct functions_opts functions = { plan->measure, opts->pmu, sort_by_total };
	bool timed = plan->measure == MEASURE_TIME;
	__u32 by = task_fields_asked(session);
	struct column *weight;
	struct stack_source *stack_source;
	int err;

	tables->session = session;
	tables->plan = plan;
	tables->stacks = task_table(session, &stack_table, by | BY_COMM);
	tables->functions = task_table(session, &function_table, opts->by_is_implied ? 0 : by);
	tables->sampling = session_table(session, &sampling_table);
	if (!tables->stacks || !tables->functions || !tables->sampling)
		return -ENOMEM;
	tables->stacks->columns[COL_SAMPLES].hidden = timed;
	weight = &tables->stacks->columns[weight_columns[plan->measure]];
	weight->hidden = false;
	weight->sort = true;
	functions_configure(tables->functions, &functions);

	err = tracer_get(session, &tables->tracer) ?: stack_source_get(session, &stack_source);
	err = err ?: stack_source_mark(stack_source, "[unsampled]", &tables->unsampled);
	if (err)
		return err;
	err = stack_source_mark(stack_source, opts->stacks.user_only ? "[kernel]" : "[user]",
				&tables->left_out);
	return err ?: coverage_open(&tables->coverage, session, timed ? UNIT_NS : UNIT_COUNT);
}

static const struct stack *or_left_out(const struct profile_tables *tables,
				       const struct stack *stack)
{
	return stack->depth ? stack : tables->left_out.stack;
}

static int add_functions(struct profile_tables *tables, const struct task_key *task,
			 const struct stack *stack, const struct function_weight *weight)
{
	struct task_cells owner;

	return task_cells_fill(tables->tracer, tables->stacks, task, NULL, &owner)
		       ?: functions_add(tables->functions, owner.cells, stack, weight);
}

int profile_tables_add_samples(void *ctx, const struct sample_owner *owner,
			       const struct named_stack *named, struct sample_count count)
{
	struct profile_tables *tables = ctx;
	const struct plan *plan = tables->plan;
	const struct stack *stack = or_left_out(tables, (named ?: &tables->unsampled)->stack);
	struct function_weight weight = {};
	struct cell cells[NR_COLUMNS] = {
		[COL_FRAMES] = cell_stack(stack),
		[COL_SAMPLES] = cell_int((int64_t)count.samples),
		[COL_EVENTS] = cell_int((int64_t)count.events),
		[COL_TIME] = cell_int((int64_t)count.events), /* the clock's are nanoseconds */
	};

	if (owner->stream == STREAM_INSTRUCTIONS)
		weight.instructions = count.events;
	if (owner->stream == (plan->main_is_cycles ? STREAM_MAIN : STREAM_CYCLES)) {
		weight.cycle_samples = count.samples;
		weight.cycles = count.events;
	}
	if (owner->stream != STREAM_MAIN)
		return add_functions(tables, &owner->task, stack, &weight);

	weight.weight = cells[weight_columns[plan->measure]].integer;
	tables->coverage.interval[(named ?: &tables->unsampled)->coverage] += weight.weight;
	tables->nr_samples += count.samples;
	return task_table_add(tables->tracer, tables->stacks, &owner->task, NULL, cells)
		       ?: add_functions(tables, &owner->task, stack, &weight);
}

int profile_tables_add_wait(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
			    uint64_t time_ns)
{
	struct profile_tables *tables = ctx;
	const struct stack *stack = or_left_out(tables, site->stack);
	const struct function_weight weight = { .weight = time_ns, .off_cpu = true };
	struct cell cells[NR_COLUMNS] = {
		[COL_FRAMES] = cell_stack(
			stack_pool_append(session_pool(tables->session), stack, WAIT_MARK)),
		[COL_TIME] = cell_int((int64_t)time_ns),
	};

	if (cell_is_null(&cells[COL_FRAMES]))
		return -ENOMEM;
	tables->coverage.interval[coverage] += time_ns;
	return task_table_add(tables->tracer, tables->stacks, &site->task, NULL, cells)
		       ?: add_functions(tables, &site->task, stack, &weight);
}

int profile_tables_finish(struct profile_tables *tables, uint64_t nr_taken)
{
	const struct plan *plan = tables->plan;
	const struct stream_plan *stream = &plan->streams[STREAM_MAIN];
	const struct cell sampling[] = {
		cell_text(stream->event),
		cell_int_if(stream->period, (int64_t)stream->period),
		cell_int((int64_t)tables->nr_samples),
		cell_int((int64_t)nr_taken),
		cell_int_if(plan->measure == MEASURE_TIME, (int64_t)tables->estimated_ns),
	};
	char what[128] = "wall time";

	if (plan->measure != MEASURE_TIME)
		snprintf(what, sizeof(what), "%s%s",
			 plan->measure == MEASURE_SAMPLES ? "samples of " : "", stream->event);
	if (plan->measure != MEASURE_TIME && nr_taken < tables->nr_samples / 2)
		session_hint(
			tables->session,
			"to keep to --budget, most samples were counted without taking their stack; shares are estimates, totals exact");
	tables->coverage.estimated += tables->estimated_ns;
	tables->nr_samples = tables->estimated_ns = 0;
	functions_finish(tables->functions, plan->streams[STREAM_INSTRUCTIONS].event);
	return table_add(tables->sampling, sampling)
		       ?: coverage_read(&tables->coverage, tables->session, what);
}
