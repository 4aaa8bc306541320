// SPDX-License-Identifier: MIT
/* Charges each stack to its function, whose weight by interval becomes a measure. */
#include <errno.h>
#include <math.h>

#include "analyze/compare/overlay.h"

/* A function matters if it changed by this share of all the weight. */
#define MIN_SHARE 0.01
#define MIN_RATE 2 /* and by this many samples a second */
/* A sleeping thread weighs as much as a busy one, so waits are held to a share of one thread. */
#define MIN_THREADS 0.02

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
	return sampled > 0 ? sampled / all : 1;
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
		if (!err && stacks_of(report) &&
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
		if (overlay->timeless)
			measure->floor = MIN_SHARE;
		else
			measure->floor =
				overlay->waits ? MIN_THREADS : fmax(MIN_SHARE * all, MIN_RATE);
	}
	return 0;
}

int gather_functions(const struct overlay *overlay, const struct report *after,
		     const struct table *both)
{
	return weigh_functions(overlay, after) ?: trace_changes(overlay, both);
}
