// SPDX-License-Identifier: MIT
/* Lays two sets of stacks over each other. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyze/compare/overlay.h"
#include "util.h"

static const struct column columns[] = {
	[COL_COMM] = { "comm", .type = TYPE_TEXT },
	[COL_FRAMES] = { "frames", .type = TYPE_STACK },
	[COL_BEFORE] = { "before", NULL, TYPE_REAL, UNIT_COUNT, MERGE_SUM },
	[COL_AFTER] = { "after", NULL, TYPE_REAL, UNIT_COUNT, MERGE_SUM, .sort = true },
};

static const struct table_def stacks_def = { "stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(columns) };

const struct table *stacks_of(const struct report *report)
{
	const struct table *table = report_table(report, stacks_def.name);

	return table && table->view == VIEW_STACKS ? table : NULL;
}

double weight_of(const struct table *table, size_t row)
{
	int col = table_sort_column(table);

	return cell_magnitude(&table->columns[col], &table->rows[row][col]);
}

double total_weight(const struct table *table)
{
	return table_total(table, table_sort_column(table));
}

double extent_of(const struct overlay *overlay, const struct report *report)
{
	if (overlay->timeless)
		return total_weight(stacks_of(report));
	return (double)report->duration_ns / (overlay->waits ? 1 : NSEC_PER_SEC);
}

/* Folded files give a process as "name-PID" or "name-PID/TID", which no other run would match. */
struct name process_at(const struct overlay *overlay, const struct table *table, size_t row)
{
	struct name name;
	char *dash;

	snprintf(name.text, sizeof(name.text), "%s", table_text(table, row, "comm") ?: "");
	dash = overlay->timeless ? strrchr(name.text, '-') : NULL;
	if (dash && dash[1] && !dash[1 + strspn(dash + 1, "0123456789/")])
		*dash = '\0';
	return name;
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
	overlay.waits = unit == UNIT_NS;
	report = run_append(comparison->result, &heading);
	both = report ? run_append_table(comparison->result, report, &stacks_def) : NULL;
	if (!both)
		return -ENOMEM;
	both->columns[COL_BEFORE].unit = both->columns[COL_AFTER].unit = unit;
	return lay_over(&overlay, reports, both)
		       ?: gather_functions(&overlay, reports[AFTER], both);
}
