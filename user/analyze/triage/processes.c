// SPDX-License-Identifier: MIT
/* Each process's time by state, summed from its threads. Most rules start from here. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyze/own.h"
#include "analyze/triage/rules.h"

#define TIME(name)                                        \
	{                                                 \
		name, NULL, TYPE_REAL, UNIT_NS, MERGE_SUM \
	}

enum {
	COL_PID,
	COL_CROWD,
	COL_COMM,
	COL_THREAD_COMM,
	COL_THREADS,
	COL_LIFE,
	COL_STOPPED,
	COL_FILESYSTEM, /* from here on, brief processes pool them */
	COL_PAGING,
	COL_STORAGE,
	COL_COPIED, /* from here on, as the threads have them */
};

static const struct column columns[] = {
	[COL_PID] = { .name = "pid" },
	[COL_CROWD] = { "crowd", NULL, TYPE_TEXT },
	[COL_COMM] = { "comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	[COL_THREAD_COMM] = { "thread_comm", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	[COL_THREADS] = { "threads", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_LIFE] = TIME("life_ns"),
	[COL_STOPPED] = TIME("stopped_ns"),
	[COL_FILESYSTEM] = TIME("filesystem_ns"),
	[COL_PAGING] = TIME("paging_ns"),
	[COL_STORAGE] = TIME("storage_ns"),
	TIME("executing_ns"),
	TIME("system_ns"),
	TIME("queued_ns"),
	TIME("throttled_ns"),
	TIME("swapping_ns"),
	TIME("network_ns"),
	TIME("lock_ns"),
};

/* Only the commands that could have made this run: another program may be called asp-net. */
static bool has_asp_name(const struct triage *triage, const char *comm)
{
	return list_has("asp,asp-triage,asp-record", comm) ||
	       (!strncmp(comm, "asp-", strlen("asp-")) &&
		run_next(triage->whole, comm + strlen("asp-"), NULL));
}

/* A recording that does not say which process made it leaves only the name to go by. */
bool is_asp(const struct triage *triage, int pid, const char *comm)
{
	return triage->asp_pid ? own_is_process(triage->asp_pid, pid, comm)
			       : has_asp_name(triage, comm);
}

static double life_of(const struct table *threads, size_t row)
{
	static const char *const states[] = { "executing_ns", "runnable_ns", "swapping_ns",
					      "sleeping_ns",  "lock_ns",     "idle_ns" };
	double life = 0;

	/* Without the time idle, a process that is seldom busy would pass for a brief one. */
	if (table_column(threads, "idle_ns") < 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		life += amount_at(threads, row, states[i]);
	return life;
}

static int add_thread(const struct triage *triage, struct table *processes,
		      const struct table *threads, size_t row)
{
	double page_in = amount_at(threads, row, "page_in_ns");
	const char *comm = text_at(threads, row, "comm"),
		   *crowd = table_text(threads, row, "crowd");
	int pid = id_at(threads, row, "pid");
	struct cell cells[ARRAY_SIZE(columns)] = {
		[COL_PID] = cell_int(pid),
		[COL_CROWD] = cell_text(crowd),
		[COL_COMM] = cell_text(pid == id_at(threads, row, "tid") ? comm : NULL),
		[COL_THREAD_COMM] = cell_text(comm),
		[COL_THREADS] = cell_int(1),
		[COL_LIFE] = cell_real(life_of(threads, row)),
		[COL_PAGING] = cell_real(page_in + amount_at(threads, row, "swapping_ns")),
		[COL_STORAGE] = cell_real(page_in + amount_at(threads, row, "disk_ns")),
	};

	for (size_t col = COL_COPIED; col < ARRAY_SIZE(columns); col++)
		cells[col] = cell_real(amount_at(threads, row, columns[col].name));
	return (crowd || pid) && !is_asp(triage, pid, comm) ? table_add(processes, cells) : 0;
}

static bool waits_for_mount(const struct triage *triage, const struct stack *stack,
			    const char *comm)
{
	/* These filesystems have kernel threads, which wait for work in the same code. */
	if (!stack_find(stack, FRAME_KERNEL, FILESYSTEM_FRAMES) ||
	    stack_find(stack, FRAME_KERNEL, "kthread"))
		return false;
	/* In older recordings, the child that asks how full a mount is has asp's own name. */
	return !(has_asp_name(triage, comm) && stack_find(stack, FRAME_KERNEL, "statfs"));
}

/* No thread state tells a mount from a disk, or a stop from a pipe, but the kernel's stack does. */
static int add_wait(const struct triage *triage, struct table *processes,
		    const struct table *stacks, size_t row)
{
	const struct stack *stack = stack_at(stacks, row);
	const char *comm = text_at(stacks, row, "comm");
	int pid = id_at(stacks, row, "pid");
	struct cell cells[ARRAY_SIZE(columns)] = {
		[COL_PID] = cell_int(pid),
		[COL_CROWD] = cell_text(pid ? NULL : comm),
		[COL_THREAD_COMM] = cell_text(comm),
	};
	bool stopped = stack_is_stopped(stack);

	/* Where stacks go by process, one that has none is a crowd's. */
	if (table_column(stacks, "pid") < 0 || is_asp(triage, pid, comm) ||
	    !(stopped ? pid : waits_for_mount(triage, stack, comm)))
		return 0;
	cells[stopped ? COL_STOPPED : COL_FILESYSTEM] =
		cell_real(amount_at(stacks, row, "time_ns"));
	return table_add(processes, cells);
}

/* Too brief to pass any threshold alone. The row stays, for findings that go by its PID. */
static int pool_if_brief(struct triage *triage, size_t row)
{
	double life = process_time(triage, row, "life_ns");
	int pid = id_at(triage->processes, row, "pid");
	struct cell *own = triage->processes->rows[row];
	struct cell cells[ARRAY_SIZE(columns)] = {
		[COL_PID] = cell_int(0),
		[COL_CROWD] = cell_text(process_comm(triage, row)),
		[COL_THREAD_COMM] = cell_text(process_comm(triage, row)),
	};

	if (!pid || !(life > 0 && life < BRIEF_TIME))
		return 0;
	for (size_t col = COL_FILESYSTEM; col < ARRAY_SIZE(columns); col++) {
		cells[col] = own[col];
		own[col] = cell_real(0);
	}
	triage->brief_pids[triage->nr_brief++] = pid;
	return table_add(triage->processes, cells);
}

static int by_pid(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static int pool_brief(struct triage *triage)
{
	size_t nr = triage->processes->nr_rows;
	int err = 0;

	triage->brief_pids = calloc(nr + 1, sizeof(int));
	if (!triage->brief_pids)
		return -ENOMEM;
	for (size_t row = 0; !err && row < nr; row++)
		err = pool_if_brief(triage, row);
	qsort(triage->brief_pids, triage->nr_brief, sizeof(int), by_pid);
	return err;
}

int processes_gather(struct triage *triage)
{
	const struct table *threads = triage_table(triage, "tsa", "threads");
	const struct table *stacks = triage_table(triage, "offcpu", "stacks");
	int err = 0;

	triage->processes = table_new(&(struct table_def){ TABLE_COLUMNS(columns) });
	if (!triage->processes)
		return -ENOMEM;
	for_each_row(row, threads)
		err = err ?: add_thread(triage, triage->processes, threads, row);
	for_each_row(row, stacks)
		err = err ?: add_wait(triage, triage->processes, stacks, row);
	return err ?: pool_brief(triage);
}

void processes_free(struct triage *triage)
{
	table_free(triage->processes);
	free(triage->brief_pids);
}

bool culprit_owns(const struct triage *triage, int pid, const char *crowd,
		  const struct table *table, size_t row)
{
	int owner = id_at(table, row, "pid");

	if (!crowd)
		return owner == pid;
	return !strcmp(crowd, text_at(table, row, "comm")) &&
	       (!owner ||
		bsearch(&owner, triage->brief_pids, triage->nr_brief, sizeof(int), by_pid));
}

double process_time(const struct triage *triage, size_t row, const char *name)
{
	return amount_at(triage->processes, row, name) / triage->window_ns;
}

const char *process_comm(const struct triage *triage, size_t row)
{
	return table_text(triage->processes, row, "comm")
		       ?: text_at(triage->processes, row, "thread_comm");
}

struct process_title process_title(const struct triage *triage, size_t row)
{
	int pid = id_at(triage->processes, row, "pid");
	struct process_title title;

	if (pid)
		snprintf(title.text, sizeof(title.text), "%s (%d)", process_comm(triage, row), pid);
	else
		snprintf(title.text, sizeof(title.text), "brief %s processes",
			 process_comm(triage, row));
	return title;
}
