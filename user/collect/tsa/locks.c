// SPDX-License-Identifier: MIT
#include "collect/tsa/locks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/tsa/lock_graph.h"

#define MAX_WAITERS_NAMED 3

enum {
	LOCK_PID,
	LOCK_ADDRESS,
	LOCK_TIME,
	LOCK_WAITS,
	LOCK_HOLDER_TID,
	LOCK_HOLDER_COMM,
	NR_SHARED_COLUMNS,

	/* A row of waits is about one waiter, */
	WAITER_TID = NR_SHARED_COLUMNS,
	WAITER_COMM,
	NR_WAITER_COLUMNS,

	/* and a row of locks about them all. */
	LOCK_WAITERS = NR_SHARED_COLUMNS,
	LOCK_TOP_WAITERS,
	NR_LOCK_COLUMNS,
};

static const struct column lock_columns[] = {
	[LOCK_PID] = { "pid", "PID" },
	[LOCK_ADDRESS] = { "address", "LOCK", TYPE_TEXT, .whole = true },
	[LOCK_TIME] = { "wait_ns", "WAITED", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[LOCK_WAITS] = { "waits", "WAITS", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[LOCK_HOLDER_TID] = { "holder_tid", "HOLDER", .merge = MERGE_LAST },
	[LOCK_HOLDER_COMM] = { "holder_comm", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
	[LOCK_WAITERS] = { "waiters", NULL, TYPE_INT, UNIT_COUNT, MERGE_MAX },
	[LOCK_TOP_WAITERS] = { "top_waiters", "WAITERS", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column wait_columns[] = {
	[LOCK_PID] = { .name = "pid" },
	[LOCK_ADDRESS] = { "address", NULL, TYPE_TEXT },
	[LOCK_TIME] = { "wait_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[LOCK_WAITS] = { "waits", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[LOCK_HOLDER_TID] = { .name = "holder_tid" },
	[LOCK_HOLDER_COMM] = { "holder_comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	[WAITER_TID] = { .name = "tid" },
	[WAITER_COMM] = { "comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column deadlock_columns[] = {
	{ .name = "cycle", "CYCLE" },
	{ .name = "pid", "PID" },
	{ .name = "tid", "TID" },
	{ "comm", "COMM", TYPE_TEXT, .merge = MERGE_LAST },
	{ "address", "WAITS FOR", TYPE_TEXT, .whole = true },
	{ .name = "holder_tid", "HELD BY" },
	{ "holder_comm", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct table_def lock_table = { "locks", "Most waited-for locks:", VIEW_GRID,
					     TABLE_COLUMNS(lock_columns), .max_rows = 10 };
static const struct table_def wait_table = { "lock_waits", NULL, VIEW_NONE,
					     TABLE_COLUMNS(wait_columns) };
static const struct table_def deadlock_table = { "deadlocks", "Deadlock:", VIEW_GRID,
						 TABLE_COLUMNS(deadlock_columns), .max_rows = 40 };

struct reading {
	struct lock_tables *tables;
	struct lock_graph graph;
};

struct address_text {
	char text[sizeof("0x") + 16];
};

static struct address_text address_text(__u64 address)
{
	struct address_text hex;

	snprintf(hex.text, sizeof(hex.text), "0x%llx", address);
	return hex;
}

int lock_tables_open(struct lock_tables *tables, struct session *session)
{
	tables->locks = session_table(session, &lock_table);
	tables->waits = session_table(session, &wait_table);
	tables->deadlocks = session_table(session, &deadlock_table);
	return tables->locks && tables->waits && tables->deadlocks ? 0 : -ENOMEM;
}

static int add_waits(struct reading *reading, const struct lock_node *waiter, __u64 address,
		     __u32 holder_id, const struct lock_value *value)
{
	const struct lock_node *holder = lock_graph_holder(&reading->graph, waiter, holder_id);
	const struct task_key *task = &waiter->thread->task;
	/* A holder that is not traced has a usable number only in asp's own namespace. */
	__u32 tid = waiter->thread->facts.inner.pidns ? 0 : holder_id;
	struct address_text hex = address_text(address);
	struct cell cells[NR_WAITER_COLUMNS] = {
		[LOCK_PID] = cell_int(task->pid),
		[LOCK_ADDRESS] = cell_text(hex.text),
		[LOCK_TIME] = cell_int((int64_t)value->time_ns),
		[LOCK_WAITS] = cell_int((int64_t)value->waits),
		[LOCK_HOLDER_TID] =
			holder ? cell_int(holder->thread->task.tid) : cell_int_if(tid, tid),
		[LOCK_HOLDER_COMM] = cell_text(holder ? holder->thread->task.comm : NULL),
		[WAITER_TID] = cell_int(task->tid),
		[WAITER_COMM] = cell_text(task->comm),
	};

	return table_add(reading->tables->waits, cells);
}

static int add_ended_waits(void *ctx, const void *raw_key, const void *value)
{
	const struct lock_key *key = raw_key;
	struct reading *reading = ctx;
	const struct lock_node *waiter = lock_graph_thread(&reading->graph, key->thread);

	/* Its summary found no room in the ring, and was counted as lost. */
	if (!waiter)
		return 0;
	return add_waits(reading, waiter, key->lock.address, key->lock.holder, value);
}

static int add_open_wait(struct reading *reading, const struct lock_node *waiter)
{
	const struct state_times *times = &waiter->thread->times.states;

	if (!times->open_lock.address || !times->open_lock_ns)
		return 0;
	return add_waits(reading, waiter, times->open_lock.address, waiter->holder,
			 &(struct lock_value){ times->open_lock_ns, 1 });
}

/* Each row's holder is the next row's waiter. */
static int add_cycle(struct table *table, struct lock_node *node)
{
	int err = 0;

	for (; !err && node->cycle; node = node->stuck_on) {
		const struct task_key *task = &node->thread->task;
		const struct task_key *holder = &node->stuck_on->thread->task;
		struct address_text hex =
			address_text(node->thread->times.states.open_lock.address);
		struct cell cells[ARRAY_SIZE(deadlock_columns)] = {
			cell_int(node->cycle),   cell_int(task->pid), cell_int(task->tid),
			cell_text(task->comm),   cell_text(hex.text), cell_int(holder->tid),
			cell_text(holder->comm),
		};

		err = table_add(table, cells);
		node->cycle = 0;
	}
	return err;
}

/* Sums @rows of waits by the thread in their column @by: TID, name and time, longest first. */
static struct table *rank_threads(struct cell *const *rows, size_t nr, int by)
{
	static const struct column columns[] = {
		{ .name = "tid" },
		{ "comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
		{ "wait_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	};
	struct table *ranks = table_new(&(struct table_def){ TABLE_COLUMNS(columns) });

	for (size_t i = 0; ranks && i < nr; i++) {
		struct cell cells[] = { rows[i][by], rows[i][by + 1], rows[i][LOCK_TIME] };

		if (!cell_is_null(&cells[0]) && table_add(ranks, cells)) {
			table_free(ranks);
			return NULL;
		}
	}
	if (ranks)
		table_sort(ranks);
	return ranks;
}

static void name_waiters(char *text, size_t size, const struct table *waiters)
{
	for (size_t i = 0; i < waiters->nr_rows && i < MAX_WAITERS_NAMED; i++)
		text_append(text, size, "%s%d", i ? "," : "", (int)waiters->rows[i][0].integer);
	if (waiters->nr_rows > MAX_WAITERS_NAMED)
		text_append(text, size, " +%zu", waiters->nr_rows - MAX_WAITERS_NAMED);
}

/* From the @nr rows of waits that are about it. */
static int add_lock(struct table *locks, struct cell *const *rows, size_t nr)
{
	struct table *waiters = rank_threads(rows, nr, WAITER_TID);
	struct table *holders = rank_threads(rows, nr, LOCK_HOLDER_TID);
	struct cell cells[NR_LOCK_COLUMNS] = { rows[0][LOCK_PID], rows[0][LOCK_ADDRESS],
					       cell_int(0), cell_int(0) };
	int err = -ENOMEM;
	char names[64] = "";

	if (!waiters || !holders)
		goto out;
	for (size_t i = 0; i < nr; i++) {
		cells[LOCK_TIME].integer += rows[i][LOCK_TIME].integer;
		cells[LOCK_WAITS].integer += rows[i][LOCK_WAITS].integer;
	}
	if (holders->nr_rows) {
		cells[LOCK_HOLDER_TID] = holders->rows[0][0];
		cells[LOCK_HOLDER_COMM] = holders->rows[0][1];
	}
	name_waiters(names, sizeof(names), waiters);
	cells[LOCK_WAITERS] = cell_int((int64_t)waiters->nr_rows);
	cells[LOCK_TOP_WAITERS] = cell_text(names);
	err = table_add(locks, cells);
out:
	table_free(waiters);
	table_free(holders);
	return err;
}

static int by_lock(const void *left, const void *right)
{
	const struct cell *a = *(struct cell *const *)left, *b = *(struct cell *const *)right;

	return (int)(a[LOCK_PID].integer - b[LOCK_PID].integer)
		       ?: strcmp(a[LOCK_ADDRESS].text, b[LOCK_ADDRESS].text);
}

static int add_locks(struct lock_tables *tables)
{
	struct cell **rows = tables->waits->rows;
	size_t nr = tables->waits->nr_rows, first = 0;
	int err = 0;

	if (nr)
		qsort(rows, nr, sizeof(void *), by_lock);
	for (size_t end = 1; !err && end <= nr; end++) {
		if (end < nr && !by_lock(&rows[first], &rows[end]))
			continue;
		err = add_lock(tables->locks, rows + first, end - first);
		first = end;
	}
	return err;
}

int lock_tables_read(struct lock_tables *tables, const struct sched_probe *probe)
{
	struct reading reading = { .tables = tables };
	struct lock_graph *graph = &reading.graph;
	int err;

	err = lock_graph_build(graph, probe)
		      ?: tracer_drain(probe->tracer, probe->skel->maps.lock_waits, add_ended_waits,
				      &reading);
	for (size_t i = 0; !err && i < graph->nr_nodes; i++)
		err = add_open_wait(&reading, &graph->nodes[i])
			      ?: add_cycle(tables->deadlocks, &graph->nodes[i]);
	lock_graph_release(graph);
	return err ?: add_locks(tables);
}
