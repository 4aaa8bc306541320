// SPDX-License-Identifier: MIT
#include "collect/files/stacks.h"

#include <errno.h>

#include "hash.h"

#define FIRST_PERIOD 1000
#define MAX_STACKS_SHOWN 10

enum {
	COL_FILE = NR_TASK_COLUMNS,
	COL_OP,
	COL_FRAMES,
	COL_TIME,
	COL_BYTES,
	NR_COLUMNS
};

static const struct column columns[] = {
	TASK_COLUMNS,
	[COL_FILE] = { "file", "FILE", TYPE_TEXT },
	[COL_OP] = { "op", "OP", TYPE_TEXT },
	[COL_FRAMES] = { "frames", "STACK", TYPE_STACK },
	[COL_TIME] = { "time_ns", "TIME", TYPE_INT, UNIT_NS, MERGE_SUM },
	[COL_BYTES] = { "bytes", "BYTES", TYPE_INT, UNIT_BYTES, MERGE_SUM },
};

static const struct table_def stacks_def = { "stacks", .view = VIEW_STACKS, TABLE_COLUMNS(columns),
					     .max_rows = MAX_STACKS_SHOWN };

struct held_stack {
	UT_hash_handle hh;
	__u64 token;
	struct task_key task;
	struct named_stack named;
};

int file_stacks_open(struct file_stacks *stacks, struct session *session, enum files_weight weight)
{
	struct table *table =
		task_table(session, &stacks_def, task_fields_asked(session) | BY_COMM);
	bool timed = weight == WEIGH_TIME;

	if (!table)
		return -ENOMEM;
	*stacks =
		(struct file_stacks){ .session = session, .table = table, .period = FIRST_PERIOD };
	table->columns[COL_FILE].hidden = !session_groups_by(session, "file");
	table->columns[COL_OP].hidden = !session_groups_by(session, "op");
	table->columns[timed ? COL_TIME : COL_BYTES].sort = true;
	table->columns[timed ? COL_BYTES : COL_TIME].hidden = true;
	return tracer_get(session, &stacks->tracer) ?: stack_source_get(session, &stacks->source) ?:
		coverage_open(&stacks->coverage, session, timed ? UNIT_NS : UNIT_BYTES);
}

void file_stacks_close(struct file_stacks *stacks)
{
	hash_free_all(stacks->held);
}

static struct held_stack *find_held(const struct file_stacks *stacks, __u64 token)
{
	struct held_stack *held;

	HASH_FIND(hh, stacks->held, &token, sizeof(token), held);
	return held;
}

int file_stacks_hold(struct file_stacks *stacks, const struct files_stack *record)
{
	struct held_stack *held = find_held(stacks, record->token);

	if (!held) {
		held = calloc(1, sizeof(*held));
		if (!held)
			return -ENOMEM;
		held->token = record->token;
		HASH_ADD(hh, stacks->held, token, sizeof(held->token), held);
	}
	held->task = record->task;
	stacks->budget_user.nr_stacks++;
	return stack_source_name(stacks->source, (const void *)(record + 1), &held->named);
}

int file_stacks_add(struct file_stacks *stacks, const struct files_event *event)
{
	const struct files_io *io = &event->io;
	struct held_stack *held = find_held(stacks, io->token);
	char path[FILES_PATH_SIZE];
	struct cell cells[NR_COLUMNS] = {
		[COL_FILE] = cell_text(path),
		[COL_OP] = cell_text(file_op_name(io->key.op)),
		[COL_TIME] = cell_int((int64_t)io->weight),
		[COL_BYTES] = cell_int((int64_t)io->weight),
	};
	int err = 0;

	if (!held)
		return 0;
	if (io->weight != (__u64)io->latency_ns && io->weight != io->sums.bytes)
		session_hint(stacks->session,
			     "sums by stack are estimates from a sample; --exact takes every one");
	files_event_path(event, path);
	cells[COL_FRAMES] = cell_stack(held->named.stack);
	stacks->coverage.interval[held->named.coverage] += io->weight;
	if (io->weight)
		err = task_table_add(stacks->tracer, stacks->table, &held->task, NULL, cells);
	HASH_DEL(stacks->held, held);
	free(held);
	return err;
}

__u64 file_stacks_period(struct file_stacks *stacks)
{
	double slowdown =
		budget_slowdown(stack_source_budget(stacks->source), &stacks->budget_user);

	if (session_opts(stacks->session)->stacks.exact)
		return 0;
	stacks->period = clamp(stacks->period * slowdown, 1, FILES_MAX_PERIOD);
	return (__u64)stacks->period;
}

int file_stacks_read(struct file_stacks *stacks)
{
	for (const struct held_stack *held = stacks->held; held; held = held->hh.next)
		stack_keep(held->named.stack);
	return coverage_read(&stacks->coverage, stacks->session, "file I/O");
}
