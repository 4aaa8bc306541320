// SPDX-License-Identifier: MIT
/* The circumstances of two runs: how their hosts differ, and how far to trust each. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "analyze/compare/comparison.h"
#include "analyze/quality.h"
#include "util.h"

static int add_difference(struct comparison *comparison, const char *group, const char *name,
			  const char *before, const char *after)
{
	if (before && after ? !strcmp(before, after) : before == after)
		return 0;
	return table_add(table_at(comparison, TABLE_ENVIRONMENT),
			 (struct cell[]){ cell_text(group), cell_text(name), cell_text(before),
					  cell_text(after) });
}

static const char *presence(const struct run *run, const char *collector)
{
	return run_next(run, collector, NULL) ? "recorded" : NULL;
}

/* Both sides go in, and the table drops what is said twice. */
static int add_side(struct comparison *comparison, const struct run *side)
{
	const struct run *before = comparison->merged[BEFORE], *after = comparison->merged[AFTER];
	int err = 0;

	for (size_t row = 0; !err && row < side->host->nr_rows; row++) {
		const char *name = table_text(side->host, row, "name") ?: "";

		if (list_has(FACT_ASP_PID "," FACT_ASP_HELPER "," FACT_ORIGIN, name))
			continue;
		err = add_difference(comparison, table_text(side->host, row, "group"), name,
				     run_fact(before, name), run_fact(after, name));
	}
	for (size_t i = 0; !err && i < side->nr_reports; i++) {
		const char *name = side->reports[i].command;

		err = add_difference(comparison, "collector", name, presence(before, name),
				     presence(after, name));
	}
	return err;
}

int compare_environment(struct comparison *comparison)
{
	return add_side(comparison, comparison->merged[BEFORE])
		       ?: add_side(comparison, comparison->merged[AFTER]);
}

static const char *const side_names[NR_SIDES] = { [BEFORE] = "before", [AFTER] = "after" };

static const struct column run_columns[] = {
	{ "run", "RUN", .type = TYPE_TEXT },
	{ "file", .type = TYPE_TEXT },
	{ "start", .type = TYPE_TIME },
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
				       cell_text(comparison->runs[side]->path),
				       cell_int_if(!folded, (int64_t)run->start_ns),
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
