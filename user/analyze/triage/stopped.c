// SPDX-License-Identifier: MIT
/* Processes that are not let run at all: stopped by a signal or a debugger, or frozen. */
#include "analyze/triage/rule.h"

#define STOPPED_SHARE 0.1 /* of the window, for the mean thread */
#define HALTED_SHARE 0.9  /* from here, it counts as failing */

static const char *const stops[NR_WAIT_REASONS] = {
	[WAIT_STOPPED] = "stopped by a signal",
	[WAIT_TRACED] = "held by a debugger or tracer",
	[WAIT_FROZEN] = "frozen with their cgroup",
	[WAIT_HALTED] = "stopped or frozen",
};

static const char *longest_stop(const struct window *w, int pid)
{
	list_for_each(wait, w->off_cpu) {
		if (wait->pid == pid && stops[wait->reason])
			return stops[wait->reason];
	}
	return "stopped";
}

/* In a whole second of a stop nothing runs, so that takes a look at the second before. */
static struct answer ran_lately(const struct check *check, const struct process *p)
{
	struct triage *before = check->triage->before;
	const struct process *earlier = before ? process_find(&before->window, p->who) : NULL;

	if (earlier &&
	    (above(earlier->ns[RUNNING], 0).yes || found_by(before->checks, check->rule, p->who)))
		return (struct answer){ .yes = true };
	return above(p->ns[RUNNING], 0);
}

static void find_stopped(struct check *check, const struct window *w)
{
	check_for_each(check, p, w->processes) {
		struct figure share =
			ratio(window_share(w, p->ns[STOPPED]), figure(p->nr_threads ?: 1));
		struct answer stopped = at_least(share, STOPPED_SHARE);
		struct finding model = { at_least(share, HALTED_SHARE).yes ? FAILING : WAITING,
					 .collector = "offcpu",
					 .table = "stacks",
					 .code.reasons = STOP_REASONS,
					 .tool = "asp-offcpu",
					 .system_tool = "ps -ww -o pid,ppid,stat,comm,cgroup" };

		/* An editor that someone left suspended is no fault of the machine's. */
		if (!detects(check, w->target ? stopped : both(stopped, ran_lately(check, p))))
			continue;
		model.variant = longest_stop(w, p->who.pid);
		wait_add(check, p, model, p->ns[STOPPED], model.variant);
	}
}

const struct rule stopped_rule = {
	.kind = "stopped",
	.problem = "stopped processes",
	.run = find_stopped,
	.causes = RULES(&lock_contention_rule, &accept_backlog_rule),
	.spike.states = STATE_BIT(STOPPED),
};
