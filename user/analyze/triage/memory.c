// SPDX-License-Identifier: MIT
/* Memory that is short, that keeps growing, or that is far from its CPU. */
#include "analyze/triage/rule.h"

#define STALL_SHARE 0.1 /* of the time, by PSI's "some" */
#define PAGING_TIME 0.1 /* of the window */
#define CGROUP_SHARE 0.9
#define GROWTH_BYTES (8 * MIB)
#define GROWTH_BYTES_PER_SECOND MIB
#define LATE_GROWTH_SHARE 0.5 /* of the mean rate, in the last third of the window */
#define FREED_SHARE 0.25      /* of the growth, given back in other intervals */
#define FREED_OF_TAKEN 0.5    /* of what a function took; under 1, since that is sampled */
#define WARM_UP_NS 600e9
#define REMOTE_SHARE 0.3
#define REMOTE_PAGES_PER_SECOND 1000

/* Without PSI, all that is known is that tasks cannot stall while nothing is being reclaimed. */
static struct answer tasks_stall(const struct window *w)
{
	if (w->memory_stalls.known)
		return at_least(w->memory_stalls, STALL_SHARE);
	return (struct answer){ .no = above(w->pages_scanned, 0).no };
}

static void say_shortage(struct finding *f, const struct window *w, struct figure kills)
{
	if (w->memory.available_bytes.known)
		finding_say(f, "The machine has %s of %s available.",
			    BYTES(w->memory.available_bytes), BYTES(w->memory.total_bytes));
	if (above(w->memory_stalls, 0).yes)
		finding_say(f, "Tasks were stalled for lack of memory %s of the time.",
			    PERCENT(w->memory_stalls));
	if (above(w->cgroup.limit_hits, 0).yes)
		finding_say(f, "The cgroup hit its limit of %s %s.", BYTES(w->cgroup.limit_bytes),
			    NUMBER_OF(w->cgroup.limit_hits, "time"));
	if (above(kills, 0).yes)
		finding_say(f, "The out-of-memory killer struck %s.", NUMBER_OF(kills, "time"));
}

static void find_shortage(struct check *check, const struct window *w)
{
	const struct cgroup_memory *cgroup = &w->cgroup;
	struct figure kills = larger(w->memory.oom_kills, cgroup->oom_kills);
	bool stalls = detects(check, tasks_stall(w)), killed = detects(check, above(kills, 0));
	bool hits_limit = above(cgroup->limit_hits, 0).yes;
	bool at_limit =
		hits_limit &&
		at_least(ratio(cgroup->working_set_bytes, cgroup->limit_bytes), CGROUP_SHARE).yes;
	struct finding *f, model = { killed ? FAILING : WAITING, w->memory_stalls,
				     .code.reasons = WAIT_BIT(WAIT_SWAP) | WAIT_BIT(WAIT_PAGE_IN),
				     .tool = "asp-offcpu --state io" };

	list_for_each(p, w->processes) {
		struct figure paging_ns = plus(p->ns[SWAPPING], p->ns[PAGING_IN]);
		/* Without a shortage, paging in a mapped file is just a way to read it. */
		struct figure forced_ns = stalls || hits_limit ? paging_ns : p->ns[SWAPPING];

		if (at_least(window_share(w, forced_ns), PAGING_TIME).yes)
			say_shortage(wait_add(check, p, model, paging_ns,
					      "waiting for memory to be read back in"),
				     w, kills);
	}
	if (check->findings || !(stalls || at_limit || killed))
		return;
	model.collector = "use";
	model.table = at_limit ? "cgroup_memory" : "memory";
	model.tool = at_limit ? "asp-use --detail --duration 10 --cgroup" : "asp-use --detail";
	model.operand = at_limit ? cgroup->cgroup : NULL;
	f = finding_add(check, &model);
	finding_name(f, "%s", at_limit ? cgroup->cgroup : "the machine");
	say_shortage(f, w, kills);
}

const struct rule memory_pressure_rule = {
	.kind = "memory-pressure",
	.problem = "memory shortage",
	.resource = "memory",
	.run = find_shortage,
	.causes = RULES(&lock_contention_rule, &accept_backlog_rule, &disk_wait_rule),
	.spike.states = STATE_BIT(SWAPPING) | STATE_BIT(PAGING_IN),
};

static bool touches_new_memory(const struct stack *stack)
{
	return stack_find(stack, FRAME_KERNEL, "page_fault,mm_fault") &&
	       !stack_find(stack, FRAME_KERNEL, "filemap_,shmem_");
}

/* A heap that levels off, or that a garbage collector shrinks again, is no leak. */
static struct answer keeps_growing(const struct window *w, const struct process_usage *p)
{
	const struct trend *trend = &p->anon_trend;
	struct figure growth = p->anon_growth_bytes;
	struct figure late = ratio(figure(trend->last_third), times(growth, w->last_third));
	struct answer is_much = both(at_least(growth, GROWTH_BYTES),
				     at_least(per_second(w, growth), GROWTH_BYTES_PER_SECOND));
	struct answer lasts = both(at_least(late, LATE_GROWTH_SHARE),
				   at_most(ratio(figure(-trend->below_zero), growth), FREED_SHARE));

	return both(both(is_much, lasts), is_steady(w, trend));
}

/*
 * A new runtime touches more and more of a heap that it has already mapped. Until it has had time
 * to fill that, only a process that also keeps mapping more is known to grow.
 */
static struct answer is_past_warm_up(const struct window *w, const struct process_usage *p)
{
	return (struct answer){ .yes = !at_most(p->age_ns, WARM_UP_NS).yes ||
				       is_steady(w, &p->data_trend).yes };
}

/*
 * The stacks show who took memory, and not who gave it back. So a function is named only if it took
 * far more than all that was given back, or else a busy buffer would get the blame for a slow leak.
 */
static void name_growing_code(struct finding *f, const struct window *w,
			      const struct process_usage *p)
{
	struct figure taken = figure(0), freed;
	struct code_weight top;

	list_for_each(sample, w->growth) {
		if (who_owns(w, f->who, sample->pid, sample->comm))
			taken = plus(taken, sample->weight);
	}
	f->code = (struct code_query){ .growth = true, .by_caller = true };
	top = finding_weigh_code(w, f);
	freed = minus(taken, p->anon_growth_bytes);
	if (!top.stack)
		return;
	if (above(freed, FREED_OF_TAKEN * top.weight).yes) {
		f->code = (struct code_query){};
		finding_say(f, "It also took and gave back %s, which hides the code that grows.",
			    BYTES(freed));
		return;
	}
	f->collector = "growth";
	f->table = "stacks";
	finding_say(f, "%s of the new memory was first used by %s.",
		    PERCENT(ratio(figure(top.weight), taken)), stack_caller(top.stack)->name);
}

static void find_growth(struct check *check, const struct window *w)
{
	if (w->nr_intervals < TRIAGE_MIN_INTERVALS)
		return;
	check_for_each(check, p, w->usages) {
		struct figure hourly = times(per_second(w, p->anon_growth_bytes), figure(3600));
		struct finding *f;

		if (!detects(check, both(keeps_growing(w, p), is_past_warm_up(w, p))))
			continue;
		/* It is as bad as can be if an hour of it would take all that is left. */
		f = finding_add(check, &(struct finding){ NOTABLE,
							  ratio(hourly, w->memory.available_bytes),
							  { p->pid, p->comm },
							  .collector = "use",
							  .table = "processes",
							  .code.on_cpu = touches_new_memory,
							  .tool = "asp-alloc --leaks --lines" });
		finding_say(
			f,
			"Its memory grew steadily, by %s in %s, and is not levelling off. It now uses %s.",
			BYTES(p->anon_growth_bytes), DURATION(w->length_ns), BYTES(p->rss_bytes));
		if (w->growth.measured)
			name_growing_code(f, w, p);
		if (w->memory.available_bytes.known)
			finding_say(f, "The machine has %s available.",
				    BYTES(w->memory.available_bytes));
	}
}

const struct rule memory_growth_rule = {
	.kind = "memory-growth",
	.problem = "memory growth",
	.run = find_growth,
};

static void find_remote_memory(struct check *check, const struct window *w)
{
	const struct numa_node *worst = list_largest(w->nodes, remote_pages);
	struct figure remote = figure(0), local = figure(0), share;
	struct finding *f;

	list_for_each(node, w->nodes) {
		remote = plus(remote, node->remote_pages);
		local = plus(local, node->local_pages);
	}
	share = ratio(remote, plus(remote, local));
	if (!worst ||
	    !detects(check, both(at_least(share, REMOTE_SHARE),
				 at_least(per_second(w, remote), REMOTE_PAGES_PER_SECOND))))
		return;
	f = finding_add(check, &(struct finding){ NOTABLE, share, .collector = "use",
						  .table = "nodes", .tool = "asp-use --detail" });
	finding_name(f, "node %d", worst->node);
	finding_say(
		f,
		"%s of new pages, %s a second, came from a NUMA node other than the CPU's own; this node gave the most.",
		PERCENT(share), NUMBER(per_second(w, remote)));
}

const struct rule numa_remote_rule = {
	.kind = "numa-remote",
	.problem = "remote NUMA memory",
	.run = find_remote_memory,
};
