// SPDX-License-Identifier: MIT
/* What each side of a comparison is made of, and what it is missing. */
#include <errno.h>
#include <math.h>

#include "analyze/compare/comparison.h"
#include "analyze/quality.h"
#include "util.h"

static const char *const side_names[NR_SIDES] = { [BEFORE] = "before", [AFTER] = "after" };

static const struct column run_columns[] = {
	{ "run", "RUN", .type = TYPE_TEXT },
	{ "hostname", "HOST", .type = TYPE_TEXT },
	{ "target", "TARGET", .type = TYPE_TEXT },
	{ "duration_ns", "LENGTH", TYPE_INT, UNIT_NS, .merge = MERGE_LAST },
	{ "intervals", "INTERVALS", TYPE_INT, UNIT_COUNT, .merge = MERGE_LAST },
	{ "weight", "TOTAL WEIGHT", TYPE_REAL, UNIT_COUNT, .merge = MERGE_LAST },
	{ "lost", "EVENTS LOST", TYPE_INT, UNIT_COUNT, .merge = MERGE_LAST },
	{ "whole_on_cpu", "WHOLE STACKS ON CPU", TYPE_REAL, UNIT_RATIO, .merge = MERGE_LAST },
	{ "whole_off_cpu", "OFF CPU", TYPE_REAL, UNIT_RATIO, .merge = MERGE_LAST },
};

static const struct column note_columns[] = {
	{ "run", "RUN", .type = TYPE_TEXT },
	{ "kind", "KIND", .type = TYPE_TEXT },
	{ "collector", "COLLECTOR", .type = TYPE_TEXT },
	{ "text", "NOTE", .type = TYPE_TEXT },
};

static const struct table_def runs_def = { "runs", NULL, VIEW_NONE, TABLE_COLUMNS(run_columns) };
static const struct table_def notes_def = { "run_notes", NULL, VIEW_NONE,
					    TABLE_COLUMNS(note_columns) };

static int add_run(struct table *runs, const struct comparison *comparison, enum side side)
{
	const struct run *run = comparison->merged[side];
	bool folded = !run->reports[0].duration_ns;
	const struct table *stacks = folded ? report_table(run->reports, "stacks") : NULL;
	int weight = stacks ? table_sort_column(stacks) : -1;

	return table_add(runs, (struct cell[ARRAY_SIZE(run_columns)]){
				       cell_text(side_names[side]),
				       cell_text(run_fact(run, "hostname")),
				       cell_text(run_fact(run, "target")),
				       cell_int_if(!folded, (int64_t)(run->end_ns - run->start_ns)),
				       cell_int_if(!folded, (int64_t)count_usable_intervals(
								    comparison->runs[side])),
				       cell_real(weight < 0 ? NAN : table_total(stacks, weight)),
				       cell_int_if(!folded, (int64_t)run_lost(run)),
				       cell_real(run_whole_stacks(run, "profile")),
				       cell_real(run_whole_stacks(run, "offcpu")),
			       });
}

static int add_notes(struct table *notes, const struct run *run, enum side side)
{
	int err = 0;

	for (size_t row = 0; !err && row < run->notes->nr_rows; row++) {
		const struct cell *note = run->notes->rows[row];

		err = table_add(notes,
				(struct cell[]){ cell_text(side_names[side]), note[NOTE_KIND],
						 note[NOTE_COLLECTOR], note[NOTE_TEXT] });
	}
	return err;
}

int describe_runs(struct comparison *comparison)
{
	struct run *result = comparison->result;
	struct table *runs = run_append_table(result, result->reports, &runs_def);
	struct table *notes = run_append_table(result, result->reports, &notes_def);
	int err = runs && notes ? 0 : -ENOMEM;

	for (int side = 0; !err && side < NR_SIDES; side++)
		err = add_run(runs, comparison, side)
			      ?: add_notes(notes, comparison->merged[side], side);
	return err;
}
