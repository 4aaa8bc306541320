// SPDX-License-Identifier: MIT
#include "collect/profile/functions.h"

/* A ratio of two counts this small is already out by a third, as a rule. */
#define MIN_IPC_SAMPLES 20

enum {
	COL_SELF_RATIO = NR_TASK_COLUMNS,
	COL_TOTAL_RATIO,
	COL_OFF_CPU_RATIO,
	COL_IPC,
	COL_FUNCTION,
	COL_MODULE,
	COL_PATH,
	COL_KERNEL,
	COL_SELF,
	COL_TOTAL,
	COL_OFF_CPU,
	COL_CYCLE_SAMPLES,
	COL_CYCLES,
	COL_INSTRUCTIONS,
	NR_COLUMNS
};

static const struct column columns[] = {
	TASK_COLUMNS,
	[COL_SELF_RATIO] = { "self_ratio", "SELF", TYPE_REAL, UNIT_RATIO, MERGE_SUM,
			     .share_of = "self" },
	[COL_TOTAL_RATIO] = { "total_ratio", "TOTAL", TYPE_REAL, UNIT_RATIO, MERGE_SUM,
			      .share_of = "self" },
	[COL_OFF_CPU_RATIO] = { "off_cpu_ratio", "OFF-CPU", TYPE_REAL, UNIT_RATIO, MERGE_SUM,
				.share_of = "self" },
	[COL_IPC] = { "ipc", "IPC", TYPE_REAL, UNIT_NONE, MERGE_MEAN },
	[COL_FUNCTION] = { "function", "FUNCTION", TYPE_TEXT },
	[COL_MODULE] = { "module", "MODULE", TYPE_TEXT },
	[COL_PATH] = { "path", NULL, TYPE_TEXT },
	[COL_KERNEL] = { "kernel", NULL, TYPE_BOOL },
	[COL_SELF] = { "self", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_TOTAL] = { "total", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_OFF_CPU] = { "off_cpu_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM },
	[COL_CYCLE_SAMPLES] = { "cycle_samples", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_CYCLES] = { "cycles", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_INSTRUCTIONS] = { "instructions", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
};

const struct table_def function_table = {
	"functions", "Hottest functions", VIEW_GRID, TABLE_COLUMNS(columns), .max_rows = 20,
};

void functions_configure(struct table *table, const struct functions_opts *opts)
{
	struct column *column = table->columns;
	bool timed = opts->measure == MEASURE_TIME;

	column[opts->sort_by_total ? COL_TOTAL : COL_SELF].sort = true;
	column[COL_OFF_CPU_RATIO].hidden = column[COL_OFF_CPU].hidden = !timed;
	column[COL_IPC].hidden = column[COL_CYCLE_SAMPLES].hidden = !opts->ipc;
	column[COL_CYCLES].hidden = column[COL_INSTRUCTIONS].hidden = !opts->ipc;
	if (!timed)
		return;
	column[COL_SELF].name = "self_ns";
	column[COL_TOTAL].name = "total_ns";
	for (int col = COL_SELF_RATIO; col <= COL_OFF_CPU_RATIO; col++)
		column[col].share_of = column[COL_SELF].name;
	column[COL_SELF].unit = column[COL_TOTAL].unit = UNIT_NS;
}

/* Every wait ends in the scheduler, so it is charged to the user function that asked for it. */
static const struct frame *innermost(const struct stack *stack, bool off_cpu)
{
	for (size_t i = stack->depth; off_cpu && i--;) {
		if (stack->frames[i]->kind == FRAME_USER)
			return stack->frames[i];
	}
	return stack->frames[stack->depth - 1];
}

static bool is_repeat(const struct stack *stack, size_t at)
{
	for (size_t i = at; i--;) {
		if (frame_same_function(stack->frames[i], stack->frames[at]))
			return true;
	}
	return false;
}

static int add_function(struct table *table, const struct cell *owner, const struct frame *frame,
			const struct function_weight *weight, bool is_self)
{
	const struct function_weight *own = is_self ? weight : &(struct function_weight){};
	struct cell cells[NR_COLUMNS] = {
		[COL_FUNCTION] = cell_text(frame->name),
		[COL_MODULE] = cell_text(*frame->module ? frame_module_name(frame) : NULL),
		[COL_PATH] = cell_text(*frame->module == '/' ? frame->module : frame->file),
		[COL_KERNEL] = cell_int(frame->kind == FRAME_KERNEL),
		[COL_SELF] = cell_int((int64_t)own->weight),
		[COL_TOTAL] = cell_int((int64_t)weight->weight),
		[COL_OFF_CPU] = cell_int(weight->off_cpu ? (int64_t)weight->weight : 0),
		[COL_CYCLE_SAMPLES] = cell_int((int64_t)own->cycle_samples),
		[COL_CYCLES] = cell_int((int64_t)own->cycles),
		[COL_INSTRUCTIONS] = cell_int((int64_t)own->instructions),
	};

	memcpy(cells, owner, NR_TASK_COLUMNS * sizeof(*cells));
	return table_add(table, cells);
}

int functions_add(struct table *table, const struct cell *owner, const struct stack *stack,
		  const struct function_weight *weight)
{
	const struct frame *self = innermost(stack, weight->off_cpu);
	int err = add_function(table, owner, self, weight, true);

	/* However often a function recurs in a stack, it was there for that one weight. */
	for (size_t i = stack->depth; !err && weight->weight && i--;) {
		const struct frame *frame = stack->frames[i];

		if (!frame_same_function(frame, self) && frame->kind != FRAME_MARK &&
		    !is_repeat(stack, i))
			err = add_function(table, owner, frame, weight, false);
	}
	return err;
}

static struct cell ratio(const struct cell *part, double whole)
{
	return cell_real((double)part->integer / whole);
}

void functions_finish(struct table *table, bool counted)
{
	double whole = table_total(table, COL_SELF);

	for (size_t i = 0; i < table->nr_rows; i++) {
		struct cell *row = table->rows[i];

		row[COL_SELF_RATIO] = ratio(&row[COL_SELF], whole);
		row[COL_TOTAL_RATIO] = ratio(&row[COL_TOTAL], whole);
		row[COL_OFF_CPU_RATIO] = ratio(&row[COL_OFF_CPU], whole);
		if (!counted)
			row[COL_CYCLE_SAMPLES] = row[COL_CYCLES] = row[COL_INSTRUCTIONS] =
				(struct cell){};
		else if (row[COL_CYCLE_SAMPLES].integer >= MIN_IPC_SAMPLES)
			row[COL_IPC] =
				ratio(&row[COL_INSTRUCTIONS], (double)row[COL_CYCLES].integer);
	}
}
