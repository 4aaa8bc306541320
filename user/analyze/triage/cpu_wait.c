// SPDX-License-Identifier: MIT
/* Threads that want a CPU and do not get one: a quota, a neighbour, or too much load. */
#include "analyze/triage/rules.h"

static double throttled_time(const struct triage *triage, size_t row)
{
	return process_time(triage, row, "throttled_ns");
}

static void say_quota(struct finding *finding, const struct table *quota)
{
	if (number_at(quota, 0, "quota_cpus") > 0)
		finding_say(finding, " The cgroup may use %.2f CPUs, and ran out in %.0f of %s.",
			    number_at(quota, 0, "quota_cpus"),
			    amount_at(quota, 0, "throttled_periods"),
			    COUNTED(amount_at(quota, 0, "periods"), "period"));
}

bool find_cpu_throttled(struct triage *triage)
{
	static const struct wait_rule rule = {
		.model = { CPU_THROTTLED, WAITING, .path = { .collector = "profile" },
			   .tool = "asp-runqlat --blame" },
		.doing = "held back by a CPU quota",
		.time = throttled_time,
		.alone = THROTTLED_TIME,
		.together = THROTTLED_TIME,
	};

	wait_find(triage, &rule);
	for_each_finding(finding, triage, CPU_THROTTLED)
		say_quota(finding, triage_table(triage, "use", "cgroup_cpu"));
	return triage_has_table(triage, "tsa", "threads");
}

static double threads_waiting(const struct triage *triage)
{
	const struct table *resources = triage_table(triage, "use", "resources");

	return number_at(resources, row_with_text(resources, "resource", "cpu"), "saturation");
}

static bool is_saturated(const struct triage *triage)
{
	const struct table *cpu = triage_table(triage, "use", "cpu");

	return number_at(cpu, 0, "utilization") >= SATURATED_UTILIZATION &&
	       threads_waiting(triage) >= SATURATED_WAITING_PER_CPU * number_at(cpu, 0, "cpus");
}

/* The share of their demand that threads spent queued; 0 if that is too little to matter. */
static double queued_share(const struct triage *triage, double queued_ns, double executing_ns)
{
	double share = queued_ns / (queued_ns + executing_ns);

	if (!(queued_ns / triage->window_ns >= QUEUED_TIME && share >= QUEUED_SHARE))
		return 0;
	return fmin(share, queued_ns / triage->window_ns);
}

static void say_holder(struct finding *finding, struct holder holder, int victim, double queued_ns)
{
	finding_say(finding, " For %s of the wait, the CPU ran ",
		    PERCENT(fmin(holder.time_ns / queued_ns, 1)));
	if (!holder.pid)
		finding_say(finding, "a storm of processes, chiefly %s.", holder.comm);
	else
		finding_say(finding, "%s.", holder.pid == victim ? "its own threads" : holder.comm);
}

static void check_victim(struct triage *triage, size_t row, double share)
{
	double queued = amount_at(triage->processes, row, "queued_ns");
	double busy = number_at(triage_table(triage, "use", "cpu"), 0, "utilization");
	int pid = id_at(triage->processes, row, "pid");
	struct holder holder = holder_find(triage, row);
	bool neighbour = holder.comm && holder.pid != pid;
	struct finding model = { CPU_CONTENTION,
				 WAITING,
				 share,
				 holder.pid,
				 "runqlat",
				 "blame",
				 { .collector = "profile" },
				 .tool = neighbour ? "asp-profile" : "asp-runqlat --blame" };
	struct finding *finding;

	/* Where every CPU is busy, everyone waits: that is news only of a target's neighbour. */
	if (is_saturated(triage) && !(triage->targeted && neighbour))
		return;
	if (!neighbour)
		finding_blame(triage, &model, row);
	else if (!holder.pid)
		model.crowd = holder.comm;
	finding = finding_add(triage, &model);
	if (neighbour && holder.pid)
		finding_name(finding, "%s (%d) delays ", holder.comm, holder.pid);
	else if (neighbour)
		finding_name(finding, "many %s processes delay ", holder.comm);
	finding_name(finding, "%s", process_title(triage, row).text);
	finding_say(finding, "In %s, %s waited %s for a CPU and ran for %s.",
		    DURATION(triage->window_ns), process_comm(triage, row), DURATION(queued),
		    DURATION(amount_at(triage->processes, row, "executing_ns")));
	if (holder.comm)
		say_holder(finding, holder, pid, queued);
	if (busy >= 0)
		finding_say(finding, " The machine was %s busy.", PERCENT(busy));
}

bool find_cpu_contention(struct triage *triage)
{
	const struct table *processes = triage->processes;

	for_each_row(row, processes) {
		double share = queued_share(triage, amount_at(processes, row, "queued_ns"),
					    amount_at(processes, row, "executing_ns"));

		/* Whoever runs while a quota holds a process back is no noisy neighbour. */
		if (share > 0 && throttled_time(triage, row) < THROTTLED_TIME)
			check_victim(triage, row, share);
	}
	return triage_has_table(triage, "tsa", "threads");
}

static void say_who_runs(struct triage *triage, struct finding *finding, size_t top)
{
	const struct table *cpu = triage_table(triage, "use", "cpu");
	double used = amount_at(cpu, 0, "utilization") * amount_at(cpu, 0, "cpus");
	double seen = column_total(triage->processes, "executing_ns") / triage->window_ns;

	if (finding_has_culprit(finding))
		finding_say(finding, " %s used %.2f CPUs.", process_comm(triage, top),
			    process_time(triage, top, "executing_ns"));
	if (seen < used / 2 && triage_has_table(triage, "tsa", "threads"))
		finding_say(finding, " Processes outside %s used %.2f CPUs.",
			    triage->targeted ? "the target" : "asp's PID namespace", used - seen);
}

bool find_cpu_saturated(struct triage *triage)
{
	const struct table *cpu = triage_table(triage, "use", "cpu"),
			   *processes = triage->processes;
	double cpus = number_at(cpu, 0, "cpus"), waiting = threads_waiting(triage);
	double queued = column_total(processes, "queued_ns");
	double share = queued_share(triage, queued, column_total(processes, "executing_ns"));
	size_t top = row_with_most(processes, "executing_ns");
	bool leads = process_time(triage, top, "executing_ns") >= BUSY_TIME;
	struct finding *finding;

	if (!is_saturated(triage))
		return waiting >= 0;
	if (!triage->targeted)
		share = waiting / (waiting + cpus);
	finding = finding_add(triage, &(struct finding){ CPU_SATURATED,
							 share > 0 ? WAITING : NOTABLE,
							 share,
							 0,
							 "use",
							 "cpu",
							 { .collector = "profile" },
							 .tool = "asp-profile" });
	finding_name(finding, "%s", COUNTED(cpus, "CPU"));
	if (leads && share > 0) {
		finding_blame(triage, finding, top);
		finding_name(finding, ", led by %s", process_title(triage, top).text);
	}
	finding_say(finding, "The CPUs were %s busy, with %.1f more threads waiting for one.",
		    PERCENT(number_at(cpu, 0, "utilization")), waiting);
	say_who_runs(triage, finding, top);
	if (triage->targeted && triage_has_table(triage, "tsa", "threads"))
		finding_say(finding, " The target waited %s in all.", DURATION(queued));
	return true;
}
