// SPDX-License-Identifier: MIT
/* The default set's table of the code that takes new memory. It is no command: see asp-alloc. */
#include <errno.h>

#include "collect/growth_source.h"
#include "collect/tracer/task_columns.h"

enum {
	COL_FRAMES = NR_TASK_COLUMNS,
	COL_BYTES,
	NR_COLUMNS
};

static const struct column columns[] = {
	TASK_COLUMNS,
	[COL_FRAMES] = { "frames", NULL, TYPE_STACK },
	[COL_BYTES] = { "bytes", NULL, TYPE_INT, UNIT_BYTES, MERGE_SUM, .sort = true },
};

static const struct table_def stacks_table = {
	"stacks", "Most new memory", VIEW_STACKS, TABLE_COLUMNS(columns), .max_rows = 1,
};

struct growth_view {
	struct tracer *tracer;
	struct growth_source *source;
	struct table *stacks;
};

static int growth_open(void *state, struct session *session)
{
	struct growth_view *view = state;

	view->stacks = task_table(session, &stacks_table, task_fields_asked(session) | BY_COMM);
	if (!view->stacks)
		return -ENOMEM;
	return tracer_get(session, &view->tracer) ?: growth_source_get(session, &view->source);
}

static int growth_read(void *state)
{
	struct growth_view *view = state;
	size_t nr;
	const struct growth *rows = growth_source_rows(view->source, &nr);
	int err = 0;

	for (size_t i = 0; !err && i < nr; i++) {
		struct cell cells[NR_COLUMNS] = {
			[COL_FRAMES] = cell_stack(rows[i].named.stack),
			[COL_BYTES] = cell_int((int64_t)rows[i].bytes),
		};

		err = task_table_add(view->tracer, view->stacks, &rows[i].task, NULL, cells);
	}
	return err;
}

static const struct card cards[] = {
	{ "flame", "memory", "stacks", "Code that takes new memory", .id = "growth", .order = 1 },
	{},
};

const struct collector growth_collector = {
	.name = "growth",
	.layout = { "memory", cards },
	.state_size = sizeof(struct growth_view),
	.open = growth_open,
	.read = growth_read,
};
