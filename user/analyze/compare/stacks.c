// SPDX-License-Identifier: MIT
/*
 * Lays the stacks of one collector in both runs over each other, and measures each function in each
 * interval, to be tested like any metric.
 */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyze/compare/comparison.h"
#include "model/table.h"
#include "util.h"

/* A function matters if it changed by this share of all the weight. */
#define MIN_SHARE 0.01
#define MIN_RATE 2 /* and by this many samples a second */
/* A sleeping thread weighs as much as a busy one, so waits are held to a share of one thread. */
#define MIN_THREADS 0.02

/* Of the table that holds both. */
enum {
	COL_COMM,
	COL_FRAMES,
	COL_BEFORE,
	COL_AFTER,
	NR_COLUMNS
};

struct overlay {
	struct comparison *comparison;
	const char *collector;
	bool waits;    /* the weights are times, not samples */
	bool timeless; /* folded files: weights are compared as shares */
	bool is_heap;  /* unless they are bytes, whose total matters */
};

struct name {
	char text[256];
};

static const struct column columns[] = {
	[COL_COMM] = { "comm", .type = TYPE_TEXT },
	[COL_FRAMES] = { "frames", .type = TYPE_STACK },
	[COL_BEFORE] = { "before", NULL, TYPE_REAL, UNIT_COUNT, MERGE_SUM },
	[COL_AFTER] = { "after", NULL, TYPE_REAL, UNIT_COUNT, MERGE_SUM, .sort = true },
};

static const struct table_def stacks_def = { "stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(columns) };

/* NULL if the report has none. */
static const struct table *stacks_of(const struct report *report)
{
	const struct table *table = report_table(report, stacks_def.name);

	return table && table->view == VIEW_STACKS ? table : NULL;
}

static double weight_of(const struct table *table, size_t row)
{
	int col = table_sort_column(table);

	return cell_magnitude(&table->columns[col], &table->rows[row][col]);
}

static double total_weight(const struct table *table)
{
	return table_total(table, table_sort_column(table));
}

/* What a report's weights are divided by to be comparable. */
static double extent_of(const struct overlay *overlay, const struct report *report)
{
	if (overlay->timeless)
		return overlay->is_heap ? 1 : total_weight(stacks_of(report));
	return (double)report->duration_ns / (overlay->waits ? 1 : NSEC_PER_SEC);
}

/* Folded files give a process as "name-PID" or "name-PID/TID", which no other run would match. */
static struct name process_at(const struct overlay *overlay, const struct table *table, size_t row)
{
	struct name name;
	char *dash;

	snprintf(name.text, sizeof(name.text), "%s", table_text(table, row, "comm") ?: "");
	dash = overlay->timeless ? strrchr(name.text, '-') : NULL;
	if (dash && dash[1] && !dash[1 + strspn(dash + 1, "0123456789/")])
		*dash = '\0';
	return name;
}

/*
 * A sample belongs to its innermost frame. What the kernel does also belongs to the user function
 * that asked for it, and a wait only to that: every wait ends in the scheduler.
 */
static int find_owners(const struct overlay *overlay, const char *comm, const struct stack *stack,
		       struct measure *owners[2])
{
	struct measure_key key = { overlay->collector, "self", comm, comm };
	const char *time_scope = strcmp(overlay->collector, "offcpu") != 0 ? "elapsed" : "waiting";
	struct family *functions = &overlay->comparison->functions;
	const struct frame *leaf = NULL, *user = NULL;

	for (size_t i = 0; i < stack->depth; i++) {
		leaf = stack->frames[i];
		user = leaf->kind == FRAME_USER ? leaf : user;
	}
	owners[0] = owners[1] = NULL;
	/* How many stacks were left out follows the budget, not the workload. */
	if (leaf && leaf->kind == FRAME_MARK && !user)
		return 0;
	if (user && user != leaf) {
		key.table = overlay->waits ? time_scope : "kernel";
		key.name = user->name;
		owners[1] = family_get(functions, key);
		if (!owners[1] || overlay->waits)
			return owners[1] ? 0 : -ENOMEM;
	}
	key.table = overlay->waits ? time_scope : "self";
	key.name = leaf ? leaf->name : comm;
	owners[0] = family_get(functions, key);
	return owners[0] ? 0 : -ENOMEM;
}

static bool is_unsampled(const struct stack *stack)
{
	return stack->depth == 1 && !strcmp(stack->frames[0]->name, "[unsampled]");
}

/* Samples whose stacks were left out are spread over the others, as an estimate. */
static double sampled_share(const struct table *table)
{
	double all = total_weight(table), sampled = all;

	for (size_t row = 0; row < table->nr_rows; row++)
		sampled -= is_unsampled(stack_at(table, row)) ? weight_of(table, row) : 0;
	return all > 0 ? sampled / all : 1;
}

static int add_interval(const struct overlay *overlay, enum side side, size_t index,
			const struct report *report)
{
	const struct table *table = stacks_of(report);
	double extent = extent_of(overlay, report) * (overlay->waits ? 1 : sampled_share(table));
	struct measure *owners[2];
	int err = 0;

	for (size_t row = 0; !err && row < table->nr_rows; row++) {
		err = find_owners(overlay, process_at(overlay, table, row).text,
				  stack_at(table, row), owners);
		for (size_t i = 0; !err && i < ARRAY_SIZE(owners); i++) {
			if (owners[i])
				measure_add(owners[i], side, index, weight_of(table, row) / extent);
		}
	}
	return err;
}

static int add_side(const struct overlay *overlay, enum side side, size_t *length)
{
	const struct comparison *comparison = overlay->comparison;
	const struct run *run =
		overlay->timeless ? comparison->merged[side] : comparison->runs[side];
	int err = 0;

	*length = 0;
	run_for_each(report, run, overlay->collector) {
		/* An interval with no stack for any of its samples says nothing of functions. */
		if (!err && stacks_of(report) &&
		    (overlay->waits || overlay->timeless || sampled_share(stacks_of(report)) > 0) &&
		    (overlay->timeless || interval_is_usable(run, report)))
			err = add_interval(overlay, side, (*length)++, report);
	}
	return err;
}

/* Gives each function the stack that did most to move it. */
static int trace_changes(const struct overlay *overlay, const struct table *both)
{
	struct measure *owners[2];
	int err = 0;

	for (size_t row = 0; !err && row < both->nr_rows; row++) {
		const struct cell *cells = both->rows[row];
		double change = cells[COL_AFTER].real - cells[COL_BEFORE].real;

		err = find_owners(overlay, cells[COL_COMM].text, cells[COL_FRAMES].stack, owners);
		for (size_t i = 0; !err && i < ARRAY_SIZE(owners); i++) {
			struct measure *owner = owners[i];
			double along = owner && measure_change(owner) < 0 ? -change : change;

			if (owner && along > owner->stack_change) {
				owner->stack_change = along;
				owner->stack = cells[COL_FRAMES].stack;
			}
		}
	}
	return err;
}

static int weigh_functions(const struct overlay *overlay, const struct report *after)
{
	double all = total_weight(stacks_of(after)) / extent_of(overlay, after);
	size_t lengths[NR_SIDES];
	int err;

	err = add_side(overlay, BEFORE, &lengths[BEFORE])
		      ?: add_side(overlay, AFTER, &lengths[AFTER]);
	if (err)
		return err;
	family_for_each(measure, &overlay->comparison->functions) {
		if (strcmp(measure->key.collector, overlay->collector) != 0)
			continue;
		measure_finish(measure, lengths);
		measure->unit = overlay->timeless || overlay->waits ? UNIT_RATIO : UNIT_PER_SECOND;
		measure->unit = overlay->is_heap ? UNIT_BYTES : measure->unit;
		if (overlay->timeless)
			measure->floor = MIN_SHARE * all;
		else
			measure->floor =
				overlay->waits ? MIN_THREADS : fmax(MIN_SHARE * all, MIN_RATE);
	}
	return 0;
}

static int gather_functions(const struct overlay *overlay, const struct report *after,
			    const struct table *both)
{
	return weigh_functions(overlay, after) ?: trace_changes(overlay, both);
}

/* Frames are matched by name, since paths and build IDs change with every release. */
static const struct stack *by_names(struct stack_pool *pool, const struct stack *stack)
{
	size_t depth = stack->depth, done = 0;
	const struct frame **frames = calloc(depth + 1, sizeof(void *));
	const struct stack *named = NULL;

	for (; frames && done < depth; done++) {
		struct frame frame = { stack->frames[done]->name,
				       .kind = stack->frames[done]->kind };

		frames[done] = stack_pool_frame(pool, &frame);
		if (!frames[done])
			break;
	}
	if (frames && done == depth)
		named = stack_pool_stack(pool, frames, depth);
	free(frames);
	return named;
}

/* The weights before are scaled to the length, or the total, of the run after. */
static int lay_over(const struct overlay *overlay, const struct report *const reports[NR_SIDES],
		    struct table *both)
{
	struct stack_pool *pool = overlay->comparison->result->pool;
	int err = 0;

	for (int side = 0; side < NR_SIDES; side++) {
		const struct table *table = stacks_of(reports[side]);
		double scale =
			extent_of(overlay, reports[AFTER]) / extent_of(overlay, reports[side]);

		scale = isnormal(scale) ? scale : 1;
		for (size_t row = 0; !err && row < table->nr_rows; row++) {
			struct name process = process_at(overlay, table, row);
			struct cell cells[NR_COLUMNS] = {
				[COL_COMM] = cell_text(process.text),
				[COL_FRAMES] = cell_stack(by_names(pool, stack_at(table, row))),
				[COL_BEFORE] = cell_real(0),
				[COL_AFTER] = cell_real(0),
			};

			cells[COL_BEFORE + side] = cell_real(weight_of(table, row) * scale);
			err = cell_is_null(&cells[COL_FRAMES]) ? -ENOMEM : table_add(both, cells);
		}
	}
	table_sort(both);
	return err;
}

int gather_stacks(struct comparison *comparison, const char *collector)
{
	const struct report *const reports[NR_SIDES] = {
		run_next(comparison->merged[BEFORE], collector, NULL),
		run_next(comparison->merged[AFTER], collector, NULL),
	};
	const struct table *after = stacks_of(reports[AFTER]);
	struct report heading = *reports[AFTER], *report;
	struct overlay overlay = { comparison, collector, .timeless = !heading.duration_ns };
	struct table *both;
	enum unit unit;

	if (!after || !stacks_of(reports[BEFORE]))
		return 0;
	unit = after->columns[table_sort_column(after)].unit;
	overlay.waits = unit == UNIT_NS && !overlay.timeless;
	overlay.is_heap = unit == UNIT_BYTES && overlay.timeless;
	report = run_append(comparison->result, &heading);
	both = report ? run_append_table(comparison->result, report, &stacks_def) : NULL;
	if (!both)
		return -ENOMEM;
	both->columns[COL_BEFORE].unit = both->columns[COL_AFTER].unit = unit;
	if (table_column(after, "samples") < 0 && table_column(after, "events") >= 0)
		both->columns[COL_AFTER].title = "events";
	return lay_over(&overlay, reports, both)
		       ?: gather_functions(&overlay, reports[AFTER], both);
}
