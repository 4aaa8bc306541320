// SPDX-License-Identifier: MIT
#include "collect/alloc/tables.h"

#include <errno.h>

#include "collect/tracer/task_columns.h"
#include "model/stack_code.h"

#define CODE_WIDTH 70
#define OWN(n) [NR_TASK_COLUMNS + (n)]

#define BYTE_RATE(name, title) name, title, TYPE_REAL, UNIT_BYTES_PER_SECOND, MERGE_SUM
#define CALL_RATE "calls_per_second", "CALLS", TYPE_REAL, UNIT_PER_SECOND, MERGE_SUM
#define BYTES(name, title) name, title, TYPE_INT, UNIT_BYTES, MERGE_SUM

static const struct column process_columns[] = {
	TASK_COLUMNS,
	{ "allocator", "ALLOCATOR", TYPE_TEXT, .merge = MERGE_LAST },
	{ "runtime", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ BYTE_RATE("bytes_per_second", "ALLOCATED"), .sort = true },
	{ CALL_RATE },
	{ BYTES("anonymous_bytes", "MEMORY"), .snapshot = true },
	{ BYTE_RATE("growth_bytes_per_second", "GROWTH") },
};

static const struct column probing_columns[] = {
	{ "probed_ns", "PROBED FOR", .unit = UNIT_NS, .merge = MERGE_SUM },
	{ "windows", "WINDOWS", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	{ "cost_ns", "COST", .unit = UNIT_NS, .merge = MERGE_SUM },
	{ "samples", "SAMPLES", .unit = UNIT_COUNT, .merge = MERGE_SUM },
};

#define COL_CALLER_BYTES NR_TASK_COLUMNS
#define COL_SHARE (NR_TASK_COLUMNS + 1)
#define COL_SOURCE (NR_TASK_COLUMNS + 7)

static const struct column caller_columns[] = {
	TASK_COLUMNS,
	[COL_CALLER_BYTES] = { BYTES("allocated_bytes", NULL), .sort = true },
	[COL_SHARE] = { "share", NULL, TYPE_REAL, UNIT_RATIO, MERGE_SUM,
			.share_of = "allocated_bytes" },
	{ BYTE_RATE("bytes_per_second", "ALLOCATED") },
	{ CALL_RATE },
	{ "size_bytes", "SIZE", TYPE_HIST, UNIT_BYTES, MERGE_SUM, .stats = STAT_MEAN },
	{ "lifetime_ns", "LIFE", TYPE_HIST, UNIT_NS, MERGE_SUM, .stats = STAT_P50 },
	{ "freed_ratio", "FREED", TYPE_REAL, UNIT_RATIO, MERGE_MEAN },
	[COL_SOURCE] = { "source", NULL, .type = TYPE_TEXT },
	{ "function", "CALLER", .type = TYPE_TEXT },
};

static const struct column leak_columns[] = {
	TASK_COLUMNS,
	{ "verdict", "", .type = TYPE_TEXT },
	{ BYTE_RATE("bytes_per_second", "at"), .sort = true },
	{ BYTES("held_bytes", "holding") },
	{ "function", "  in:  ", TYPE_TEXT, .whole = true },
	{ "code", "  code:", TYPE_TEXT, .merge = MERGE_LAST, .whole = true },
	{ "frames", NULL, TYPE_STACK, .merge = MERGE_LAST },
};

static const struct column held_columns[] = {
	TASK_COLUMNS,
	{ BYTES("held_bytes", "HELD"), .sort = true },
	{ "held_blocks", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	{ BYTES("under_1s_bytes", "TO 1 S") },
	{ BYTES("under_10s_bytes", "TO 10 S") },
	{ BYTES("under_60s_bytes", "TO 60 S") },
	{ BYTES("older_bytes", "OLDER") },
	{ "function", "CALLER", .type = TYPE_TEXT },
};

enum {
	COL_FRAMES = NR_TASK_COLUMNS,
	COL_CALLS,
	COL_BYTES,
	COL_HELD_BLOCKS,
	COL_HELD_BYTES,
	COL_SIZES,
	COL_LIFETIMES,
};

static const struct column stack_columns[] = {
	TASK_COLUMNS,
	[COL_FRAMES] = { "frames", NULL, TYPE_STACK },
	[COL_CALLS] = { "calls", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_BYTES] = { BYTES("allocated_bytes", NULL) },
	[COL_HELD_BLOCKS] = { "held_blocks", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_HELD_BYTES] = { BYTES("held_bytes", NULL) },
	[COL_SIZES] = { "size_bytes", NULL, TYPE_HIST, UNIT_BYTES, MERGE_SUM },
	[COL_LIFETIMES] = { "lifetime_ns", NULL, TYPE_HIST, UNIT_NS, MERGE_SUM },
};

static const struct table_def process_table = {
	"processes", NULL, VIEW_GRID, TABLE_COLUMNS(process_columns), .max_rows = 10,
};
static const struct table_def probing_table = {
	"probing",
	NULL,
	VIEW_NONE,
	TABLE_COLUMNS(probing_columns),
};
static const struct table_def caller_table = {
	"callers", "Who allocates", VIEW_GRID, TABLE_COLUMNS(caller_columns), .max_rows = 15,
};
static const struct table_def leak_table = {
	"leaks", "What keeps growing", VIEW_LINES, TABLE_COLUMNS(leak_columns), .max_rows = 5,
};
static const struct table_def held_table = {
	"held", "Still held, by age", VIEW_GRID, TABLE_COLUMNS(held_columns), .max_rows = 10,
};
static const struct table_def stack_table = {
	"stacks", "Largest stack", VIEW_STACKS, TABLE_COLUMNS(stack_columns), .max_rows = 1,
};

static int open_leak_tables(struct alloc_tables *tables, __u32 by)
{
	tables->leaks = task_table(tables->session, &leak_table, BY_PID);
	tables->held = task_table(tables->session, &held_table, by);
	return tables->leaks && tables->held ? 0 : -ENOMEM;
}

int alloc_tables_open(struct alloc_tables *tables, struct session *session, bool leaks)
{
	const struct target_opts *target = &session_opts(session)->target;
	__u32 by = task_fields_asked(session);
	__u32 grid_by = by | (target->pids.nr == 1 || target->command ? 0 : BY_COMM);

	tables->session = session;
	tables->processes = task_table(session, &process_table, BY_PID);
	tables->probing = session_table(session, &probing_table);
	if (leaks && open_leak_tables(tables, grid_by))
		return -ENOMEM;
	tables->callers = task_table(session, &caller_table, grid_by);
	tables->stacks = task_table(session, &stack_table, by | BY_COMM);
	if (!tables->processes || !tables->probing || !tables->callers || !tables->stacks)
		return -ENOMEM;
	tables->callers->view = leaks ? VIEW_NONE : VIEW_GRID;
	tables->stacks->columns[leaks ? COL_HELD_BYTES : COL_BYTES].sort = true;
	return tracer_get(session, &tables->tracer)
		       ?: coverage_open(&tables->coverage, session, UNIT_BYTES);
}

/* Null for NaN. */
static struct cell cell_rounded(double value)
{
	return cell_int_if(isfinite(value), isfinite(value) ? llround(value) : 0);
}

/* At random, or many stacks that each stand for 1.4 calls would add up to too few. */
static struct cell cell_count(double value)
{
	return cell_rounded(floor(value + drand48()));
}

static const struct site_flow *flow_of(const struct alloc_tables *tables, const struct site *site)
{
	return &site->flows[tracer_epoch(tables->tracer) % 2];
}

/* How many of the site's live samples' bytes and blocks it really holds. */
static double held_part(const struct site *site)
{
	if (site->is_of_faults)
		return NAN;
	return site->held_bytes == 0 ? 0 : site->held_bytes / site->holding.live_bytes;
}

static int add_caller(struct alloc_tables *tables, const struct site *site, const char *caller,
		      struct alloc_scale scale)
{
	const struct site_flow *flow = flow_of(tables, site);
	double per_second = scale.rate / session_seconds(tables->session);
	struct cell cells[] = {
		OWN(0) = cell_rounded(flow->bytes * scale.total),
		cell_real(0),
		cell_real(flow->bytes * per_second),
		cell_real(site->is_of_faults ? NAN : flow->calls * per_second),
		cell_hist(flow->sizes),
		cell_hist(flow->lifetimes),
		cell_weighted(flow->followed_bytes > 0
				      ? fmin(flow->freed_bytes / flow->followed_bytes, 1)
				      : NAN,
			      flow->followed_bytes / (1 << 20)),
		cell_text(site->is_of_faults ? "faults" : "calls"),
		cell_text(caller),
	};

	if (flow->bytes <= 0 && flow->calls <= 0)
		return 0;
	if (isnan(scale.rate))
		tables->callers->columns[COL_SHARE].title = "SHARE";
	/* A caller may then have two rows. */
	if (site->is_of_faults)
		tables->callers->columns[COL_SOURCE].title = "FROM";
	return task_table_add(tables->tracer, tables->callers, &site->key.task, NULL, cells);
}

static int add_held(struct alloc_tables *tables, const struct site *site, const char *caller)
{
	double part = held_part(site);
	struct cell cells[] = {
		OWN(0) = cell_rounded(site->held_bytes),
		cell_count(part * site->holding.live_blocks),
		cell_rounded(part * site->bytes_by_age[0]),
		cell_rounded(part * site->bytes_by_age[1]),
		cell_rounded(part * site->bytes_by_age[2]),
		cell_rounded(part * site->bytes_by_age[3]),
		cell_text(caller),
	};

	if (!tables->held || !(part > 0))
		return 0;
	return task_table_add(tables->tracer, tables->held, &site->key.task, NULL, cells);
}

int alloc_tables_add_site(struct alloc_tables *tables, const struct site *site,
			  struct alloc_scale scale)
{
	const struct site_flow *flow = flow_of(tables, site);
	struct alloc_scale own_scale = site->is_of_faults ? (struct alloc_scale){ 1, 1 } : scale;
	struct cell cells[] = {
		[COL_FRAMES] = cell_stack(site->key.stack),
		[COL_CALLS] = cell_count(site->is_of_faults ? NAN : flow->calls * scale.total),
		[COL_BYTES] = cell_rounded(flow->bytes * own_scale.total),
		[COL_HELD_BLOCKS] = cell_count(held_part(site) * site->holding.live_blocks),
		[COL_HELD_BYTES] = cell_rounded(site->held_bytes),
		[COL_SIZES] = cell_hist(flow->sizes),
		[COL_LIFETIMES] = cell_hist(flow->lifetimes),
	};
	char caller[1024];

	if (flow->bytes <= 0 && flow->calls <= 0 && !(site->held_bytes > 0))
		return 0;
	frame_describe(caller, sizeof(caller), site_caller(site));
	tables->coverage.interval[site->coverage] += cells[COL_BYTES].integer;
	return add_caller(tables, site, caller, own_scale) ?: add_held(tables, site, caller)
		       ?: task_table_add(tables->tracer, tables->stacks, &site->key.task, NULL,
					 cells);
}

void alloc_tables_set_shares(struct alloc_tables *tables)
{
	table_set_shares(tables->callers, COL_SHARE, COL_CALLER_BYTES);
}

int alloc_tables_add_target(struct alloc_tables *tables, const struct target *target,
			    const struct heap *heap, struct alloc_scale scale)
{
	double seconds = session_seconds(tables->session), bytes = 0, calls = 0;
	double per_second = target->allocator ? scale.rate / seconds : NAN;

	for (const struct site *site = heap->sites; site; site = site->hh.next) {
		if (site->key.task.pid != (__u32)target->pid || site->is_of_faults)
			continue;
		bytes += flow_of(tables, site)->bytes;
		calls += flow_of(tables, site)->calls;
	}
	return task_table_add(
		tables->tracer, tables->processes, &(struct task_key){ .pid = target->pid },
		&target->label,
		(struct cell[]){
			OWN(0) = cell_text(target->allocator),
			cell_text(target->runtime),
			cell_real(bytes * per_second),
			cell_real(calls * per_second),
			cell_int_if(!target->has_ended, target->resident),
			cell_real((double)(target->resident - target->resident_before) / seconds),
		});
}

int alloc_tables_add_leak(void *ctx, const struct target *target, const struct leak *leak)
{
	struct alloc_tables *tables = ctx;
	const struct stack path = site_code(leak->site);
	char caller[1024], *code = NULL;
	int err;

	if (!tables->leaks)
		return 0;
	if (stack_has_code(&path) && !(code = stack_describe(&path, CODE_WIDTH)))
		return -ENOMEM;
	frame_describe(caller, sizeof(caller), site_caller(leak->site));
	err = task_table_add(tables->tracer, tables->leaks,
			     &(struct task_key){ .pid = target->pid }, &target->label,
			     (struct cell[]){
				     OWN(0) = cell_text(leak->verdict),
				     cell_real(leak->bytes_per_second),
				     cell_rounded(leak->bytes),
				     cell_text(caller),
				     cell_text(code),
				     cell_stack(leak->site->key.stack),
			     });
	free(code);
	return err;
}

int alloc_tables_add_probing(struct alloc_tables *tables, const struct prober_totals *totals,
			     uint64_t nr_samples)
{
	return table_add(tables->probing, (struct cell[]){
						  cell_rounded(totals->probed_ns),
						  cell_int((int64_t)totals->nr_windows),
						  cell_rounded(totals->lost_ns),
						  cell_int((int64_t)nr_samples),
					  });
}
