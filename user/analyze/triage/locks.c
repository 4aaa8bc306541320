// SPDX-License-Identifier: MIT
#include "analyze/triage/rules.h"

#define LOCK_FRAMES "mutex,lll_lock,rwlock,rwsem,flock,setlk,semtimedop,lock_contended"
#define MAX_LINKS_SAID 3

static void say_cycle(struct finding *finding, const struct table *cycles, size_t first)
{
	size_t links = 0;

	for (size_t row = first; row < cycles->nr_rows; row++) {
		if (id_at(cycles, row, "cycle") != id_at(cycles, first, "cycle") ||
		    ++links > MAX_LINKS_SAID)
			continue;
		finding_say(finding, "%s%s (%d) waits for %s (%d)", links > 1 ? "; " : "",
			    text_at(cycles, row, "comm"), id_at(cycles, row, "tid"),
			    text_at(cycles, row, "holder_comm"), id_at(cycles, row, "holder_tid"));
	}
	finding_say(finding, ": a cycle of %zu, on mutexes with no time limit.", links);
}

bool find_deadlock(struct triage *triage)
{
	const struct table *cycles = triage_table(triage, "tsa", "deadlocks");

	for_each_row(row, cycles) {
		int pid = id_at(cycles, row, "pid");
		struct finding *finding;

		if (triage_has(triage, DEADLOCK, pid))
			continue;
		finding = finding_add(
			triage,
			&(struct finding){ DEADLOCK,
					   FAILING,
					   1,
					   pid,
					   "tsa",
					   "deadlocks",
					   { "offcpu", text_at(cycles, row, "comm"), LOCK_FRAMES },
					   .tool = "asp-offcpu" });
		finding_name_by_pid(triage, finding);
		say_cycle(finding, cycles, row);
	}
	return triage_has_table(triage, "tsa", "deadlocks");
}

static void say_top_lock(const struct triage *triage, struct finding *finding)
{
	const struct table *locks = triage_table(triage, "tsa", "locks");
	size_t row = row_with_id(locks, "pid", finding->pid);

	if (row == locks->nr_rows || finding->crowd)
		return;
	finding_say(finding, " The lock at %s took %s", text_at(locks, row, "address"),
		    DURATION(amount_at(locks, row, "wait_ns")));
	if (id_at(locks, row, "holder_tid"))
		finding_say(finding, ", held by %s (%d)", text_at(locks, row, "holder_comm"),
			    id_at(locks, row, "holder_tid"));
	finding_say(finding, ".");
}

/* 0 if the process mostly works, or is deadlocked. */
static double lock_time(const struct triage *triage, size_t row)
{
	double waited = process_time(triage, row, "lock_ns");
	double active = waited + process_time(triage, row, "executing_ns") +
			process_time(triage, row, "queued_ns");

	if (triage_has(triage, DEADLOCK, id_at(triage->processes, row, "pid")))
		return 0;
	return waited >= LOCK_SHARE * active ? waited : 0;
}

bool find_lock_contention(struct triage *triage)
{
	static const struct wait_rule rule = {
		.model = { LOCK_CONTENTION, WAITING, .path = { "offcpu", .frames = LOCK_FRAMES },
			   .tool = "asp-offcpu --wakers" },
		.doing = "waiting for locks",
		.time = lock_time,
		.alone = LOCK_TIME,
		.together = SPREAD_TIME,
	};

	wait_find(triage, &rule);
	for_each_finding(finding, triage, LOCK_CONTENTION)
		say_top_lock(triage, finding);
	return triage_has_table(triage, "tsa", "threads");
}
