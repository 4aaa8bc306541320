// SPDX-License-Identifier: MIT
/* Processes that are not let run at all: stopped by a signal or a debugger, or frozen. */
#include "analyze/triage/rules.h"

static const struct stop {
	const char *frames;
	const char *doing;
} stops[] = {
	{ "do_signal_stop", "stopped by a signal" },
	{ "ptrace_stop", "held by a debugger or tracer" },
	{ "do_freezer_trap,__refrigerator", "frozen with their cgroup" },
	{ "get_signal", "stopped or frozen" }, /* which may have the others inlined */
};

static const struct stop *const any_stop = &stops[ARRAY_SIZE(stops) - 1];

/* get_signal() also dumps core and closes files, so it counts only if it is itself what sleeps. */
static bool sleeps_in(const struct stack *stack, const char *function)
{
	size_t end = stack->depth;

	while (end && list_has("schedule,__schedule,__switch_to", stack->frames[end - 1]->name))
		end--;
	return end && stack->frames[end - 1]->kind == FRAME_KERNEL &&
	       !strcmp(stack->frames[end - 1]->name, function);
}

static const struct stop *stop_of(const struct stack *stack)
{
	for (const struct stop *stop = stops; stop < any_stop; stop++) {
		if (stack_find(stack, FRAME_KERNEL, stop->frames))
			return stop;
	}
	return sleeps_in(stack, any_stop->frames) ? any_stop : NULL;
}

bool stack_is_stopped(const struct stack *stack)
{
	return stop_of(stack);
}

/* The heaviest stacks come first. */
static const struct stop *longest_stop(const struct table *stacks, int pid)
{
	for_each_row(row, stacks) {
		if (id_at(stacks, row, "pid") == pid && stop_of(stack_at(stacks, row)))
			return stop_of(stack_at(stacks, row));
	}
	return any_stop;
}

bool find_stopped(struct triage *triage)
{
	const struct table *stacks = triage_table(triage, "offcpu", "stacks");
	const struct table *processes = triage->processes;

	for_each_row(row, processes) {
		double time = process_time(triage, row, "stopped_ns");
		double share = time / fmax(amount_at(processes, row, "threads"), 1);
		const struct stop *stop;

		/* An editor that someone left suspended is no fault of the machine's. */
		if (!(share >= STOPPED_SHARE) ||
		    !(triage->targeted || amount_at(processes, row, "executing_ns") > 0))
			continue;
		stop = longest_stop(stacks, id_at(processes, row, "pid"));
		wait_add(triage, row,
			 (struct finding){ STOPPED, share >= HALTED_SHARE ? FAILING : WAITING,
					   .collector = "offcpu", .table = "stacks",
					   .path = { "offcpu", .frames = stop->frames },
					   .tool = "asp-offcpu",
					   .glance = "ps -ww -o pid,ppid,stat,comm,cgroup" },
			 time, stop->doing);
	}
	return triage_has_table(triage, "offcpu", "stacks");
}
