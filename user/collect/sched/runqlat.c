// SPDX-License-Identifier: MIT
/* asp-runqlat: how long runnable threads wait for a CPU, and who has it meanwhile. */
#include <errno.h>

#include "collect/sched/probe.h"
#include "collect/tracer/local_rows.h"

#define SPARING_BLAME_PERIOD_NS (2 * NSEC_PER_MSEC)
#define FREE_BLAME_ROWS 500
#define BLAME_ROW_NS (20 * NSEC_PER_USEC)

struct runqlat {
	bool blame;
	uint64_t slower_ns;

	struct session *session;
	struct sched_probe *probe;
	struct table *latency;
	struct table *blamed;
	struct table *events;
};

static const struct option_def options[] = {
	{ OPTION_GROUP_BY('P', "pids", "pid") },
	{ OPTION_GROUP_BY('L', "tids", "tid") },
	{ OPTION_GROUP_BY(0, "pidnss", "pidns") },
	{ OPTION_MILLISECONDS },
	{ OPTION_TIMESTAMP },
	{ "cgroup", .key = 'c' },
	{ "blame", OWN_FIELD(OPTION_FLAG, struct runqlat, blame),
	  .doc = "Say who held the CPU meanwhile, and how long a quota did" },
	{ "slower", .arg = "TIME", OWN_FIELD(OPTION_DURATION, struct runqlat, slower_ns), .min = 1,
	  .doc = "List each wait of at least TIME, such as 5ms" },
	{},
};

enum {
	COL_LATENCY = NR_TASK_COLUMNS,
	NR_LATENCY_COLUMNS
};

static const struct column latency_columns[] = {
	TASK_COLUMNS,
	[COL_LATENCY] = { "latency_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, .sort = true },
};

enum {
	COL_CAUSE = NR_TASK_COLUMNS,
	COL_HOLDER_PID,
	COL_HOLDER_COMM,
	COL_TIME,
	COL_SHARE,
	NR_BLAME_COLUMNS
};

static const struct column blame_columns[] = {
	TASK_COLUMNS,
	[COL_CAUSE] = { "cause", "CAUSE", TYPE_TEXT },
	[COL_HOLDER_PID] = { "holder_pid", "HOLDER" },
	[COL_HOLDER_COMM] = { "holder_comm", "NAME", TYPE_TEXT, .merge = MERGE_LAST },
	[COL_TIME] = { "time_ns", "WAITED", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[COL_SHARE] = { "share", "SHARE", TYPE_REAL, UNIT_RATIO, MERGE_SUM, .share_of = "time_ns" },
};

enum {
	COL_WHEN = NR_TASK_COLUMNS,
	COL_WAITED,
	COL_THROTTLED,
	COL_PREV_PID,
	COL_PREV_COMM,
	NR_EVENT_COLUMNS
};

static const struct column event_columns[] = {
	TASK_COLUMNS,
	[COL_WHEN] = { "time", "TIME", TYPE_TIME },
	[COL_WAITED] = { "latency_ns", "WAITED", TYPE_INT, UNIT_NS, .width = 7 },
	[COL_THROTTLED] = { "throttled_ns", "QUOTA", TYPE_INT, UNIT_NS, .width = 7 },
	[COL_PREV_PID] = { "prev_pid", NULL },
	[COL_PREV_COMM] = { "prev_comm", "AFTER", TYPE_TEXT, .width = COMM_SIZE - 1 },
};

static const struct table_def latency_table = { "latency", NULL, VIEW_HIST,
						TABLE_COLUMNS(latency_columns) };
static const struct table_def blame_table = { "blame", "What had the CPU meanwhile:", VIEW_GRID,
					      TABLE_COLUMNS(blame_columns), .max_rows = 15 };
static const struct table_def event_table = { "events", NULL, VIEW_EVENTS,
					      TABLE_COLUMNS(event_columns) };

static const char *const causes[] = {
	[BLAME_OTHERS] = "others", [BLAME_PROCESS] = "process",     [BLAME_OUTSIDE] = "outside",
	[BLAME_IDLE] = "idle",     [BLAME_THROTTLED] = "throttled",
};

static int add_event(void *ctx, const void *record, size_t size)
{
	const struct slow_wait *event = record;
	struct runqlat *runqlat = ctx;
	struct cell cells[NR_EVENT_COLUMNS] = {
		[COL_WHEN] = tracer_time_cell(runqlat->probe->tracer, event->time_ns),
		[COL_WAITED] = cell_int((int64_t)event->latency_ns),
		[COL_THROTTLED] = cell_int((int64_t)event->throttled_ns),
		[COL_PREV_PID] = cell_int_if(event->prev_pid, event->prev_pid),
		[COL_PREV_COMM] = cell_text(event->prev_pid ? event->prev_label.comm : NULL),
	};

	return task_table_add(runqlat->probe->tracer, runqlat->events, &event->task, &event->label,
			      cells);
}

static int add_hist(struct runqlat *runqlat, const struct task_key *key,
		    const struct task_label *label, const struct raw_hist *raw)
{
	struct hist hist = {};
	struct cell cells[NR_LATENCY_COLUMNS] = { [COL_LATENCY] = cell_hist(&hist) };

	hist_merge_raw(&hist, raw);
	return task_table_add(runqlat->probe->tracer, runqlat->latency, key, label, cells);
}

static int add_overall(void *ctx, const void *key, const void *value)
{
	return add_hist(ctx, &(struct task_key){}, NULL, value);
}

/* The waits of the groups that the kernel had no room for. */
static int add_other_groups(void *ctx, const void *key, const void *value)
{
	const struct runqlat *runqlat = ctx;
	struct hist hist = {};
	struct cell cells[NR_LATENCY_COLUMNS] = {
		[COL_COMM] = cell_text(OTHER_TASKS),
		[COL_LATENCY] = cell_hist(&hist),
	};

	hist_merge_raw(&hist, value);
	return hist.count ? table_add(runqlat->latency, cells) : 0;
}

static int add_group(void *ctx, const void *key, const void *value)
{
	const struct runq_value *group = value;

	return add_hist(ctx, &((const struct runq_key *)key)->task, &group->label, &group->hist);
}

/* In a burst of processes the pairs go as their square, so each row asks more of the next. */
static bool is_too_slight(const struct runqlat *runqlat, uint64_t time_ns)
{
	size_t rows = runqlat->blamed->nr_rows;

	return session_opts(runqlat->session)->sparing && rows > FREE_BLAME_ROWS &&
	       time_ns < (rows - FREE_BLAME_ROWS) * BLAME_ROW_NS;
}

static int add_blame(void *ctx, const void *raw_key, const void *raw_value)
{
	const struct blame_value *value = raw_value;
	const struct blame_key *key = raw_key;
	struct runqlat *runqlat = ctx;
	struct holder holder = key->holder.pid && is_too_slight(runqlat, value->time_ns)
				       ? (struct holder){ .cause = BLAME_OTHERS }
				       : key->holder;
	struct cell cells[NR_BLAME_COLUMNS] = {
		[COL_CAUSE] = cell_text(causes[holder.cause]),
		[COL_HOLDER_PID] = cell_int_if(holder.pid, holder.pid),
		[COL_HOLDER_COMM] = cell_text(holder.pid ? value->holder_label.comm : NULL),
		[COL_TIME] = cell_int((int64_t)value->time_ns),
	};

	return task_table_add(runqlat->probe->tracer, runqlat->blamed, &key->task, &value->label,
			      cells);
}

static int add_rest_of_blame(void *ctx, const void *key, const void *value)
{
	const struct runqlat *runqlat = ctx;
	int64_t time_ns = *(const int64_t *)value;
	struct cell cells[NR_BLAME_COLUMNS] = {
		[COL_COMM] = cell_text(OTHER_TASKS),
		[COL_CAUSE] = cell_text(causes[BLAME_OTHERS]),
		[COL_TIME] = cell_int(time_ns),
	};

	return time_ns ? table_add(runqlat->blamed, cells) : 0;
}

static int read_blame(struct runqlat *runqlat)
{
	struct sched_probe *probe = runqlat->probe;
	struct table *table = runqlat->blamed;
	const struct sched_bpf *skel = probe->skel;
	int err;

	err = local_rows_drain(probe->tracer, skel->maps.blame_local, skel->maps.blame, add_blame,
			       runqlat);
	err = err ?: tracer_drain(probe->tracer, skel->maps.blame_others, add_blame, runqlat);
	err = err
		      ?: tracer_drain(probe->tracer, skel->maps.blame_rest_ns, add_rest_of_blame,
				      runqlat);
	table_set_shares(table, COL_SHARE, COL_TIME);
	return err;
}

static int runqlat_open(void *state, struct session *session)
{
	bool samples_blame = session_opts(session)->sparing && !session_opts(session)->stacks.exact;
	__u32 by = task_fields_asked(session);
	struct runqlat *runqlat = state;
	struct sched_probe *probe;
	int err;

	runqlat->session = session;
	runqlat->latency = task_table(session, &latency_table, by);
	if (runqlat->blame)
		runqlat->blamed = task_table(session, &blame_table, by);
	if (runqlat->slower_ns)
		runqlat->events =
			task_table(session, &event_table, (by | BY_TID | BY_CPU) & ~BY_COMM);
	if (!runqlat->latency || (runqlat->blame && !runqlat->blamed) ||
	    (runqlat->slower_ns && !runqlat->events))
		return -ENOMEM;
	/* A line of text has room for only one ID. */
	if (runqlat->events)
		runqlat->events->columns[COL_PID].title = NULL;

	err = sched_probe_get(session, &probe);
	if (err)
		return err;
	runqlat->probe = probe;
	probe->config.runq = (struct runq_config){ true, runqlat->blame, runqlat->slower_ns,
						   samples_blame ? SPARING_BLAME_PERIOD_NS : 0 };
	probe->config.throttling |= runqlat->blame || runqlat->slower_ns;
	return sched_probe_subscribe(probe, RECORD_SLOW_WAIT, add_event, runqlat);
}

static int runqlat_stop(void *state)
{
	struct sched_probe *probe = ((struct runqlat *)state)->probe;

	probe->skel->bss->closing_ns =
		tracer_to_kernel_time(probe->tracer, session_span(probe->session).end_ns);
	return iterator_run(probe->skel->links.count_starved, 0, NULL, NULL);
}

static int runqlat_read(void *state)
{
	struct runqlat *runqlat = state;
	struct sched_probe *probe = runqlat->probe;
	int err;

	if (task_fields_asked(runqlat->session))
		err = local_rows_drain(probe->tracer, probe->skel->maps.runq_local,
				       probe->skel->maps.runq_grouped, add_group, runqlat)
			      ?: tracer_drain(probe->tracer, probe->skel->maps.runq_overall,
					      add_other_groups, runqlat);
	else
		err = tracer_drain(probe->tracer, probe->skel->maps.runq_overall, add_overall,
				   runqlat);
	return err ?: runqlat->blame ? read_blame(runqlat) : 0;
}

static const struct card cards[] = {
	{ "latency", "threads", "latency", "Run-queue latency", .id = "run-queue", .order = 1 },
	{ "grid", "threads", "blame", .id = "blame", .order = 1, .first_rows = 5 },
	{},
};

const struct collector runqlat_collector = {
	.name = "runqlat",
	.summary = "How long runnable threads wait for a CPU",
	.examples = "  asp-runqlat                  one histogram, at Ctrl-C\n"
		    "  asp-runqlat -mT 1 10         ten of a second each, in milliseconds\n"
		    "  asp-runqlat --by cgroup 5 1  one per cgroup\n"
		    "  asp-runqlat -p 181 --blame   who keeps process 181 waiting\n"
		    "  asp-runqlat --slower 10ms    each wait of 10 ms or more\n"
		    "  asp-runqlat -P -- make -j8   per process, for a command and its children",
	.subject = "waits for a CPU",
	.keys = TASK_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.layout = { "threads", cards },
	.options = options,
	.state_size = sizeof(struct runqlat),
	.open = runqlat_open,
	.stop = runqlat_stop,
	.read = runqlat_read,
};
