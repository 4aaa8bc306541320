// SPDX-License-Identifier: MIT
/* The table of each thread's time by state, and that of the command to run next. */
#include "collect/tsa/threads.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "sys/helper.h"

/* With the heading, the key and the advice, that fills 24 lines. */
#define SCREEN_ROWS 13

enum {
	COL_THREADS = NR_TASK_COLUMNS,
	COL_BUSY,
	COL_EXECUTING,
	COL_USER,
	COL_SYSTEM,
	COL_RUNNABLE,
	COL_QUEUED,
	COL_THROTTLED,
	COL_SWAPPING,
	COL_SLEEPING,
	COL_DISK,
	COL_NETWORK,
	COL_PAGE_IN,
	COL_OTHER,
	COL_LOCK,
	COL_IDLE,
	COL_CYCLES,
	COL_INSTRUCTIONS,
	COL_IPC,
	NR_COLUMNS
};

#define TIME(name, title) name, title, TYPE_INT, UNIT_NS, MERGE_SUM

static const struct column columns[] = {
	TASK_COLUMNS,
	[COL_THREADS] = { "threads", "THR", TYPE_INT, UNIT_COUNT, MERGE_MAX },
	[COL_BUSY] = { TIME("busy_ns", "BUSY"), .sort = true },
	[COL_EXECUTING] = { TIME("executing_ns", "EXEC"), .percent = true },
	[COL_USER] = { TIME("user_ns", NULL), .glyph = 'U' },
	[COL_SYSTEM] = { TIME("system_ns", NULL), .glyph = 'S' },
	[COL_RUNNABLE] = { TIME("runnable_ns", "RUNQ"), .percent = true },
	[COL_QUEUED] = { TIME("queued_ns", NULL), .glyph = 'q' },
	[COL_THROTTLED] = { TIME("throttled_ns", NULL), .glyph = 't' },
	[COL_SWAPPING] = { TIME("swapping_ns", "SWAP"), .percent = true, .glyph = 'w' },
	[COL_SLEEPING] = { TIME("sleeping_ns", "SLEEP"), .percent = true },
	[COL_DISK] = { TIME("disk_ns", NULL), .glyph = 'd' },
	[COL_NETWORK] = { TIME("network_ns", NULL), .glyph = 'n' },
	[COL_PAGE_IN] = { TIME("page_in_ns", NULL), .glyph = 'p' },
	[COL_OTHER] = { TIME("other_ns", NULL), .glyph = 'o' },
	[COL_LOCK] = { TIME("lock_ns", "LOCK"), .percent = true, .glyph = '#' },
	[COL_IDLE] = { TIME("idle_ns", "IDLE"), .percent = true, .glyph = '.' },
	[COL_CYCLES] = { "cycles", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_INSTRUCTIONS] = { "instructions", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_IPC] = { "ipc", "IPC", TYPE_REAL, UNIT_NONE, MERGE_MEAN },
};

static const struct table_def thread_table = { "threads", NULL, VIEW_BARS, TABLE_COLUMNS(columns),
					       .max_rows = SCREEN_ROWS };

static const struct {
	int state;
	int part;
} columns_of_kind[NR_TSA_STATES] = {
	[TSA_EXECUTING] = { COL_EXECUTING, COL_EXECUTING },
	[TSA_QUEUED] = { COL_RUNNABLE, COL_QUEUED },
	[TSA_THROTTLED] = { COL_RUNNABLE, COL_THROTTLED },
	[TSA_SWAPPING] = { COL_SWAPPING, COL_SWAPPING },
	[TSA_DISK] = { COL_SLEEPING, COL_DISK },
	[TSA_NETWORK] = { COL_SLEEPING, COL_NETWORK },
	[TSA_PAGE_IN] = { COL_SLEEPING, COL_PAGE_IN },
	[TSA_OTHER] = { COL_SLEEPING, COL_OTHER },
	[TSA_LOCK] = { COL_LOCK, COL_LOCK },
	[TSA_IDLE] = { COL_IDLE, COL_IDLE },
};

struct table *thread_table_open(struct session *session, __u32 by)
{
	struct table *table = task_table(session, &thread_table, by);
	const struct run_opts *opts = session_opts(session);
	struct column *shown;

	if (!table)
		return NULL;
	shown = table->columns;
	/* Brief threads may be summed by name whatever the command. */
	shown[COL_SHORT_LIVED].hidden = shown[COL_PID].hidden || by & BY_COMM;
	if (by & BY_TID)
		shown[COL_THREADS].title = NULL;
	for (int col = COL_CYCLES; col <= COL_IPC; col++)
		shown[col].hidden = !opts->pmu;
	/* The bars can use the room. */
	if (by & BY_TID && opts->target.pids.nr == 1 && !opts->target.tids.nr)
		shown[COL_PID].title = NULL;
	return table;
}

/* Any machine has daemons that sit on a pipe or a socket for days, and would fill the screen. */
static bool is_bystander(const struct session *session, const struct thread_group *group)
{
	const struct target_opts *target = &session_opts(session)->target;

	return !group->time_ns[TSA_EXECUTING] && target_is_whole_machine(target);
}

/* How much of a group's time in one state deserves attention. */
static uint64_t thread_busy_ns(const struct session *session, const struct thread_group *group,
			       int kind)
{
	if (kind == TSA_IDLE ||
	    ((kind == TSA_NETWORK || kind == TSA_OTHER) && is_bystander(session, group)))
		return 0;
	return group->time_ns[kind];
}

static void fill_times(struct cell *cells, const struct session *session,
		       const struct thread_group *group)
{
	for (int col = COL_BUSY; col <= COL_IDLE; col++)
		cells[col] = cell_int(0);
	for (int kind = 0; kind < NR_TSA_STATES; kind++) {
		cells[columns_of_kind[kind].state].integer += (int64_t)group->time_ns[kind];
		cells[columns_of_kind[kind].part].integer = (int64_t)group->time_ns[kind];
		cells[COL_BUSY].integer += (int64_t)thread_busy_ns(session, group, kind);
	}
	cells[COL_USER].integer = (int64_t)group->meters[METER_USER_NS];
	cells[COL_SYSTEM].integer = (int64_t)group->meters[METER_SYSTEM_NS];
	/* The table adds these up, which gives each row's number of threads. */
	cells[COL_BUSY].count = group->nr_threads;
}

static void fill_counters(struct cell *cells, const uint64_t *meters)
{
	cells[COL_CYCLES] = cell_int_if(meters[METER_CYCLES], (int64_t)meters[METER_CYCLES]);
	cells[COL_INSTRUCTIONS] =
		cell_int_if(meters[METER_CYCLES], (int64_t)meters[METER_INSTRUCTIONS]);
}

static int add_group(struct table *table, const struct sched_probe *probe, __u32 by,
		     const struct thread_group *group)
{
	struct task_label label = group->process;
	struct cell cells[NR_COLUMNS] = {};

	fill_times(cells, probe->session, group);
	fill_counters(cells, group->meters);
	if (group->is_rest) {
		cells[COL_COMM] = cells[COL_SHORT_LIVED] = cell_text(OTHER_TASKS);
		return table_add(table, cells);
	}
	if (by & BY_TID && group->task.tid)
		memcpy(label.comm, group->task.comm, sizeof(label.comm));
	return task_table_add(probe->tracer, table, &group->task, &label, cells);
}

int thread_table_read(struct table *table, const struct sched_probe *probe,
		      const struct thread_groups *groups)
{
	/* Otherwise a row of many threads would pass for one. */
	if (groups->sums)
		table->columns[COL_THREADS].title = columns[COL_THREADS].title;
	for_each_thread_group(group, groups) {
		int err = add_group(table, probe, groups->by, group);

		if (err)
			return err;
	}
	for (size_t i = 0; i < table->nr_rows; i++) {
		struct cell *row = table->rows[i];

		row[COL_THREADS] = cell_int(row[COL_BUSY].count);
		row[COL_IPC] = cell_real((double)row[COL_INSTRUCTIONS].integer /
					 (double)row[COL_CYCLES].integer);
	}
	return 0;
}

enum {
	NEXT_STATE,
	NEXT_PART,
	NEXT_TIME,
	NEXT_COMMAND,
	NR_NEXT_COLUMNS
};

static const struct column next_columns[] = {
	[NEXT_STATE] = { "state", "LARGEST", TYPE_TEXT },
	[NEXT_PART] = { "part", "MOSTLY", TYPE_TEXT },
	[NEXT_TIME] = { "time_ns", "TIME", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[NEXT_COMMAND] = { "command", "RUN NEXT", TYPE_TEXT, .merge = MERGE_LAST, .whole = true },
};

const struct table_def next_step_table = { "next", NULL, VIEW_GRID, TABLE_COLUMNS(next_columns) };

static const struct step {
	const char *state;
	const char *part;
	const char *command;
} steps[NR_TSA_STATES] = {
	[TSA_EXECUTING] = { "executing", NULL, "asp-profile" },
	[TSA_QUEUED] = { "runnable", "queued", "asp-runqlat --blame" },
	[TSA_THROTTLED] = { "runnable", "throttled", "asp-runqlat --blame" },
	[TSA_SWAPPING] = { "swapping", NULL, "asp-offcpu --state io" },
	[TSA_DISK] = { "sleeping", "disk", "asp-biolat --stacks" },
	[TSA_NETWORK] = { "sleeping", "network", "asp-offcpu --state sleep" },
	[TSA_PAGE_IN] = { "sleeping", "page_in", "asp-offcpu --state io" },
	[TSA_OTHER] = { "sleeping", "other", "asp-offcpu --wakers" },
	[TSA_LOCK] = { "lock", NULL, "asp-tsa --locks" },
	[TSA_IDLE] = { "idle" },
};

/* Once the locks are listed, what is left to learn is which code takes them. */
static const char after_locks[] = "asp-offcpu --wakers";

static const struct column process_columns[] = {
	{ .name = "pid" },
	{ "time_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

/* On a quiet machine asp itself is the busiest, and it will be gone when its advice is read. */
static uint64_t time_worth_a_look(const struct sched_probe *probe, pid_t self,
				  const struct thread_group *group, int kind)
{
	if ((pid_t)group->task.pid == self || !strcmp(group->task.comm, helper_name()))
		return 0;
	return thread_busy_ns(probe->session, group, kind);
}

static uint64_t state_total(const uint64_t *totals, int kind)
{
	uint64_t total = 0;

	for (int other = 0; other < NR_TSA_STATES; other++)
		total += strcmp(steps[other].state, steps[kind].state) ? 0 : totals[other];
	return total;
}

/* The largest part of the largest state. */
static int largest_kind(const uint64_t *totals)
{
	int best = 0;

	for (int kind = 1; kind < NR_TSA_STATES; kind++) {
		uint64_t state = state_total(totals, kind), best_state = state_total(totals, best);

		if (state > best_state || (state == best_state && totals[kind] > totals[best]))
			best = kind;
	}
	return best;
}

/* The process with the most time of @kind, 0 if that was too brief to name, or a negative errno. */
static int64_t leading_process(const struct sched_probe *probe, const struct thread_groups *groups,
			       int kind)
{
	struct table *processes = table_new(&(struct table_def){ TABLE_COLUMNS(process_columns) });
	int64_t result = processes ? 0 : -ENOMEM;
	pid_t self = getpid();

	for_each_thread_group(group, groups) {
		uint64_t time_ns = time_worth_a_look(probe, self, group, kind);
		struct cell cells[] = { cell_int(group->task.pid), cell_int((int64_t)time_ns) };

		result = result ?: table_add(processes, cells);
	}
	if (!result) {
		table_sort(processes);
		result = processes->rows[0][0].integer;
	}
	table_free(processes);
	return result;
}

static int add_step(struct table *table, const struct sched_probe *probe, int kind, int64_t pid,
		    uint64_t time_ns)
{
	const struct step *step = &steps[kind];
	const char *tool =
		kind == TSA_LOCK && probe->config.states.locks ? after_locks : step->command;
	char command[96];

	/* A command's processes are gone by the time that anyone reads this. */
	if (session_opts(probe->session)->target.command)
		snprintf(command, sizeof(command), "%s -- COMMAND", tool);
	else if (pid)
		snprintf(command, sizeof(command), "%s -p %d --duration 10", tool, (int)pid);
	else
		snprintf(command, sizeof(command), "%s --duration 10", tool);
	table->columns[NEXT_PART].title = step->part ? next_columns[NEXT_PART].title : NULL;
	return table_add(table, (struct cell[NR_NEXT_COLUMNS]){
					[NEXT_STATE] = cell_text(step->state),
					[NEXT_PART] = cell_text(step->part),
					[NEXT_TIME] = cell_int((int64_t)time_ns),
					[NEXT_COMMAND] = cell_text(command),
				});
}

int next_step_read(struct table *table, const struct sched_probe *probe,
		   const struct thread_groups *groups)
{
	uint64_t totals[NR_TSA_STATES] = {};
	pid_t self = getpid();
	int64_t pid;
	int kind;

	for_each_thread_group(group, groups) {
		for (kind = 0; kind < NR_TSA_STATES; kind++)
			totals[kind] += time_worth_a_look(probe, self, group, kind);
	}
	kind = largest_kind(totals);
	if (!totals[kind])
		return 0;
	pid = leading_process(probe, groups, kind);
	return pid < 0 ? (int)pid : add_step(table, probe, kind, pid, state_total(totals, kind));
}
