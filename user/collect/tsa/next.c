// SPDX-License-Identifier: MIT
#include "collect/tsa/next.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "child_name.h"
#include "collect/tsa/threads.h"

enum {
	COL_STATE,
	COL_PART,
	COL_TIME,
	COL_COMMAND,
	NR_COLUMNS
};

static const struct column columns[] = {
	[COL_STATE] = { "state", "LARGEST", TYPE_TEXT },
	[COL_PART] = { "part", "MOSTLY", TYPE_TEXT },
	[COL_TIME] = { "time_ns", "TIME", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[COL_COMMAND] = { "command", "RUN NEXT", TYPE_TEXT, .merge = MERGE_LAST, .whole = true },
};

const struct table_def next_step_table = { "next", NULL, VIEW_GRID, TABLE_COLUMNS(columns) };

static const struct step {
	const char *state;
	const char *part;
	const char *command;
} steps[NR_TIME_KINDS] = {
	[TIME_EXECUTING] = { "executing", NULL, "asp-profile" },
	[TIME_QUEUED] = { "runnable", "queued", "asp-runqlat --blame" },
	[TIME_THROTTLED] = { "runnable", "throttled", "asp-runqlat --blame" },
	[TIME_SWAPPING] = { "swapping", NULL, "asp-offcpu --state io" },
	[TIME_DISK] = { "sleeping", "disk", "asp-biolat --stacks" },
	[TIME_NETWORK] = { "sleeping", "network", "asp-offcpu --state sleep" },
	[TIME_PAGE_IN] = { "sleeping", "page_in", "asp-offcpu --state io" },
	[TIME_OTHER] = { "sleeping", "other", "asp-offcpu --wakers" },
	[TIME_LOCK] = { "lock", NULL, "asp-tsa --locks" },
	[TIME_IDLE] = { "idle" },
};

/* Once the locks are listed, what is left to learn is which code takes them. */
static const char after_locks[] = "asp-offcpu --wakers";

static const struct column process_columns[] = {
	{ .name = "pid" },
	{ "time_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

/* On a quiet machine asp itself is the busiest, and it will be gone when its advice is read. */
static uint64_t time_worth_a_look(const struct sched_probe *probe, pid_t self,
				  const struct thread_summary *thread, int kind)
{
	if ((pid_t)thread->task.pid == self || child_is_named(thread->task.comm, self))
		return 0;
	return thread_busy_ns(probe->session, &thread->times.states, kind);
}

static uint64_t state_total(const uint64_t *totals, int kind)
{
	uint64_t total = 0;

	for (int other = 0; other < NR_TIME_KINDS; other++)
		total += strcmp(steps[other].state, steps[kind].state) ? 0 : totals[other];
	return total;
}

/* The largest part of the largest state. */
static int largest_kind(const uint64_t *totals)
{
	int best = 0;

	for (int kind = 1; kind < NR_TIME_KINDS; kind++) {
		uint64_t state = state_total(totals, kind), best_state = state_total(totals, best);

		if (state > best_state || (state == best_state && totals[kind] > totals[best]))
			best = kind;
	}
	return best;
}

/* The process with the most time of @kind, or a negative errno. There must be a thread. */
static int64_t leading_process(const struct sched_probe *probe, int kind)
{
	struct table *processes = table_new(&(struct table_def){ TABLE_COLUMNS(process_columns) });
	int64_t result = processes ? 0 : -ENOMEM;
	pid_t self = getpid();

	sched_for_each_summary(probe, entry) {
		const struct thread_summary *thread = &entry->summary;
		uint64_t time_ns = time_worth_a_look(probe, self, thread, kind);
		struct cell cells[] = { cell_int(thread->task.pid), cell_int((int64_t)time_ns) };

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
		kind == TIME_LOCK && probe->config.states.locks ? after_locks : step->command;
	char command[96];

	/* A command's processes are gone by the time that anyone reads this. */
	if (session_opts(probe->session)->target.command)
		snprintf(command, sizeof(command), "%s -- COMMAND", tool);
	else
		snprintf(command, sizeof(command), "%s -p %d --duration 10", tool, (int)pid);
	table->columns[COL_PART].title = step->part ? columns[COL_PART].title : NULL;
	return table_add(table, (struct cell[NR_COLUMNS]){
					[COL_STATE] = cell_text(step->state),
					[COL_PART] = cell_text(step->part),
					[COL_TIME] = cell_int((int64_t)time_ns),
					[COL_COMMAND] = cell_text(command),
				});
}

int next_step_read(struct table *table, const struct sched_probe *probe)
{
	uint64_t totals[NR_TIME_KINDS] = {};
	pid_t self = getpid();
	int64_t pid;
	int kind;

	sched_for_each_summary(probe, entry) {
		for (kind = 0; kind < NR_TIME_KINDS; kind++)
			totals[kind] += time_worth_a_look(probe, self, &entry->summary, kind);
	}
	kind = largest_kind(totals);
	if (!totals[kind])
		return 0;
	pid = leading_process(probe, kind);
	return pid < 0 ? (int)pid : add_step(table, probe, kind, pid, state_total(totals, kind));
}
