// SPDX-License-Identifier: MIT
/* --stacks: requests by the code that submitted them, sampled to keep within the budget. */
#include <errno.h>
#include <math.h>

#include "collect/biolat/private.h"

/* Leaves room for the BPF side to multiply it by 4,096 as its ring fills. */
#define MAX_PERIOD (1 << 19)
#define MAX_STACKS_SHOWN 10

enum {
	STK_DISK = NR_TASK_COLUMNS,
	STK_OP,
	STK_FRAMES,
	STK_SAMPLES,
	NR_STK_COLUMNS
};

static const struct column columns[] = {
	TASK_COLUMNS,
	[STK_DISK] = { "disk", "DISK", TYPE_TEXT },
	[STK_OP] = { "op", "OP", TYPE_TEXT },
	[STK_FRAMES] = { "frames", "STACK", TYPE_STACK },
	[STK_SAMPLES] = { "samples", "REQUESTS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
};

static const struct table_def stacks_def = { "stacks", .view = VIEW_STACKS, TABLE_COLUMNS(columns),
					     .max_rows = MAX_STACKS_SHOWN };

int biolat_stacks_open(struct biolat *biolat)
{
	if (!biolat->with_stacks)
		return 0;
	biolat->stacks = task_table(biolat->session, &stacks_def, biolat->by | BY_COMM);
	if (!biolat->stacks)
		return -ENOMEM;
	biolat->stacks->columns[STK_DISK].hidden = !session_groups_by(biolat->session, "disk");
	biolat->stacks->columns[STK_OP].hidden = !biolat->by_op;
	return stacker_get(biolat->session, &biolat->stacker)
		       ?: coverage_open(&biolat->coverage, biolat->session, UNIT_COUNT);
}

int biolat_add_stack(void *ctx, const void *record, size_t size)
{
	const struct biolat_stack *header = record;
	struct cell cells[NR_STK_COLUMNS] = {
		[STK_DISK] = cell_text(header->disk.text),
		[STK_OP] = cell_text(biolat_op_name(header->op)),
		[STK_SAMPLES] = cell_int(header->weight),
	};
	struct biolat *biolat = ctx;
	struct named_stack named;
	int err = stacker_name(biolat->stacker, (const void *)(header + 1), &named);

	if (err)
		return err;
	biolat->spender.nr_stacks++;
	biolat->coverage.interval[named.coverage] += header->weight;
	if (header->weight > 1)
		session_hint(biolat->session,
			     "counts by stack are estimates from a sample; --exact takes them all");
	cells[STK_FRAMES] = cell_stack(named.stack);
	return task_table_add(biolat->tracer, biolat->stacks, &header->task, NULL, cells);
}

__u32 biolat_stack_period(struct biolat *biolat)
{
	double slowdown = budget_slowdown(stacker_budget(biolat->stacker), &biolat->spender);

	if (session_opts(biolat->session)->stacks.exact)
		return 0;
	biolat->stack_period = clamp(biolat->stack_period * slowdown, 1, MAX_PERIOD);
	return (__u32)lround(biolat->stack_period);
}
