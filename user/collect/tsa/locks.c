// SPDX-License-Identifier: MIT
#include "collect/tsa/locks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_WAITERS_NAMED 3

enum {
	LOCK_PID,
	LOCK_NAME,
	LOCK_TYPE,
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
	[LOCK_NAME] = { "lock", "LOCK", TYPE_TEXT, .whole = true },
	[LOCK_TYPE] = { "type", NULL, TYPE_TEXT },
	[LOCK_ADDRESS] = { "address", NULL, TYPE_TEXT },
	[LOCK_TIME] = { "wait_ns", "WAITED", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[LOCK_WAITS] = { "waits", "WAITS", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[LOCK_HOLDER_TID] = { "holder_tid", "HOLDER", .merge = MERGE_LAST },
	[LOCK_HOLDER_COMM] = { "holder_comm", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
	[LOCK_WAITERS] = { "waiters", NULL, TYPE_INT, UNIT_COUNT, MERGE_MAX },
	[LOCK_TOP_WAITERS] = { "top_waiters", "WAITERS", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column wait_columns[] = {
	[LOCK_PID] = { .name = "pid" },
	[LOCK_NAME] = { "lock", NULL, TYPE_TEXT },
	[LOCK_TYPE] = { "type", NULL, TYPE_TEXT },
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
	{ "lock", "WAITS FOR", TYPE_TEXT, .whole = true },
	{ .name = "address", .type = TYPE_TEXT },
	{ .name = "holder_tid", "HELD BY" },
	{ "holder_comm", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct table_def lock_table = { "locks", "Most waited-for locks:", VIEW_GRID,
					     TABLE_COLUMNS(lock_columns), .max_rows = 10 };
static const struct table_def wait_table = { "lock_waits", NULL, VIEW_NONE,
					     TABLE_COLUMNS(wait_columns) };
static const struct table_def deadlock_table = { "deadlocks", "Deadlock:", VIEW_GRID,
						 TABLE_COLUMNS(deadlock_columns), .max_rows = 40 };

static const char *const type_names[NR_OBJECT_TYPES] = {
	[OBJECT_FUTEX] = "futex",         [OBJECT_FLOCK] = "flock",
	[OBJECT_POSIX_LOCK] = "posix",    [OBJECT_OFD_LOCK] = "ofd",
	[OBJECT_SEMAPHORE] = "semaphore", [OBJECT_KERNEL_LOCK] = "kernel",
};

struct reading {
	struct lock_tables *tables;
	const struct sched_probe *probe;
	struct lock_graph graph;
};

/* The cells that say which lock it is, and the text that they may point to. */
struct lock_cells {
	struct cell name;
	struct cell address;
	char text[WAIT_PATH_SIZE];
};

static int expect_futex(void *ctx, const void *record, size_t size)
{
	const struct futex_seen *seen = record;

	futex_names_expect(ctx, (pid_t)seen->pid, seen->address);
	return 0;
}

int lock_tables_open(struct lock_tables *tables, struct sched_probe *probe)
{
	tables->locks = session_table(probe->session, &lock_table);
	tables->waits = session_table(probe->session, &wait_table);
	tables->deadlocks = session_table(probe->session, &deadlock_table);
	tables->names.opts = session_opts(probe->session);
	if (!tables->locks || !tables->waits || !tables->deadlocks)
		return -ENOMEM;
	return sched_probe_subscribe(probe, RECORD_FUTEX, expect_futex, &tables->names);
}

static int lock_cells_fill(struct lock_cells *lock, const struct reading *reading, __u32 pid,
			   __u32 type, __u64 id)
{
	lock->name = cell_text(lock->text);
	lock->address = cell_text(NULL);
	switch (type) {
	case OBJECT_FUTEX:
		lock->name = lock->address =
			cell_text(futex_name(&reading->tables->names, (pid_t)pid, id));
		if (session_opts(reading->probe->session)->raw_addresses) {
			snprintf(lock->text, sizeof(lock->text), "0x%llx", id);
			lock->address = cell_text(lock->text);
		}
		break;
	case OBJECT_SEMAPHORE:
		snprintf(lock->text, sizeof(lock->text), "semid %llu", id);
		break;
	case OBJECT_KERNEL_LOCK:
		lock->name = cell_text("[kernel]");
		break;
	default:
		sched_probe_path(reading->probe, id, lock->text, sizeof(lock->text));
	}
	return cell_is_null(&lock->name) ? -ENOMEM : 0;
}

static int add_waits(void *ctx, const void *raw_key, const void *raw_value)
{
	const struct lock_value *value = raw_value;
	const struct lock_key *key = raw_key;
	struct reading *reading = ctx;
	struct cell cells[NR_WAITER_COLUMNS] = {
		[LOCK_PID] = cell_int(key->pid),
		[LOCK_TYPE] = cell_text(type_names[key->type]),
		[LOCK_TIME] = cell_int((int64_t)value->total.time_ns),
		[LOCK_WAITS] = cell_int((int64_t)value->total.waits),
		[LOCK_HOLDER_TID] = cell_int_if(key->holder_tid, key->holder_tid),
		[LOCK_HOLDER_COMM] = cell_text(key->holder_tid ? value->holder_label.comm : NULL),
		[WAITER_TID] = cell_int(key->tid),
		[WAITER_COMM] = cell_text(value->label.comm),
	};
	struct lock_cells lock;
	int err = lock_cells_fill(&lock, reading, key->pid, key->type, key->id);

	cells[LOCK_NAME] = lock.name;
	cells[LOCK_ADDRESS] = lock.address;
	return err ?: table_add(reading->tables->waits, cells);
}

static int add_other_waits(void *ctx, const void *key, const void *value)
{
	const struct lock_tables *tables = ctx;
	const struct lock_total *total = value;
	struct cell cells[NR_WAITER_COLUMNS] = {
		[LOCK_NAME] = cell_text("[others]"),
		[LOCK_TYPE] = cell_text("others"),
		[LOCK_TIME] = cell_int((int64_t)total->time_ns),
		[LOCK_WAITS] = cell_int((int64_t)total->waits),
	};

	return total->waits ? table_add(tables->waits, cells) : 0;
}

static int add_open_wait(struct reading *reading, const struct lock_node *waiter)
{
	const struct state_times *times = &waiter->thread->times.states;
	const struct task_key *task = &waiter->thread->task;
	struct lock_value value = { { times->open_lock_ns, 1 },
				    .holder_label = waiter->holder.label };
	struct lock_key key = {
		.type = times->open_lock.object.type,
		.id = times->open_lock.object.id,
		.pid = task->pid,
		.tid = task->tid,
		.holder_tid = waiter->holder.tid,
	};

	if (!key.type || !times->open_lock_ns)
		return 0;
	memcpy(value.label.comm, task->comm, COMM_SIZE);
	return add_waits(reading, &key, &value);
}

static int add_link(struct reading *reading, const struct lock_node *node)
{
	const struct task_key *task = &node->thread->task, *holder = &node->stuck_on->thread->task;
	struct lock_cells lock;
	int err = lock_cells_fill(&lock, reading, task->pid, OBJECT_FUTEX,
				  node->thread->times.states.open_lock.object.id);
	struct cell cells[ARRAY_SIZE(deadlock_columns)] = {
		cell_int(node->cycle),
		cell_int(task->pid),
		cell_int(task->tid),
		cell_text(task->comm),
		lock.name,
		lock.address,
		cell_int(holder->tid),
		cell_text(holder->comm),
	};

	return err ?: table_add(reading->tables->deadlocks, cells);
}

/* Each row's holder is the next row's waiter. */
static int add_cycle(struct reading *reading, struct lock_node *node)
{
	int err = 0;

	for (; !err && node->cycle; node = node->stuck_on) {
		err = add_link(reading, node);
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
	struct cell cells[NR_LOCK_COLUMNS] = {
		[LOCK_TIME] = cell_int(0), [LOCK_WAITS] = cell_int(0)
	};
	int err = -ENOMEM;
	char names[64] = "";

	if (!waiters || !holders)
		goto out;
	memcpy(cells, rows[0], LOCK_TIME * sizeof(*cells));
	for (size_t i = 0; i < nr; i++) {
		cells[LOCK_TIME].integer += rows[i][LOCK_TIME].integer;
		cells[LOCK_WAITS].integer += rows[i][LOCK_WAITS].integer;
	}
	if (holders->nr_rows) {
		cells[LOCK_HOLDER_TID] = holders->rows[0][0];
		cells[LOCK_HOLDER_COMM] = holders->rows[0][1];
	}
	name_waiters(names, sizeof(names), waiters);
	cells[LOCK_WAITERS] = cell_int_if(waiters->nr_rows, (int64_t)waiters->nr_rows);
	cells[LOCK_TOP_WAITERS] = cell_text(waiters->nr_rows ? names : NULL);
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
		       ?: strcmp(a[LOCK_NAME].text, b[LOCK_NAME].text) ?: strcmp(a[LOCK_TYPE].text, b[LOCK_TYPE].text);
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
	struct reading reading = { .tables = tables, .probe = probe };
	struct lock_graph *graph = &reading.graph;
	int err;

	err = lock_graph_build(graph, probe)
		      ?: tracer_drain(probe->tracer, probe->skel->maps.lock_waits, add_waits,
				      &reading);
	err = err
		      ?: tracer_drain(probe->tracer, probe->skel->maps.other_lock_waits,
				      add_other_waits, tables);
	for (size_t i = 0; !err && i < graph->nr_nodes; i++)
		err = add_open_wait(&reading, &graph->nodes[i])
			      ?: add_cycle(&reading, &graph->nodes[i]);
	lock_graph_release(graph);
	futex_names_end_interval(&tables->names);
	return err ?: add_locks(tables);
}
