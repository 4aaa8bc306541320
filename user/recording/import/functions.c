// SPDX-License-Identifier: MIT
/*
 * What each function weighs by itself, and with all that it calls. A hostile stack can be millions
 * of frames deep, so each frame is looked at once, and never compared with the rest of its stack.
 */
#include "recording/import/functions.h"

#include <errno.h>
#include <stdlib.h>

#include "array.h"
#include "format/stack_rows.h"
#include "model/hash_set.h"
#include "recording/import/import.h"

/* Most functions are mere callers, and tiny. A report that is never merged leaves those out. */
#define MIN_TOTAL_SHARE 0.001
#define ROW_BYTES 320

struct tally {
	struct hash_node node; /* .own is 1 + the last row that added to the total */
	const struct frame *frame;
	double before, self, total;
};

enum {
	COL_SELF_RATIO,
	COL_TOTAL_RATIO,
	COL_SELF,
	COL_TOTAL,
	COL_BEFORE,
	COL_AFTER,
	COL_CHANGE,
	COL_DIFFERENCE,
	COL_FUNCTION,
	COL_MODULE,
	COL_KERNEL,
	NR_COLUMNS
};

static const struct column columns[] = {
	[COL_SELF_RATIO] = { "self_ratio", "SELF", TYPE_REAL, UNIT_RATIO, .merge = MERGE_SUM },
	[COL_TOTAL_RATIO] = { "total_ratio", "TOTAL", TYPE_REAL, UNIT_RATIO, .merge = MERGE_SUM },
	[COL_SELF] = { "self", "OWN WEIGHT", .merge = MERGE_SUM, .sort = true },
	[COL_TOTAL] = { "total", .merge = MERGE_SUM },
	[COL_BEFORE] = { "before", "BEFORE", .merge = MERGE_SUM },
	[COL_AFTER] = { "after", "AFTER", .merge = MERGE_SUM },
	[COL_CHANGE] = { "change", "CHANGE", TYPE_REAL, UNIT_RATIO, .merge = MERGE_LAST },
	[COL_DIFFERENCE] = { "difference", .merge = MERGE_SUM, .sort = true },
	[COL_FUNCTION] = { "function", "FUNCTION", .type = TYPE_TEXT },
	[COL_MODULE] = { "module", "MODULE", .type = TYPE_TEXT },
	[COL_KERNEL] = { "kernel", .type = TYPE_BOOL },
};

/* All the lines of a function add up. NULL when out of memory. */
static struct tally *tally_of(struct hash_set *tallies, const struct frame *frame, bool by_module)
{
	const char *module = by_module ? frame->module : NULL;
	uint32_t hash =
		hash_bytes(frame->name, strlen(frame->name)) ^ hash_bits((uintptr_t)module, 32);
	struct tally *tally = NULL;

	while ((tally = hash_set_next_match(tallies, tally, hash))) {
		if ((tally->frame->kind == FRAME_KERNEL) != (frame->kind == FRAME_KERNEL) ||
		    (module && tally->frame->module != module) ||
		    strcmp(tally->frame->name, frame->name) != 0)
			continue;
		if (!*tally->frame->module)
			tally->frame = frame;
		return tally;
	}
	tally = calloc(1, sizeof(*tally));
	if (!tally || hash_set_add(tallies, &tally->node, hash)) {
		free(tally);
		return NULL;
	}
	tally->frame = frame;
	return tally;
}

/* With @pool, the row's comm counts as its outermost function, so functions go by name alone. */
static int tally_row(struct hash_set *tallies, const struct table *stacks, size_t row,
		     struct stack_pool *pool)
{
	struct stack_columns at = stack_columns_of(stacks);
	const struct cell *cells = stacks->rows[row];
	const struct stack *stack = cells[at.stack].stack;
	double weight = cell_magnitude(&stacks->columns[at.weight], &cells[at.weight]);
	const struct frame root = { .name = table_text(stacks, row, "comm") };
	struct tally *tally = NULL;

	for (size_t i = !pool; i <= stack->depth; i++) {
		const struct frame *frame =
			i ? stack->frames[i - 1] : stack_pool_frame(pool, &root);

		tally = frame ? tally_of(tallies, frame, !pool) : NULL;
		if (!tally)
			return -ENOMEM;
		tally->total += tally->node.own == row + 1 ? 0 : weight;
		tally->node.own = row + 1;
	}
	if (tally)
		tally->self += weight;
	if (tally && at.baseline >= 0)
		tally->before += cell_magnitude(&stacks->columns[at.baseline], &cells[at.baseline]);
	return 0;
}

static struct table *open_table(struct run *run, struct report *report, const struct table *stacks)
{
	const struct table_def def = {
		"functions", "Hottest functions", VIEW_GRID, TABLE_COLUMNS(columns), .max_rows = 20,
	};
	struct table *table = run_append_table(run, report, &def);
	struct stack_columns at = stack_columns_of(stacks);
	const struct column *weight = &stacks->columns[at.weight];
	struct column *own;

	if (!table)
		return NULL;
	own = table->columns;
	for (int col = 0; col < COL_FUNCTION; col++) {
		own[col].hidden = (col >= COL_BEFORE) != (at.baseline >= 0);
		if (own[col].unit != UNIT_RATIO) {
			own[col].type = weight->type;
			own[col].unit = weight->unit;
		}
	}
	if (!strcmp(report->command, FOLDED_COMMAND))
		own[COL_MODULE].title = NULL;
	if (at.baseline >= 0)
		table->title = "Functions whose own weight changed";
	if (weight->unit != UNIT_COUNT) {
		own[COL_SELF].name = weight->unit == UNIT_NS ? "self_ns" : "self_bytes";
		own[COL_TOTAL].name = weight->unit == UNIT_NS ? "total_ns" : "total_bytes";
	}
	own[COL_SELF_RATIO].share_of = own[COL_TOTAL_RATIO].share_of = own[COL_SELF].name;
	return table;
}

static struct cell weight_cell(const struct table *table, double weight)
{
	return table->columns[COL_SELF].type == TYPE_INT ? cell_int(llround(fmin(weight, 0x1p62)))
							 : cell_real(weight);
}

static int add_function(struct reader *reader, struct table *table, const struct tally *tally,
			double whole)
{
	const struct frame *frame = tally->frame;
	const char *module = frame_module_name(frame);
	const struct cell cells[NR_COLUMNS] = {
		[COL_SELF_RATIO] = cell_real(tally->self / whole),
		[COL_TOTAL_RATIO] = cell_real(tally->total / whole),
		[COL_SELF] = weight_cell(table, tally->self),
		[COL_TOTAL] = weight_cell(table, tally->total),
		[COL_BEFORE] = weight_cell(table, tally->before),
		[COL_AFTER] = weight_cell(table, tally->self),
		[COL_CHANGE] = cell_real(tally->self / tally->before - 1),
		[COL_DIFFERENCE] = weight_cell(table, fabs(tally->self - tally->before)),
		[COL_FUNCTION] = cell_text(frame->name),
		[COL_MODULE] = cell_text(*module ? module : NULL),
		[COL_KERNEL] = cell_int(frame->kind == FRAME_KERNEL),
	};

	return reader_charge(reader, ROW_BYTES + 2 * strlen(frame->name) + strlen(module))
		       ?: table_add(table, cells);
}

/* Ties in a table keep their order, which must not be that of a hash. */
static int by_total(const void *left, const void *right)
{
	const struct tally *a = *(struct tally *const *)left, *b = *(struct tally *const *)right;

	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return a->frame->serial < b->frame->serial ? -1 : 1;
}

static int fill_table(struct reader *reader, const struct report *report, struct table *table,
		      const struct hash_set *tallies, double whole)
{
	double least = report->duration_ns ? 0 : MIN_TOTAL_SHARE * whole;
	bool is_differential = !table->columns[COL_BEFORE].hidden;
	struct tally **listed = NULL, *tally = NULL;
	size_t nr = 0, capacity = 0;
	int err = 0;

	while (!err && (tally = hash_set_next(tallies, tally))) {
		if (tally->self == tally->before && (is_differential || tally->total <= least))
			continue;
		err = array_reserve(listed, capacity, nr + 1);
		if (!err)
			listed[nr++] = tally;
	}
	if (nr)
		qsort(listed, nr, sizeof(void *), by_total);
	for (size_t i = 0; !err && i < nr; i++)
		err = add_function(reader, table, listed[i], whole);
	free(listed);
	table_sort(table);
	return err;
}

int import_functions(struct reader *reader, struct report *report, const struct table *stacks)
{
	struct table *table = open_table(reader->run, report, stacks);
	/* Where there are no times, the first name of a stack may well be a function. */
	struct stack_pool *pool = report->duration_ns ? NULL : reader->run->pool;
	double whole = table_total(stacks, table_sort_column(stacks));
	struct hash_set tallies = {};
	int err = table ? 0 : -ENOMEM;

	for (size_t row = 0; !err && row < stacks->nr_rows; row++)
		err = tally_row(&tallies, stacks, row, pool);
	err = err ?: fill_table(reader, report, table, &tallies, whole);
	for (struct tally *tally = hash_set_next(&tallies, NULL), *next; tally; tally = next) {
		next = hash_set_next(&tallies, tally);
		free(tally);
	}
	hash_set_clear(&tallies);
	return err;
}
