// SPDX-License-Identifier: MIT
/* Threads that want a CPU and do not get one: a quota, a neighbour, or too much load. */
#include "analyze/triage/rule.h"

#define THROTTLED_TIME 0.1 /* of the window */
#define SATURATED_UTILIZATION 0.9
#define SATURATED_WAITING_PER_CPU 0.25 /* threads */
#define LEADING_TIME 0.5               /* of the window, running, to be named for the load */
#define QUEUED_TIME 0.1                /* of the window */
#define QUEUED_SHARE 0.25              /* of the time in which it wanted a CPU */
#define WAKE_UP_NS 500e3               /* a mean wait below this is the price of waking often, */
#define WAKE_UP_TIME 0.5               /* unless the waits add up to this much of the window */
#define NEIGHBOUR_SHARE 0.5            /* of the waiting, for a neighbour to be named */
#define MANY_PROCESSES 10              /* of one name, to count as one neighbour */

static struct figure throttled_ns(struct check *check, const struct process *p)
{
	return p->ns[THROTTLED];
}

static void find_throttling(struct check *check, const struct window *w)
{
	static const struct wait_rule rule = {
		.model = { WAITING, .code.on_cpu = stack_has_code, .tool = "asp-runqlat --blame" },
		.doing = "held back by a CPU quota",
		.wait_ns = throttled_ns,
		.alone = THROTTLED_TIME,
		.together = THROTTLED_TIME,
	};

	wait_find(check, &rule);
	for_each_finding(f, check) {
		if (above(w->quota.quota_cpus, 0).yes)
			finding_say(f, "The cgroup may use %s CPUs, and ran out in %s of %s.",
				    DECIMAL(w->quota.quota_cpus),
				    NUMBER(w->quota.throttled_periods),
				    NUMBER_OF(w->quota.periods, "period"));
	}
}

const struct rule cpu_throttled_rule = {
	.kind = "cpu-throttled",
	.problem = "CPU throttling",
	.resource = "cpu",
	.run = find_throttling,
	.causes = RULES(&lock_contention_rule, &accept_backlog_rule, &cpu_saturated_rule),
	.spike.states = STATE_BIT(THROTTLED),
};

static struct answer is_saturated(const struct window *w)
{
	return both(
		at_least(w->cpu.utilization, SATURATED_UTILIZATION),
		at_least(ratio(w->run_queues.saturation, w->cpu.cpus), SATURATED_WAITING_PER_CPU));
}

static struct figure queued_share(const struct figure *ns)
{
	return ratio(ns[QUEUED], plus(ns[QUEUED], ns[RUNNING]));
}

static struct answer is_delayed(const struct window *w, const struct figure *ns)
{
	return both(at_least(window_share(w, ns[QUEUED]), QUEUED_TIME),
		    at_least(queued_share(ns), QUEUED_SHARE));
}

static struct figure share_lost(const struct window *w, const struct figure *ns)
{
	return ratio(ns[QUEUED], larger(plus(ns[QUEUED], ns[RUNNING]), w->length_ns));
}

/* Who ran while a process was queued. */
struct holder {
	struct who who; /* with no PID, many processes, under the name that ran most */
	struct figure time_ns;
};

static struct holder top_holder(const struct window *w, struct who victim)
{
	struct holder top = {};

	list_for_each(blame, w->blames) {
		if (blame->holder_pid && exceeds(blame->time_ns, top.time_ns) &&
		    who_owns(w, victim, blame->pid, blame->comm))
			top = (struct holder){ { blame->holder_pid, blame->holder_comm },
					       blame->time_ns };
	}
	return top;
}

/* Only the first of many processes have rows of their own, and they lend their name to the rest. */
static struct holder many_holders(const struct window *w, int victim)
{
	struct holder many = { .time_ns = figure(0) }, namesakes = {};
	struct figure most_ns = {};
	int nr = 0;

	list_for_each(blame, w->blames) {
		if (blame->pid != victim || !strcmp(blame->holder_comm, blame->comm))
			continue;
		if (!strcmp(blame->cause, "others"))
			many.time_ns = plus(many.time_ns, blame->time_ns);
		if (!is_named(blame->holder_comm))
			continue;
		if (!nr || strcmp(namesakes.who.comm, blame->holder_comm) != 0) {
			namesakes = (struct holder){ { 0, blame->holder_comm }, figure(0) };
			nr = 0;
		}
		namesakes.time_ns = plus(namesakes.time_ns, blame->time_ns);
		if (++nr < MANY_PROCESSES)
			continue;
		many.time_ns = plus(many.time_ns,
				    nr > MANY_PROCESSES ? blame->time_ns : namesakes.time_ns);
		if (exceeds(namesakes.time_ns, most_ns)) {
			most_ns = namesakes.time_ns;
			many.who = namesakes.who;
		}
	}
	return many;
}

static bool holds_enough(struct holder holder, const struct process *victim)
{
	return at_least(ratio(holder.time_ns, victim->ns[QUEUED]), NEIGHBOUR_SHARE).yes;
}

/* Who ran for most of the time that @victim was queued. It may be the victim, or nobody. */
static struct holder find_holder(const struct window *w, const struct process *victim)
{
	struct holder holder = top_holder(w, victim->who);

	if (!holds_enough(holder, victim) && victim->who.pid)
		holder = many_holders(w, victim->who.pid);
	return holds_enough(holder, victim) ? holder : (struct holder){};
}

/* Each wake-up takes a little while to get a CPU, even one that is idle. */
static bool only_wakes_often(const struct window *w, const struct process *p)
{
	list_for_each(latency, w->queue_latencies) {
		if (who_owns(w, p->who, latency->pid, latency->comm))
			return both(at_most(latency->mean_ns, WAKE_UP_NS),
				    at_most(window_share(w, p->ns[QUEUED]), WAKE_UP_TIME))
				.yes;
	}
	return false;
}

/* Whether @who has a finding for disks or locks, with a share above @lost. */
static bool gives_way_to_blocking(struct check *check, struct who who, struct figure lost)
{
	static const struct rule *const rules[] = { &disk_wait_rule, &lock_contention_rule };

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		const struct finding *blocked = found_by(check, rules[i], who);

		if (blocked && exceeds(blocked->share, lost))
			return gives_way_to(check, rules[i], who);
	}
	return false;
}

static void add_contention(struct check *check, const struct window *w, const struct process *p,
			   struct holder holder, bool neighbour)
{
	struct finding *f = finding_add(
		check,
		&(struct finding){ WAITING, share_lost(w, p->ns), neighbour ? holder.who : p->who,
				   p->who, "runqlat", "blame",
				   .code.on_cpu = holder.who.comm ? stack_has_code : NULL,
				   .tool = neighbour ? "asp-profile" : "asp-runqlat --blame" });

	if (neighbour && holder.who.pid)
		finding_name(f, "%s delays %s", who_title(holder.who).text, who_title(p->who).text);
	else if (neighbour)
		finding_name(f, "many %s processes delay %s", holder.who.comm,
			     who_title(p->who).text);
	finding_say(f, "In %s, %s waited %s for a CPU and ran for %s.", DURATION(w->length_ns),
		    p->who.comm, DURATION(p->ns[QUEUED]), DURATION(p->ns[RUNNING]));
	if (holder.who.comm)
		finding_say(f, "For %s of that wait, the CPU was running %s%s.",
			    PERCENT(ratio(holder.time_ns, larger(holder.time_ns, p->ns[QUEUED]))),
			    holder.who.pid ? "" : "many processes, chiefly ",
			    neighbour ? holder.who.comm : "its own threads");
	if (w->cpu.utilization.known)
		finding_say(f, "The machine was %s busy.", PERCENT(w->cpu.utilization));
}

static void judge_delay(struct check *check, const struct window *w, const struct process *p)
{
	struct holder holder = find_holder(w, p);
	bool neighbour = holder.who.comm && !who_equals(holder.who, p->who);
	bool wakes_often = only_wakes_often(w, p);
	struct figure lost = wakes_often ? figure(0) : share_lost(w, p->ns);

	/* Where every CPU is busy, everyone waits: only a neighbour outside the target is news. */
	if (is_saturated(w).yes && !(w->target && neighbour && !process_find(w, holder.who))) {
		check->covered_by = &cpu_saturated_rule;
		return;
	}
	/* A process that blocks is queued each time it wakes, and so are the clients it wakes. */
	if ((!neighbour || wakes_often) &&
	    (gives_way_to_blocking(check, p->who, lost) ||
	     (neighbour && gives_way_to_blocking(check, holder.who, lost))))
		return;
	if (holder.who.comm || !wakes_often)
		add_contention(check, w, p, holder, neighbour);
}

static void find_contention(struct check *check, const struct window *w)
{
	check_for_each(check, p, w->processes) {
		/* Whoever runs while a quota holds a process back is no noisy neighbour. */
		if (detects(check, is_delayed(w, p->ns)) &&
		    !gives_way_to(check, &cpu_throttled_rule, p->who))
			judge_delay(check, w, p);
	}
}

const struct rule cpu_contention_rule = {
	.kind = "cpu-contention",
	.problem = "competition for a CPU",
	.resource = "cpu",
	.run = find_contention,
	.causes = RULES(&cpu_bound_thread_rule),
	.spike = { .share = BUSY_SPIKE_SHARE, .states = STATE_BIT(QUEUED) },
};

/* The CPUs that went to processes outside the target, or outside asp's PID namespace. */
static struct figure untraced_cpus(const struct window *w)
{
	return minus(times(w->cpu.utilization, w->cpu.cpus), window_share(w, w->all_ns[RUNNING]));
}

static bool is_mostly_untraced(const struct window *w)
{
	return above(ratio(untraced_cpus(w), times(w->cpu.utilization, w->cpu.cpus)), 0.5).yes;
}

static void say_who_runs(struct finding *f, const struct window *w, const struct process *top)
{
	if (top)
		finding_say(f, "%s used %s CPUs.", top->who.comm,
			    DECIMAL(window_share(w, top->ns[RUNNING])));
	if (is_mostly_untraced(w))
		finding_say(f, "Processes outside %s used %s CPUs.",
			    w->target ? "the target" : "asp's PID namespace",
			    DECIMAL(untraced_cpus(w)));
	if (w->target && w->all_ns[QUEUED].known)
		finding_say(f, "The target waited %s for a CPU.", DURATION(w->all_ns[QUEUED]));
}

static void find_saturation(struct check *check, const struct window *w)
{
	const struct process *top = list_largest(w->processes, ns[RUNNING]);
	struct figure waiting = w->run_queues.saturation;
	struct finding *f, model = { WAITING,
				     ratio(waiting, plus(waiting, w->cpu.cpus)),
				     .collector = "use",
				     .table = "cpu",
				     .code.on_cpu = stack_has_code,
				     .tool = "asp-profile" };

	if (!detects(check, is_saturated(w)) ||
	    gives_way_to(check, &cpu_contention_rule, (struct who){}))
		return;
	if (w->target) {
		model.gravity = is_delayed(w, w->all_ns).yes ? WAITING : NOTABLE;
		model.share = share_lost(w, w->all_ns);
	}
	if (top && model.gravity == WAITING && !is_mostly_untraced(w) &&
	    at_least(window_share(w, top->ns[RUNNING]), LEADING_TIME).yes)
		model.who = top->who;
	else
		top = NULL;
	f = finding_add(check, &model);
	finding_name(f, "the machine's %s%s%s", NUMBER_OF(w->cpu.cpus, "CPU"),
		     top ? ", led by " : "", top ? who_title(top->who).text : "");
	finding_say(f,
		    "The CPUs were %s busy, and on average %s more threads were waiting for one.",
		    PERCENT(w->cpu.utilization), figure_decimals(waiting, 1).text);
	say_who_runs(f, w, top);
}

const struct rule cpu_saturated_rule = {
	.kind = "cpu-saturated",
	.problem = "overloaded CPUs",
	.resource = "cpu",
	.run = find_saturation,
	.spike.share = BUSY_SPIKE_SHARE,
};
