// SPDX-License-Identifier: MIT
#include "collect/tsa/threads.h"

#include <errno.h>
#include <math.h>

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
} columns_of_kind[NR_TIME_KINDS] = {
	[TIME_EXECUTING] = { COL_EXECUTING, COL_EXECUTING },
	[TIME_QUEUED] = { COL_RUNNABLE, COL_QUEUED },
	[TIME_THROTTLED] = { COL_RUNNABLE, COL_THROTTLED },
	[TIME_SWAPPING] = { COL_SWAPPING, COL_SWAPPING },
	[TIME_DISK] = { COL_SLEEPING, COL_DISK },
	[TIME_NETWORK] = { COL_SLEEPING, COL_NETWORK },
	[TIME_PAGE_IN] = { COL_SLEEPING, COL_PAGE_IN },
	[TIME_OTHER] = { COL_SLEEPING, COL_OTHER },
	[TIME_LOCK] = { COL_LOCK, COL_LOCK },
	[TIME_IDLE] = { COL_IDLE, COL_IDLE },
};

int thread_table_open(struct thread_table *threads, struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	struct column *shown;

	threads->by = task_fields_asked(session) ?: BY_TID;
	threads->table = task_table(session, &thread_table, threads->by);
	if (!threads->table)
		return -ENOMEM;
	shown = threads->table->columns;
	if (threads->by & BY_TID) {
		shown[COL_THREADS].title = NULL;
		shown[COL_THREADS].hidden = shown[COL_CROWD].hidden;
	}
	for (int col = COL_CYCLES; col <= COL_IPC; col++)
		shown[col].hidden = !opts->pmu;
	/* The bars can use the room. */
	if (threads->by & BY_TID && opts->target.pids.nr == 1 && !opts->target.tids.nr)
		shown[COL_PID].title = NULL;
	return 0;
}

/* Any machine has daemons that sit on a pipe or a socket for days, and would fill the screen. */
static bool is_bystander(const struct session *session, const struct state_times *times)
{
	const struct target_opts *target = &session_opts(session)->target;

	return !times->time_ns[TIME_EXECUTING] && target_is_whole_machine(target);
}

uint64_t thread_busy_ns(const struct session *session, const struct state_times *times, int kind)
{
	if (kind == TIME_IDLE ||
	    ((kind == TIME_NETWORK || kind == TIME_OTHER) && is_bystander(session, times)))
		return 0;
	return times->time_ns[kind];
}

/* With no tick in the interval, goes by the thread's life; with none at all, it is user time. */
static double system_share(const struct thread_summary *summary)
{
	double user = (double)summary->times.states.meters[METER_USER_NS];
	double system = (double)summary->times.states.meters[METER_SYSTEM_NS];

	if (user + system == 0) {
		user = (double)summary->facts.life_user_ns;
		system = (double)summary->facts.life_system_ns;
	}
	return system == 0 ? 0 : system / (user + system);
}

static void fill_times(struct cell *cells, const struct session *session,
		       const struct thread_summary *summary)
{
	const struct state_times *times = &summary->times.states;
	int64_t executing_ns = (int64_t)times->time_ns[TIME_EXECUTING];

	for (int col = COL_BUSY; col <= COL_IDLE; col++)
		cells[col] = cell_int(0);
	for (int kind = 0; kind < NR_TIME_KINDS; kind++) {
		cells[columns_of_kind[kind].state].integer += (int64_t)times->time_ns[kind];
		cells[columns_of_kind[kind].part].integer = (int64_t)times->time_ns[kind];
		cells[COL_BUSY].integer += (int64_t)thread_busy_ns(session, times, kind);
	}
	cells[COL_SYSTEM].integer = llround((double)executing_ns * system_share(summary));
	cells[COL_USER].integer = executing_ns - cells[COL_SYSTEM].integer;
}

static void fill_counters(struct cell *cells, const __u64 *meters)
{
	cells[COL_CYCLES] = cell_int_if(meters[METER_CYCLES], (int64_t)meters[METER_CYCLES]);
	cells[COL_INSTRUCTIONS] =
		cell_int_if(meters[METER_CYCLES], (int64_t)meters[METER_INSTRUCTIONS]);
}

static int add_thread(struct thread_table *threads, const struct sched_probe *probe,
		      const struct thread_summary *summary)
{
	struct task_label label = summary->facts.process;
	struct cell cells[NR_COLUMNS] = {};

	fill_times(cells, probe->session, summary);
	fill_counters(cells, summary->times.states.meters);
	if (threads->by & BY_TID)
		memcpy(label.comm, summary->task.comm, sizeof(label.comm));
	return task_table_add(probe->tracer, threads->table, &summary->task, &label, cells);
}

static int by_time_executing(const struct summary_entry *a, const struct summary_entry *b)
{
	__u64 left = a->summary.times.states.time_ns[TIME_EXECUTING];
	__u64 right = b->summary.times.states.time_ns[TIME_EXECUTING];

	return (left < right) - (left > right);
}

int thread_table_read(struct thread_table *threads, struct sched_probe *probe)
{
	/* Many threads are busy for the whole interval, and rows that tie keep this order. */
	HASH_SORT(probe->summaries, by_time_executing);
	sched_for_each_summary(probe, entry) {
		int err = add_thread(threads, probe, &entry->summary);

		if (err)
			return err;
	}
	for (size_t i = 0; i < threads->table->nr_rows; i++) {
		struct cell *row = threads->table->rows[i];

		row[COL_THREADS] = cell_int(row[COL_BUSY].count);
		row[COL_IPC] = cell_real((double)row[COL_INSTRUCTIONS].integer /
					 (double)row[COL_CYCLES].integer);
	}
	return 0;
}
