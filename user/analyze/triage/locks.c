// SPDX-License-Identifier: MIT
/* Threads that wait for each other's locks, for a while or for ever. */
#include "analyze/triage/rule.h"

#define LOCK_TIME 0.25    /* of the window, for one process */
#define ALL_LOCK_TIME 0.5 /* for all together */
#define LOCK_SHARE 0.2    /* of the time running, queued or waiting for a lock */
#define MAX_LINKS_SAID 3

static void say_cycle(struct finding *f, const struct window *w, int cycle)
{
	int links = 0;

	list_for_each(link, w->deadlock_links) {
		if (link->cycle == cycle && ++links <= MAX_LINKS_SAID)
			finding_say(f,
				    links > 1 ? "; %s (%d) waits for one held by %s (%d)"
					      : "Thread %s (%d) waits for a mutex held by %s (%d)",
				    link->comm, link->tid, link->holder_comm, link->holder_tid);
	}
	finding_say(f, ". This cycle of %s can never go on.", COUNTED(links, "thread"));
}

static void find_deadlocks(struct check *check, const struct window *w)
{
	int cycle = -1;

	check_for_each(check, link, w->deadlock_links) {
		struct finding model = { FAILING,
					 figure(1),
					 who_is(w, link->pid, link->comm),
					 .collector = "tsa",
					 .table = "deadlocks",
					 .code = { .reasons = WAIT_BIT(WAIT_LOCK),
						   .comm = link->comm },
					 .tool = "asp-offcpu" };

		if (link->pid && link->cycle != cycle)
			say_cycle(finding_add(check, &model), w, link->cycle);
		cycle = link->cycle;
	}
}

const struct rule deadlock_rule = {
	.kind = "deadlock",
	.problem = "deadlocks",
	.resource = "locks",
	.run = find_deadlocks,
	.causes = RULES(&accept_backlog_rule, &fd_limit_rule),
	.differs_by_code = true,
};

static void say_lock(struct finding *f, const struct lock *lock)
{
	bool on_file = list_has("flock,posix,ofd", lock->type);

	if (!strcmp(lock->type, "kernel")) {
		finding_say(f, "Locks inside the kernel account for %s.", DURATION(lock->wait_ns));
		return;
	}
	finding_say(f, "The lock %s%s accounts for %s", on_file ? "on the file " : "", lock->name,
		    DURATION(lock->wait_ns));
	if (lock->holder_tid)
		finding_say(f, ", and was held by %s %s (%d)", on_file ? "process" : "thread",
			    lock->holder_comm, lock->holder_tid);
	finding_say(f, ".");
}

/* The locks that were waited for longest come first. */
static void say_top_lock(struct finding *f, const struct window *w)
{
	list_for_each(lock, w->locks) {
		if (lock->pid && lock->pid == f->who.pid) {
			say_lock(f, lock);
			return;
		}
	}
}

/* 0 if the process mostly works, or is deadlocked. */
static struct figure contended_ns(struct check *check, const struct process *p)
{
	struct figure active_ns = plus(p->ns[ON_LOCK], plus(p->ns[RUNNING], p->ns[QUEUED]));

	if (gives_way_to(check, &deadlock_rule, p->who) ||
	    at_least(ratio(p->ns[ON_LOCK], active_ns), LOCK_SHARE).no)
		return figure(0);
	return p->ns[ON_LOCK];
}

static void find_lock_contention(struct check *check, const struct window *w)
{
	static const struct wait_rule rule = {
		.model = { WAITING, .code.reasons = WAIT_BIT(WAIT_LOCK),
			   .tool = "asp-offcpu --wakers" },
		.doing = "waiting for locks",
		.wait_ns = contended_ns,
		.alone = LOCK_TIME,
		.together = ALL_LOCK_TIME,
	};

	wait_find(check, &rule);
	for_each_finding(f, check)
		say_top_lock(f, w);
}

const struct rule lock_contention_rule = {
	.kind = "lock-contention",
	.problem = "lock contention",
	.resource = "locks",
	.run = find_lock_contention,
	.causes = RULES(&accept_backlog_rule),
	.needs_own_cause = true,
	.differs_by_code = true,
	.spike.states = STATE_BIT(ON_LOCK),
};
