// SPDX-License-Identifier: MIT
/* How busy processes use the CPU that they get. */
#include "analyze/triage/rules.h"

#define SYSCALL_ENTRIES "do_syscall_64,el0_svc"
#define SYSCALL_FRAMES "__x64_sys_,__arm64_sys_,__do_sys_,ksys_"

/* The share of a process's samples that are in system calls; NaN if its stacks cannot tell. */
static double syscall_share(const struct triage *triage, const struct finding *finding,
			    const struct frame **heaviest)
{
	const struct table *stacks = triage_table(triage, "profile", "stacks");
	double all = 0, inside = 0;

	for_each_row(row, stacks) {
		const struct stack *stack = stack_at(stacks, row);

		if (!culprit_owns(triage, finding->pid, finding->crowd, stacks, row))
			continue;
		if (stack_find(stack, FRAME_KERNEL, "[kernel]"))
			return NAN;
		if (stack->depth == 1 && stack->frames[0]->kind == FRAME_MARK)
			continue;
		all += amount_at(stacks, row, "samples");
		if (stack_find(stack, FRAME_KERNEL, SYSCALL_ENTRIES "," SYSCALL_FRAMES))
			inside += amount_at(stacks, row, "samples");
		*heaviest = *heaviest ?: stack_find(stack, FRAME_KERNEL, SYSCALL_FRAMES);
	}
	return inside / all;
}

static void check_system_time(struct triage *triage, size_t row, double system)
{
	double cpus = process_time(triage, row, "executing_ns");
	struct finding model = { SYSCALL_HEAVY,
				 NOTABLE,
				 system * fmin(cpus, 1),
				 0,
				 "profile",
				 "stacks",
				 { "profile", .frames = SYSCALL_ENTRIES },
				 .tool = "asp-syscalls" };
	const struct frame *heaviest = NULL;
	struct finding *finding;
	double sampled;

	finding_blame(triage, &model, row);
	sampled = syscall_share(triage, &model, &heaviest);
	/* Page faults and kernel threads have system time too. */
	if (sampled < SYSCALL_SHARE)
		return;
	finding = finding_add(triage, &model);
	finding_name(finding, "%s", process_title(triage, row).text);
	finding_say(finding, "It used %.2f CPUs, %s of that in the kernel.", cpus, PERCENT(system));
	if (heaviest)
		finding_say(finding, " %s of its samples are in system calls, the hottest in %s.",
			    PERCENT(sampled), heaviest->name);
}

bool find_syscall_heavy(struct triage *triage)
{
	for_each_row(row, triage->processes) {
		double cpus = process_time(triage, row, "executing_ns");
		double system = process_time(triage, row, "system_ns") / cpus;

		if (cpus >= BUSY_TIME && system >= SYSTEM_SHARE)
			check_system_time(triage, row, system);
	}
	return triage_has_table(triage, "tsa", "threads");
}

/* From the first type of core that has it. */
static double metric(const struct table *metrics, const char *name)
{
	for_each_row(row, metrics) {
		if (!strcmp(text_at(metrics, row, "metric"), name) &&
		    number_at(metrics, row, "value") >= 0)
			return number_at(metrics, row, "value");
	}
	return NAN;
}

bool find_pipeline_stalls(struct triage *triage)
{
	const struct table *metrics = triage_table(triage, "pmu", "metrics");
	double front = metric(metrics, "frontend_stall_ratio"), ipc = metric(metrics, "ipc");
	double stalled = fmax(front, metric(metrics, "backend_stall_ratio"));
	bool slow = isnan(stalled) ? ipc <= STALLED_IPC_ALONE
				   : ipc <= STALLED_IPC && stalled >= STALLED_SHARE;
	size_t top = row_with_most(triage->processes, "executing_ns");
	double cpus = process_time(triage, top, "executing_ns");
	/* The counters may be the whole machine's, and say little of a small target. */
	double traced = column_total(triage->processes, "executing_ns") / triage->window_ns /
			metric(metrics, "cpus_utilized");
	struct finding *finding;

	if (triage->targeted && traced < STALLS_TRACED_SHARE)
		return false;
	if (!slow || !(cpus >= BUSY_TIME))
		return ipc >= 0 && triage_has_table(triage, "tsa", "threads");
	finding = finding_add(triage, &(struct finding){ PIPELINE_STALLS,
							 NOTABLE,
							 fmax(stalled, STALLED_SHARE),
							 0,
							 "pmu",
							 "metrics",
							 { .collector = "profile" },
							 .tool = "asp-pmu --topdown" });
	finding_blame(triage, finding, top);
	finding_name(finding, "%s", process_title(triage, top).text);
	finding_say(finding, "The CPUs ran %.2f instructions a cycle", ipc);
	if (stalled >= 0)
		finding_say(finding, ", with the %s end stalled in %s of cycles",
			    stalled > front || isnan(front) ? "back" : "front", PERCENT(stalled));
	finding_say(finding, ". This is the busiest process, at %.2f CPUs.", cpus);
	return true;
}

bool find_cpu_bound_thread(struct triage *triage)
{
	const struct table *threads = triage_table(triage, "tsa", "threads");

	for_each_row(row, threads) {
		double ran = amount_at(threads, row, "executing_ns") / triage->window_ns;
		double queued = amount_at(threads, row, "queued_ns") / triage->window_ns;
		const char *comm = text_at(threads, row, "comm");
		int pid = id_at(threads, row, "pid");
		struct finding *finding;

		if (!(ran >= BUSY_TIME && ran + queued >= BOUND_TIME) || !pid ||
		    is_asp(triage, pid, comm) || triage_has(triage, CPU_SATURATED, pid))
			continue;
		finding = finding_add(triage, &(struct finding){ CPU_BOUND_THREAD,
								 NOTABLE,
								 ran,
								 pid,
								 "tsa",
								 "threads",
								 { "profile", .comm = comm },
								 .tool = "asp-profile" });
		finding_name_by_pid(triage, finding);
		finding_say(finding,
			    "Thread %s (%d) ran for %s of %s, and waited for a CPU for %s.", comm,
			    id_at(threads, row, "tid"), PERCENT(fmin(ran, 1)),
			    DURATION(triage->window_ns), PERCENT(queued));
	}
	return triage_has_table(triage, "tsa", "threads");
}
