// SPDX-License-Identifier: MIT
/*
 * Each process's time by state, summed from its threads and its off-CPU stacks. Short-lived
 * processes are grouped by name, so that 500 runs of cc1 make one finding.
 */
#include <stdlib.h>

#include "analyze/triage/window.h"
#include "model/stack_code.h"

#define SHORT_LIFETIME 0.1 /* of the window */
#define DIGITS "0123456789"

static int compare_who(struct who a, struct who b)
{
	return a.pid || b.pid ? a.pid - b.pid : strcmp(a.comm, b.comm);
}

static int by_who(const void *a, const void *b)
{
	return compare_who(((const struct process *)a)->who, ((const struct process *)b)->who);
}

static bool reasons_are_known(const struct window *w)
{
	list_for_each(wait, w->off_cpu) {
		if (wait->reason == WAIT_UNKNOWN && stack_has_code(wait->frames))
			return false;
	}
	return w->off_cpu.measured;
}

/* asp-tsa measures the rest. */
static bool comes_from_stacks(enum state state)
{
	return state == ON_MOUNT || state == STOPPED;
}

static struct process *add_part(struct window *w, const struct process *blank, struct who who)
{
	struct process *part = &w->processes.items[w->processes.nr++];

	*part = *blank;
	part->who = who;
	return part;
}

static void add_thread(struct window *w, const struct process *blank, const struct thread *thread)
{
	const struct figure *ns = thread->ns;
	struct process *part;

	/* A row with neither stands for threads that did not fit, or are outside the namespace. */
	if (!thread->pid && !is_named(thread->crowd))
		return;
	part = add_part(w, blank, (struct who){ thread->pid, thread->comm });
	part->is_main_thread = thread->pid == thread->tid;
	part->nr_threads = 1;
	for (int state = 0; state < NR_STATES; state++) {
		if (!comes_from_stacks(state))
			part->ns[state] = ns[state];
	}
	part->ns[LIFETIME] = plus(plus(plus(ns[RUNNING], thread->runnable_ns), ns[SWAPPING]),
				  plus(plus(thread->sleeping_ns, ns[ON_LOCK]), thread->idle_ns));
}

static void add_stack(struct window *w, const struct process *blank, const struct code_sample *wait)
{
	struct who who = { wait->pid, wait->comm };

	if (wait->pid && WAIT_BIT(wait->reason) & STOP_REASONS)
		add_part(w, blank, who)->ns[STOPPED] = wait->weight;
	else if (wait->reason == WAIT_MOUNT)
		add_part(w, blank, who)->ns[ON_MOUNT] = wait->weight;
	else if (!w->threads.measured)
		add_part(w, blank, who);
	else if (wait->reason == WAIT_LOCK && stack_takes_java_lock(wait->frames))
		add_part(w, blank, who)->ns[ON_LOCK] = wait->weight; /* asp-tsa took it for idle */
}

static void add_times(struct figure *sum, const struct figure *ns)
{
	for (int state = 0; state < NR_STATES; state++)
		sum[state] = plus(sum[state], ns[state]);
}

/* Leaves one entry for each process. */
static void merge_parts(struct window *w)
{
	struct process *items = w->processes.items, *last = NULL;

	qsort(items, w->processes.nr, sizeof(*items), by_who);
	list_for_each(part, w->processes) {
		if (!last || by_who(last, part)) {
			last = last ? last + 1 : items;
			*last = *part;
			continue;
		}
		if (part->is_main_thread)
			last->who = part->who;
		last->nr_threads += part->nr_threads;
		add_times(last->ns, part->ns);
	}
	w->processes.nr = last ? last - items + 1 : 0;
}

/* The process keeps an entry, for the findings that go by its PID. */
static void group_if_short_lived(struct window *w, const struct process *blank, struct process *p)
{
	struct figure lifetime = window_share(w, p->ns[LIFETIME]);
	struct process *group;

	if (!p->who.pid || !above(lifetime, 0).yes || !at_least(lifetime, SHORT_LIFETIME).no)
		return;
	group = add_part(w, blank, (struct who){ 0, p->who.comm });
	for (int state = 0; state < NR_STATES; state++) {
		if (state == STOPPED)
			continue;
		group->ns[state] = p->ns[state];
		p->ns[state] = blank->ns[state];
	}
	p->is_short_lived = true;
}

void processes_gather(struct window *w)
{
	bool has_reasons = reasons_are_known(w);
	struct process blank = {};

	for (int state = 0; state < NR_STATES; state++) {
		if (comes_from_stacks(state) ? has_reasons : w->threads.measured)
			w->all_ns[state] = blank.ns[state] = figure(0);
	}
	w->processes.items = window_alloc(w, 2 * (w->threads.nr + w->off_cpu.nr), sizeof(blank));
	if (!w->processes.items)
		return;
	list_for_each(thread, w->threads)
		add_thread(w, &blank, thread);
	list_for_each(wait, w->off_cpu)
		add_stack(w, &blank, wait);
	merge_parts(w);
	for (size_t i = 0, nr = w->processes.nr; i < nr; i++)
		group_if_short_lived(w, &blank, &w->processes.items[i]);
	merge_parts(w);
	list_for_each(p, w->processes)
		add_times(w->all_ns, p->ns);
	w->processes.measured = w->processes.nr;
	if (!w->processes.measured)
		memset(w->all_ns, 0, sizeof(w->all_ns));
}

const struct process *process_find(const struct window *w, struct who who)
{
	struct process key = { .who = who };

	return who.comm ? bsearch(&key, w->processes.items, w->processes.nr, sizeof(key), by_who)
			: NULL;
}

bool who_owns(const struct window *w, struct who who, int pid, const char *comm)
{
	const struct process *owner;

	if (who.pid)
		return who.pid == pid;
	if (!who.comm || strcmp(who.comm, comm) != 0)
		return false;
	owner = process_find(w, (struct who){ pid, comm });
	return !pid || (owner && owner->is_short_lived);
}

struct who who_is(const struct window *w, int pid, const char *comm)
{
	struct who who = { pid, pid ? comm : NULL };
	const struct process *process = process_find(w, who);

	return process ? process->who : who;
}

bool who_equals(struct who a, struct who b)
{
	return a.comm && b.comm && !compare_who(a, b);
}

bool who_is_like(struct who a, struct who b)
{
	const char *x = a.comm, *y = b.comm;

	for (; x && y; x++, y++) {
		x += strspn(x, DIGITS);
		y += strspn(y, DIGITS);
		if (!*x || *x != *y)
			return *x == *y;
	}
	return false;
}

const struct contained_process *who_container(const struct window *w, struct who who)
{
	const struct contained_process *found = NULL;

	list_for_each(process, w->contained) {
		if (!who.pid || process->pid != who.pid)
			continue;
		if (found)
			return NULL;
		found = process;
	}
	return found;
}

struct title who_title(struct who who)
{
	struct title title;

	if (who.pid)
		snprintf(title.text, sizeof(title.text), "%s (%d)", who.comm, who.pid);
	else
		snprintf(title.text, sizeof(title.text), "short-lived %s processes", who.comm);
	return title;
}
