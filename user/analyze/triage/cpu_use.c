// SPDX-License-Identifier: MIT
/* How busy processes use the CPU that they get. */
#include "analyze/triage/rule.h"

#define BUSY_TIME 0.5     /* of the window, running, before it matters how the CPU is used */
#define BOUND_TIME 0.9    /* of the window, for one thread running or queued */
#define KERNEL_SHARE 0.3  /* of the time running; entering the kernel may count as user time */
#define SYSCALL_SHARE 0.3 /* of the samples */
#define STALLED_IPC 0.7   /* at most, together with STALLED_SHARE */
#define STALLED_SHARE 0.5 /* of cycles */
#define STALLED_IPC_ALONE 0.4
#define COUNTED_SHARE 0.5 /* of the CPU time that the counters saw, that a target has to have */

#define SYSCALL_FRAMES "__x64_sys_,__arm64_sys_,__se_sys_,__do_sys_,ksys_"

static bool is_in_syscall(const struct stack *stack)
{
	return stack_find(stack, FRAME_KERNEL, "do_syscall_64,el0_svc," SYSCALL_FRAMES);
}

/* The share of a process's samples that are in system calls. */
static struct figure syscall_share(const struct window *w, struct who who,
				   const struct frame **hottest)
{
	struct figure all = figure(0), inside = figure(0);

	list_for_each(sample, w->on_cpu) {
		if (!who_owns(w, who, sample->pid, sample->comm) || !stack_has_code(sample->frames))
			continue;
		if (stack_find(sample->frames, FRAME_KERNEL, "[kernel]"))
			return (struct figure){};
		all = plus(all, sample->weight);
		if (is_in_syscall(sample->frames))
			inside = plus(inside, sample->weight);
		*hottest = *hottest ?: stack_find(sample->frames, FRAME_KERNEL, SYSCALL_FRAMES);
	}
	return ratio(inside, all);
}

static void find_heavy_syscalls(struct check *check, const struct window *w)
{
	check_for_each(check, p, w->processes) {
		struct figure cpus = window_share(w, p->ns[RUNNING]), sampled;
		struct figure kernel = ratio(p->ns[IN_KERNEL], p->ns[RUNNING]);
		const struct frame *hottest = NULL;
		struct finding *f;

		if (!detects(check,
			     both(at_least(cpus, BUSY_TIME), at_least(kernel, KERNEL_SHARE))))
			continue;
		/* Page faults and kernel threads have system time too. */
		sampled = syscall_share(w, p->who, &hottest);
		if (at_least(sampled, SYSCALL_SHARE).no)
			continue;
		/* Where a disk holds the load back, fewer calls help nobody with CPU to spare. */
		if (at_least(cpus, BOUND_TIME).no &&
		    gives_way_to(check, &disk_wait_rule, (struct who){}))
			continue;
		f = finding_add(check,
				&(struct finding){ NOTABLE, cpus, p->who, .collector = "profile",
						   .table = "stacks", .code.on_cpu = is_in_syscall,
						   .tool = "asp-syscalls" });
		finding_say(f, "It used %s CPUs, %s of that in the kernel.", DECIMAL(cpus),
			    PERCENT(kernel));
		if (hottest && sampled.known)
			finding_say(f, "System calls took %s of its CPU time, led by %s().",
				    PERCENT(sampled),
				    strstr(hottest->name, "sys_") + strlen("sys_"));
	}
}

const struct rule syscall_heavy_rule = {
	.kind = "syscall-heavy",
	.problem = "heavy system calls",
	.resource = "cpu",
	.run = find_heavy_syscalls,
	.causes = RULES(&cpu_bound_thread_rule),
	.needs_own_cause = true,
};

static void find_stalls(struct check *check, const struct window *w)
{
	const struct process *top = list_largest(w->processes, ns[RUNNING]);
	struct figure stalls = larger(w->frontend_stalls, w->backend_stalls), cpus;
	struct figure traced = ratio(window_share(w, w->all_ns[RUNNING]), w->counted_cpus);
	struct answer slow = at_most(w->ipc, stalls.known ? STALLED_IPC : STALLED_IPC_ALONE);
	struct finding *f;

	/* The counters may be the whole machine's, and say little of a small target. */
	if (!top || !w->ipc.known || (w->target && at_least(traced, COUNTED_SHARE).no))
		return;
	if (stalls.known)
		slow = both(slow, at_least(stalls, STALLED_SHARE));
	cpus = window_share(w, top->ns[RUNNING]);
	if (!detects(check, both(slow, at_least(cpus, BUSY_TIME))))
		return;
	f = finding_add(check, &(struct finding){ NOTABLE, larger(stalls, figure(STALLED_SHARE)),
						  top->who, .collector = "pmu", .table = "metrics",
						  .code.on_cpu = stack_has_code,
						  .tool = "asp-pmu --topdown" });
	finding_say(f, "The CPUs ran only %s instructions a cycle", DECIMAL(w->ipc));
	if (stalls.known)
		finding_say(f, ", and in %s of cycles were waiting for %s", PERCENT(stalls),
			    exceeds(w->frontend_stalls, w->backend_stalls)
				    ? "instructions (the front end)"
				    : "data or results (the back end)");
	finding_say(f, ". This is the busiest process, at %s CPUs.", DECIMAL(cpus));
}

const struct rule pipeline_stalls_rule = {
	.kind = "pipeline-stalls",
	.problem = "CPU pipeline stalls",
	.resource = "cpu",
	.run = find_stalls,
	.causes = RULES(&cpu_bound_thread_rule),
};

static void find_bound_threads(struct check *check, const struct window *w)
{
	const struct finding *overload = found_by(check, &cpu_saturated_rule, (struct who){});

	check_for_each(check, thread, w->threads) {
		struct figure ran = window_share(w, thread->ns[RUNNING]);
		struct figure queued = window_share(w, thread->ns[QUEUED]);
		struct who who = who_is(w, thread->pid, thread->comm);
		bool starved = at_least(ran, BUSY_TIME).no;
		struct finding *f;

		if (!thread->tid || !detects(check, at_least(plus(ran, queued), BOUND_TIME)))
			continue;
		if (starved || (overload && who_is_like(overload->who, who))) {
			gives_way_to(check, overload ? &cpu_saturated_rule : &cpu_contention_rule,
				     (struct who){});
			continue;
		}
		f = finding_add(check,
				&(struct finding){ NOTABLE, ran, who, .collector = "tsa",
						   .table = "threads",
						   .code = { stack_has_code, .comm = thread->comm },
						   .tool = "asp-profile" });
		finding_say(
			f,
			"Thread %s (%d) hardly rests: of %s, it ran for %s and waited for a CPU for %s.",
			thread->comm, thread->tid, DURATION(w->length_ns),
			PERCENT(above(ran, 1).yes ? figure(1) : ran), PERCENT(queued));
	}
}

const struct rule cpu_bound_thread_rule = {
	.kind = "cpu-bound-thread",
	.problem = "CPU-bound threads",
	.resource = "cpu",
	.run = find_bound_threads,
	.needs_own_cause = true,
};
