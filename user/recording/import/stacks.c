// SPDX-License-Identifier: MIT
#include "recording/import/stacks.h"

#include <errno.h>
#include <stdlib.h>

#include "array.h"
#include "recording/import/functions.h"
#include "recording/reader.h"

#define ROW_BYTES 240
#define MAX_DEPTH 1000000
#define MAX_WHOLE 0x1p53 /* past it, a double says nothing of fractions */

enum {
	COL_PID,
	COL_TID,
	COL_COMM,
	COL_FRAMES,
	COL_BEFORE,
	COL_WEIGHT,
	NR_COLUMNS
};

static const struct column columns[] = {
	[COL_PID] = { .name = "pid" },
	[COL_TID] = { .name = "tid" },
	[COL_COMM] = { "comm", .type = TYPE_TEXT },
	[COL_FRAMES] = { "frames", .type = TYPE_STACK },
	[COL_BEFORE] = { "before", .type = TYPE_REAL, .merge = MERGE_SUM },
	[COL_WEIGHT] = { "after", .type = TYPE_REAL, .merge = MERGE_SUM, .sort = true },
};

static const struct card cards[] = {
	{ "flame", "code", "stacks", "Flame graph", .id = "stacks" },
	{ "grid", "code", "functions", .id = "functions" },
	{},
};

const struct layout *import_layout(const char *command)
{
	static const struct layout layout = { "code", cards };

	return list_has(FOLDED_COMMAND "," PERF_COMMAND "," PPROF_COMMAND, command) ? &layout
										    : NULL;
}

int import_check_opts(const struct reader *reader, const char *kind, bool has_times)
{
	const struct load_opts *opts = reader->opts;
	struct problem *problem = reader->lines.problem;

	if (!has_times && load_opts_have_range(opts))
		return problem_set(problem, -EINVAL, "%s has no times; leave out --from and --to",
				   kind);
	if (opts->only && *opts->only)
		return problem_set(problem, -EINVAL, "%s has no collectors; leave out --only",
				   kind);
	return 0;
}

int import_offer_types(struct reader *reader, const struct counts *names, const char *chosen)
{
	char others[256] = "", text[512];

	for (size_t i = 0; i < names->nr; i++) {
		if (!chosen || strcmp(names->items[i].name, chosen) != 0)
			text_append(others, sizeof(others), "%s%s", *others ? ", " : "",
				    names->items[i].name);
	}
	if (!chosen)
		return problem_set(reader->lines.problem, -EINVAL,
				   "it has no samples of '%.64s'; %s%s", reader->opts->sample_type,
				   *others ? "--sample-type takes " : "leave out --sample-type",
				   others);
	if (!*others || reader->opts->sample_type)
		return 0;
	snprintf(text, sizeof(text), "this is %s; --sample-type also takes %s", chosen, others);
	return run_note(reader->run, NOTE_HINT, NOTE_ON_STACKS, text);
}

int import_begin(struct import *import, uint64_t start_ns, uint64_t duration_ns)
{
	const struct report heading = { import->command, start_ns, .duration_ns = duration_ns };
	struct report *report = run_append(import->reader->run, &heading);
	struct column own[NR_COLUMNS];
	const struct table_def def = {
		"stacks", "Heaviest stacks", VIEW_STACKS, TABLE_COLUMNS(own), .max_rows = 3,
	};

	memcpy(own, columns, sizeof(own));
	own[COL_PID].hidden = own[COL_TID].hidden = !import->has_ids;
	own[COL_BEFORE].hidden = !import->is_differential;
	own[COL_BEFORE].unit = own[COL_WEIGHT].unit = import->unit;
	if (!import->is_differential)
		own[COL_WEIGHT].name = import->weight;
	import->stacks = report ? run_append_table(import->reader->run, report, &def) : NULL;
	return import->stacks ? reader_charge(import->reader, 3 * TABLE_OVERHEAD) : -ENOMEM;
}

/* For what the pool has gained since the last time. */
static int charge_pool(struct import *import)
{
	size_t charged = import->pooled;

	import->pooled = stack_pool_bytes(import->reader->run->pool);
	return reader_charge(import->reader, import->pooled - charged);
}

int import_push(struct import *import, const struct frame *frame)
{
	if (import->depth == MAX_DEPTH)
		return problem_set(
			import->reader->lines.problem, -EFBIG,
			"a stack goes past the limit of 1,000,000 frames; record with shorter stacks");
	if (!frame || array_reserve(import->frames, import->capacity, import->depth + 1))
		return -ENOMEM;
	import->frames[import->depth++] = frame;
	return charge_pool(import);
}

void import_reverse_frames(struct import *import)
{
	for (size_t low = 0, high = import->depth; low + 1 < high; low++, high--) {
		const struct frame *frame = import->frames[low];

		import->frames[low] = import->frames[high - 1];
		import->frames[high - 1] = frame;
	}
}

int import_add(struct import *import, const struct import_sample *sample)
{
	struct stack_pool *pool = import->reader->run->pool;
	const struct cell cells[NR_COLUMNS] = {
		[COL_PID] = cell_int(sample->pid),
		[COL_TID] = cell_int(sample->tid),
		[COL_COMM] = cell_text(sample->comm),
		[COL_FRAMES] = cell_stack(stack_pool_stack(pool, import->frames, import->depth)),
		[COL_BEFORE] = cell_real(sample->before),
		[COL_WEIGHT] = cell_real(sample->weight),
	};
	size_t known = import->stacks->nr_rows;
	int err = cell_is_null(&cells[COL_FRAMES]) ? -ENOMEM : table_add(import->stacks, cells);

	import->depth = 0;
	if (err || import->stacks->nr_rows == known)
		return err;
	/* The comm is kept twice, once as part of the row's key. */
	return charge_pool(import)
		       ?: reader_charge(import->reader, ROW_BYTES + 2 * strlen(sample->comm));
}

static bool is_whole(const struct cell *cell)
{
	return cell->real == floor(cell->real) && cell->real <= MAX_WHOLE;
}

static void make_whole_if_possible(struct table *table)
{
	for (size_t row = 0; row < table->nr_rows; row++) {
		if (!is_whole(&table->rows[row][COL_BEFORE]) ||
		    !is_whole(&table->rows[row][COL_WEIGHT]))
			return;
	}
	for (int col = COL_BEFORE; col <= COL_WEIGHT; col++) {
		table->columns[col].type = TYPE_INT;
		for (size_t row = 0; row < table->nr_rows; row++)
			table->rows[row][col].integer = (int64_t)table->rows[row][col].real;
	}
}

int import_end(struct import *import)
{
	struct run *run = import->reader->run;

	make_whole_if_possible(import->stacks);
	table_sort(import->stacks);
	return import_functions(import->reader, &run->reports[run->nr_reports - 1], import->stacks);
}

void import_release(struct import *import)
{
	free(import->frames);
}
