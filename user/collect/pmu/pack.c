// SPDX-License-Identifier: MIT
/*
 * Packs counters into groups, the events of one formula in one group. How many counters are free
 * depends on the hypervisor, the NMI watchdog, profilers and each event's constraints, so every
 * group is tried on the kernel instead of being checked against a number.
 */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "collect/pmu/plan.h"

struct affinity {
	cpu_set_t sets[CPU_MASK_BITS / CPU_SETSIZE];
};

/* A group that is too large may open, and then never run. Pinned, it reads as end of file. */
static int try_at(const struct plan *plan, const struct group *group, const struct group_site *site,
		  struct problem *problem)
{
	struct group_reading reading;
	int fds[MAX_GROUP_SIZE] = {};
	int err = group_open(plan, group, site, fds, problem);

	if (err)
		return err;
	if (ioctl(*fds, PERF_EVENT_IOC_ENABLE, 0) || read(*fds, &reading, sizeof(reading)) <= 0 ||
	    (!site->pinned && reading.enabled_ns && !reading.running_ns))
		err = -ENOSPC;
	group_close(fds, group->nr_members);
	return err;
}

/*
 * A CPU's groups take turns with all but pinned events, so their trial is pinned. A task's groups
 * get only what every event of the CPU leaves, pinned or not, and so does their trial.
 */
static int try_here(const struct plan *plan, const struct group *group, struct problem *problem)
{
	const struct event_part *part = group_event(plan, group)->parts;
	struct group_site site = { .cpu = -1, .pinned = !plan->on_tasks };

	if (part->kind == PMU_UNCORE)
		site = (struct group_site){ .pid = -1,
					    .cpu = cpu_mask_next(&part->cpus, -1),
					    .pinned = true };
	return try_at(plan, group, &site, problem);
}

static bool counts_on_core(const struct plan *plan, const struct group *group, int cpu)
{
	const struct event_part *part = group_event(plan, group)->parts;

	return part->kind == PMU_CORE && cpu_mask_has(&part->cpus, cpu);
}

/* Without the privilege to count a whole CPU, the answer is no. */
static bool lacks_counters(const struct plan *plan, const struct group *group, int cpu)
{
	const struct group_site site = { .pid = -1, .cpu = cpu, .pinned = true };
	struct problem ignored;

	return counts_on_core(plan, group, cpu) && try_at(plan, group, &site, &ignored) == -ENOSPC;
}

/* On a hybrid CPU, a trial shows something only while asp runs on that type of core. */
static int try_group(const struct plan *plan, const struct group *group, struct problem *problem)
{
	const struct event_part *part = group_event(plan, group)->parts;
	struct affinity before, during = {};
	bool moved = false;
	int err;

	if (part->kind == PMU_CORE && plan->machine.nr_cores > 1) {
		cpu_mask_for_each(cpu, &part->cpus)
			CPU_SET_S(cpu, sizeof(during), during.sets);
		moved = !sched_getaffinity(0, sizeof(before), before.sets) &&
			!sched_setaffinity(0, sizeof(during), during.sets);
	}
	err = try_here(plan, group, problem);
	if (moved)
		sched_setaffinity(0, sizeof(before), before.sets);
	cpu_mask_for_each(cpu, &plan->short_of_counters) {
		if (!err && lacks_counters(plan, group, cpu))
			err = -ENOSPC;
	}
	return err;
}

static bool on_same_pmus(const struct event *a, const struct event *b)
{
	for (size_t i = 0; a->nr_parts == b->nr_parts && i < a->nr_parts; i++) {
		if (strcmp(a->parts[i].pmu, b->parts[i].pmu) != 0)
			return false;
	}
	return a->nr_parts == b->nr_parts;
}

static bool join(const struct plan *plan, struct group *group, int index)
{
	const struct counter *counter = &plan->counters[index];

	if (group_position(group, index) != NONE)
		return true;
	if (!group->nr_members && counter->leader != NONE)
		group->members[group->nr_members++] = counter->leader;
	if (group->nr_members == MAX_GROUP_SIZE ||
	    (counter->leader != NONE && counter->leader != *group->members) ||
	    (group->nr_members && !on_same_pmus(group_event(plan, group), &counter->event)))
		return false;
	group->members[group->nr_members++] = index;
	return true;
}

static bool merge(const struct plan *plan, struct group *group, const struct group *other)
{
	for (size_t i = 0; i < other->nr_members; i++) {
		if (!join(plan, group, other->members[i]))
			return false;
	}
	return true;
}

/* Returns the group that takes in @wanted by growing least, or NONE if it fits nowhere. */
static int place(struct plan *plan, const struct group *wanted)
{
	struct problem ignored;

	for (size_t growth = 0; growth <= wanted->nr_members; growth++) {
		for (size_t i = 0; i < plan->nr_groups; i++) {
			struct group grown = plan->groups[i];

			if (!merge(plan, &grown, wanted) ||
			    grown.nr_members != plan->groups[i].nr_members + growth ||
			    (growth && try_group(plan, &grown, &ignored)))
				continue;
			plan->groups[i] = grown;
			return (int)i;
		}
	}
	if (try_group(plan, wanted, &ignored))
		return NONE;
	plan->groups[plan->nr_groups] = *wanted;
	return (int)plan->nr_groups++;
}

/* Where a formula mixes PMUs, it is the core's events that are kept together. */
static void place_metric(struct plan *plan, struct metric *metric)
{
	struct group wanted = {};

	metric->group = NONE;
	for (size_t i = 0; i < metric->formula.nr_events; i++) {
		const struct counter *counter = &plan->counters[metric->counters[i]];

		if (counter->unsupported)
			return;
		if (!wanted.nr_members && counter->leader != NONE)
			join(plan, &wanted, counter->leader);
	}
	for (size_t i = 0; i < metric->formula.nr_events; i++) {
		if (plan->counters[metric->counters[i]].core == metric->core &&
		    !join(plan, &wanted, metric->counters[i]))
			return;
	}
	if (wanted.nr_members)
		metric->group = place(plan, &wanted);
}

/* Alone, a hardware event can use any free counter. The rest cost less to read together. */
static void place_leftover(struct plan *plan, int index)
{
	const struct counter *counter = &plan->counters[index];
	struct group alone = {};

	if (counter->unsupported)
		return;
	for (size_t i = 0; i < plan->nr_groups; i++) {
		if (group_position(&plan->groups[i], index) != NONE)
			return;
	}
	join(plan, &alone, index);
	if ((counter->event.parts->kind != PMU_SOFTWARE && counter->leader == NONE) ||
	    place(plan, &alone) == NONE)
		plan->groups[plan->nr_groups++] = alone;
}

static int check_counter(struct plan *plan, int index, struct problem *problem)
{
	struct counter *counter = &plan->counters[index];
	struct group alone = {};
	int err;

	if (!counter->unsupported && counter->leader != NONE) {
		counter->unsupported = plan->counters[counter->leader].unsupported;
		counter->reason = plan->counters[counter->leader].reason;
	}
	if (counter->unsupported)
		return 0;
	if (!join(plan, &alone, index))
		return problem_set(problem, -EINVAL, "%s and its leader are on different PMUs",
				   counter->name);
	err = try_group(plan, &alone, &counter->reason);
	counter->unsupported = index && perf_is_unsupported(err);
	if (!err || err == -ENOSPC || counter->unsupported)
		return 0;
	return problem_set(problem, err, "cannot count %s: %s", counter->name,
			   counter->reason.text);
}

static void pack(struct plan *plan)
{
	plan->nr_groups = 0;
	place_leftover(plan, 0);
	for (size_t i = 0; i < plan->nr_metrics; i++)
		place_metric(plan, &plan->metrics[i]);
	for (size_t i = 0; i < plan->nr_counters; i++)
		place_leftover(plan, (int)i);
}

bool plan_regroup_for(struct plan *plan, const struct group *group, int cpu)
{
	bool is_led = plan->counters[group->members[group->nr_members - 1]].leader != NONE;

	/* One event, with its leader if it has one, cannot be split. */
	if (group->nr_members <= 1U + is_led || !lacks_counters(plan, group, cpu))
		return false;
	cpu_mask_set(&plan->short_of_counters, cpu);
	pack(plan);
	return true;
}

/* Another program may hold counters on some CPUs only. The largest group speaks for the rest. */
static void fit_to_cpu(struct plan *plan, int cpu)
{
	const struct group *largest = NULL;

	for (const struct group *group = plan->groups; group < plan->groups + plan->nr_groups;
	     group++) {
		if (counts_on_core(plan, group, cpu) &&
		    (!largest || group->nr_members > largest->nr_members))
			largest = group;
	}
	if (largest)
		plan_regroup_for(plan, largest, cpu);
}

int plan_group(struct plan *plan, const struct cpu_mask *cpus, struct problem *problem)
{
	int err = 0;

	plan->groups = calloc(plan->nr_counters + plan->nr_metrics, sizeof(*plan->groups));
	if (!plan->groups)
		return problem_no_memory(problem);
	for (size_t i = 0; !err && i < plan->nr_counters; i++)
		err = check_counter(plan, (int)i, problem);
	if (err)
		return err;
	pack(plan);
	cpu_mask_for_each(cpu, cpus)
		fit_to_cpu(plan, cpu);
	return 0;
}
