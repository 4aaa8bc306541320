// SPDX-License-Identifier: MIT
#include "collect/net/unix_table.h"

#include "collect/net/columns.h"

enum {
	COL_BACKLOG = NR_OWNER_COLUMNS,
	COL_SOMAXCONN,
	COL_CAPPED,
	COL_PEAK,
	COL_QUEUED,
	COL_NONEMPTY,
	COL_PATH,
	COL_TYPE,
	COL_INODE,
	NR_COLUMNS,
};

static const struct column columns[NR_COLUMNS] = {
	OWNER_COLUMNS,
	[COL_BACKLOG] = { "backlog", "LIMIT", .merge = MERGE_MAX },
	[COL_SOMAXCONN] = { "somaxconn", .merge = MERGE_MAX },
	[COL_CAPPED] = { "capped", .type = TYPE_BOOL, .merge = MERGE_MAX },
	[COL_PEAK] = { "peak_depth", "PEAK", .merge = MERGE_MAX, .sort = true },
	[COL_QUEUED] = { "queued", "NOW", .merge = MERGE_SUM, .snapshot = true },
	[COL_NONEMPTY] = { "nonempty_ns", "NONEMPTY", .unit = UNIT_NS, .merge = MERGE_MAX },
	[COL_PATH] = { "path", "UNIX SOCKET", TYPE_TEXT },
	[COL_TYPE] = { "type", .type = TYPE_TEXT },
	/* Containers that share a network namespace can each have a socket at one path. */
	[COL_INODE] = { "inode" },
};

static const struct table_def unix_listeners = { "unix_listeners", TABLE_COLUMNS(columns),
						 .max_rows = 10 };

struct table *unix_table_new(struct session *session)
{
	return owner_table(session, &unix_listeners);
}

int unix_table_add(struct tracer *tracer, struct table *table,
		   const struct listener_report *listener)
{
	const struct listener_state *state = &listener->state;
	char path[UNIX_NAME_SIZE + 1];
	struct cell cells[NR_COLUMNS] = {
		[COL_BACKLOG] = cell_int(state->backlog),
		[COL_SOMAXCONN] = cell_int(state->somaxconn),
		[COL_CAPPED] = cell_int(state->backlog == state->somaxconn),
		[COL_PEAK] = cell_int(listener->peak_depth),
		[COL_QUEUED] = cell_int(state->closed ? 0 : state->depth),
		[COL_NONEMPTY] = cell_int((int64_t)listener->nonempty_ns),
		[COL_TYPE] =
			cell_text(state->kind == LISTENER_UNIX_STREAM ? "stream" : "seqpacket"),
		[COL_INODE] = cell_int((int64_t)state->inode),
	};

	unix_path_format(path, state->name, state->name_size);
	cells[COL_PATH] = cell_text(path);
	return owner_table_add(tracer, table, &state->owner, state->endpoint.netns, cells);
}
