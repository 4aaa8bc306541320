// SPDX-License-Identifier: MIT
/* Who had the CPU while a process waited for it: one process, or a storm of them. */
#include <errno.h>

#include "analyze/triage/rules.h"

static const struct column columns[] = {
	{ .name = "pid" },
	{ "holder_comm", .type = TYPE_TEXT }, /* null for those that have no rows of their own */
	{ "processes", NULL, TYPE_INT, UNIT_COUNT, .merge = MERGE_SUM },
	{ "time_ns", NULL, TYPE_REAL, UNIT_NS, MERGE_SUM, .sort = true },
};

static int add_holder(struct table *holders, const struct table *blame, size_t row)
{
	const char *comm = table_text(blame, row, "holder_comm");
	bool is_other = comm ? strcmp(comm, text_at(blame, row, "comm")) != 0
			     : !strcmp(text_at(blame, row, "cause"), "others");
	const struct cell cells[ARRAY_SIZE(columns)] = {
		cell_int(id_at(blame, row, "pid")),
		cell_text(comm),
		cell_int(1),
		cell_real(amount_at(blame, row, "time_ns")),
	};

	return is_other ? table_add(holders, cells) : 0;
}

int holders_gather(struct triage *triage)
{
	const struct table *blame = triage_table(triage, "runqlat", "blame");
	int err = 0;

	triage->holders = table_new(&(struct table_def){ TABLE_COLUMNS(columns) });
	if (!triage->holders)
		return -ENOMEM;
	for_each_row(row, blame)
		err = err ?: add_holder(triage->holders, blame, row);
	table_sort(triage->holders);
	return err;
}

/* Rows come in order of time. */
static struct holder top_process(const struct triage *triage, int pid, const char *crowd)
{
	const struct table *blame = triage_table(triage, "runqlat", "blame");

	for_each_row(row, blame) {
		if (culprit_owns(triage, pid, crowd, blame, row) && id_at(blame, row, "holder_pid"))
			return (struct holder){ id_at(blame, row, "holder_pid"),
						text_at(blame, row, "holder_comm"),
						amount_at(blame, row, "time_ns") };
	}
	return (struct holder){};
}

/* Only the first of a storm have names in a recording, and they lend theirs to the rest. */
static struct holder storm_around(const struct table *holders, int pid)
{
	struct holder storm = {};

	for_each_row(row, holders) {
		const char *comm = table_text(holders, row, "holder_comm");

		if (id_at(holders, row, "pid") != pid ||
		    (comm && amount_at(holders, row, "processes") < STORM_PROCESSES))
			continue;
		storm.comm = storm.comm ?: comm;
		storm.time_ns += amount_at(holders, row, "time_ns");
	}
	return storm;
}

struct holder holder_find(const struct triage *triage, size_t victim)
{
	const struct table *processes = triage->processes;
	double enough_ns = NEIGHBOUR_SHARE * amount_at(processes, victim, "queued_ns");
	int pid = id_at(processes, victim, "pid");
	struct holder holder = top_process(triage, pid, table_text(processes, victim, "crowd"));

	if (holder.time_ns < enough_ns && pid)
		holder = storm_around(triage->holders, pid);
	return holder.time_ns >= enough_ns ? holder : (struct holder){};
}
