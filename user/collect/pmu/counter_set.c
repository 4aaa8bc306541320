// SPDX-License-Identifier: MIT
#include "collect/pmu/counter_set.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_TRIES 100

/* One open group. Those of a CPU are together, the clock group first. */
struct slot {
	size_t group;
	int cpu, socket;
	int fds[MAX_GROUP_SIZE];
	size_t nr_fds;
	struct group_reading last;
	uint64_t idle_ns;
	bool starved; /* it did not run between the last two readings */
};

static int open_slot(struct counter_set *set, const struct counter_set_scope *scope, size_t index,
		     const struct group_site *site, struct problem *problem)
{
	const struct plan *plan = scope->plan;
	const struct group *group = &plan->groups[index];
	struct slot *slot = reallocarray(set->slots, set->nr_slots + 1, sizeof(*slot));
	int err;

	if (!slot)
		return problem_no_memory(problem);
	set->slots = slot;
	slot += set->nr_slots;
	*slot = (struct slot){ index, site->cpu, NONE, .nr_fds = group->nr_members };
	if (scope->by_socket)
		slot->socket = machine_socket_of(&plan->machine, site->cpu);
	err = group_open(plan, group, site, slot->fds, problem);
	set->nr_slots += !err;
	return err;
}

static int open_on_cpu(struct counter_set *set, const struct counter_set_scope *scope, int cpu,
		       struct problem *problem)
{
	const struct plan *plan = scope->plan;
	struct group_site site = set->site;
	int err = 0;

	site.cpu = cpu;
	for (size_t i = 0; i < plan->nr_groups; i++) {
		const struct event *event = group_event(plan, &plan->groups[i]);

		if ((event->parts->kind == PMU_UNCORE) != (set->kind == COUNT_UNCORE))
			continue;
		for (site.part = 0; !err && site.part < event->nr_parts; site.part++) {
			if (cpu == -1 || cpu_mask_has(&event->parts[site.part].cpus, cpu))
				err = open_slot(set, scope, i, &site, problem);
		}
	}
	return err;
}

int counter_set_open(struct counter_set *set, const struct counter_set_scope *scope,
		     struct problem *problem)
{
	const struct cpu_mask *cpus =
		set->kind == COUNT_UNCORE ? &scope->plan->machine.online : &scope->cpus;
	int err = 0;

	if (set->kind == COUNT_THREAD && !scope->per_cpu) {
		err = open_on_cpu(set, scope, -1, problem);
	} else {
		cpu_mask_for_each(cpu, cpus)
			err = err ?: open_on_cpu(set, scope, cpu, problem);
	}
	if (err)
		counter_set_close(set);
	return err;
}

void counter_set_close(struct counter_set *set)
{
	for (size_t i = 0; i < set->nr_slots; i++)
		group_close(set->slots[i].fds, set->slots[i].nr_fds);
	free(set->slots);
	set->slots = NULL;
	set->nr_slots = 0;
}

void counter_set_enable(struct counter_set *set, const struct counter_set_scope *scope)
{
	for (size_t i = 0; !set->site.on_exec && i < set->nr_slots; i++) {
		struct slot *slot = &set->slots[i];

		if (set->kind == COUNT_CPUS)
			slot->idle_ns = scope->idle_ns[slot->cpu];
		ioctl(*slot->fds, PERF_EVENT_IOC_ENABLE, 0);
	}
}

void counter_set_disable(const struct counter_set *set)
{
	for (size_t i = 0; i < set->nr_slots; i++)
		ioctl(*set->slots[i].fds, PERF_EVENT_IOC_DISABLE, 0);
}

static bool read_change(struct slot *slot, struct group_reading *change)
{
	struct group_reading now = {};
	ssize_t size;

	/* The kernel says ECHILD while a task that inherited the group is being born or dying. */
	for (int tries = 1; (size = read(*slot->fds, &now, sizeof(now))) < 0; tries++) {
		if (errno != ECHILD || tries == READ_TRIES)
			break;
		usleep(tries);
	}
	if (size <= 0 || now.nr_values != slot->nr_fds)
		return false;
	*change = now;
	change->enabled_ns -= MIN(slot->last.enabled_ns, now.enabled_ns);
	change->running_ns -= MIN(slot->last.running_ns, now.running_ns);
	/* Intel's top-down counts are estimates, and can step back. */
	for (size_t i = 0; i < slot->nr_fds; i++)
		change->values[i] -= MIN(slot->last.values[i], now.values[i]);
	slot->last = now;
	slot->starved = change->enabled_ns && !change->running_ns;
	return true;
}

/*
 * A thread's counter on one CPU stays "enabled" while the thread runs on another, which would
 * pass for multiplexing. The clock group, which always runs, shows how long that was. It is read
 * a moment apart, so there are two estimates, each exact if the thread was not moving.
 */
static void discount_time_elsewhere(struct group_reading *change, const struct group_reading *clock)
{
	uint64_t elsewhere = clock->enabled_ns - MIN(clock->running_ns, clock->enabled_ns);
	uint64_t here = change->enabled_ns - MIN(elsewhere, change->enabled_ns);

	change->enabled_ns = MAX(change->running_ns, MIN(here, clock->running_ns));
}

static struct row *row_of(const struct counter_set *set, const struct slot *slot,
			  struct counter_set_scope *scope)
{
	bool is_thread = set->kind == COUNT_THREAD;
	const struct row_key key = {
		.pid = is_thread && scope->by_pid ? set->process : NONE,
		.tid = is_thread && scope->by_tid ? set->site.pid : NONE,
		.socket = slot->socket,
		.cpu = set->kind != COUNT_UNCORE && scope->by_cpu ? slot->cpu : NONE,
	};
	struct row *row = rows_get(&scope->rows, scope->plan, &key);

	if (row && (!*row->comm || set->site.pid == set->process))
		memcpy(row->comm, set->comm, sizeof(row->comm));
	return row;
}

static void add_cpu_time(const struct counter_set *set, struct slot *slot,
			 const struct counter_set_scope *scope, struct row *row,
			 uint64_t running_ns)
{
	const struct machine *machine = &scope->plan->machine;
	size_t core = machine->nr_cores - 1;

	while (core && !cpu_mask_has(&machine->cores[core].pmu.cpus, slot->cpu))
		core--;
	row->on_core[core] = true;
	row->cpu_ns[core] += (double)running_ns;
	if (set->kind != COUNT_CPUS)
		return;
	row->cpu_ns[core] -= (double)scope->idle_ns[slot->cpu] - (double)slot->idle_ns;
	row->nr_ticks++;
	slot->idle_ns = scope->idle_ns[slot->cpu];
}

int counter_set_read(struct counter_set *set, struct counter_set_scope *scope)
{
	const struct plan *plan = scope->plan;
	struct group_reading change, clock = {};

	for (size_t i = 0; i < set->nr_slots; i++) {
		struct slot *slot = &set->slots[i];
		struct row *row = row_of(set, slot, scope);

		if (!row)
			return -ENOMEM;
		if (!read_change(slot, &change)) {
			scope->failed_reads++;
			continue;
		}
		if (slot->group == CLOCK_GROUP) {
			clock = change;
			add_cpu_time(set, slot, scope, row, change.running_ns);
		}
		if (group_event(plan, &plan->groups[slot->group])->parts->kind == PMU_SOFTWARE)
			change.enabled_ns = change.running_ns;
		else if (set->kind == COUNT_THREAD && scope->per_cpu)
			discount_time_elsewhere(&change, &clock);
		tally_add(&row->tallies[slot->group], &change);
	}
	return 0;
}

bool counter_set_regroup(const struct counter_set *set, const struct counter_set_scope *scope)
{
	for (size_t i = 0; set->kind == COUNT_CPUS && i < set->nr_slots; i++) {
		const struct slot *slot = &set->slots[i];

		if (slot->starved &&
		    plan_regroup_for(scope->plan, &scope->plan->groups[slot->group], slot->cpu))
			return true;
	}
	return false;
}

int counter_set_read_idle(struct counter_set_scope *scope)
{
	enum {
		IDLE = 3,
		IOWAIT
	};
	uint64_t tick_ns = NSEC_PER_SEC / sysconf(_SC_CLK_TCK);
	FILE *file = fopen("/proc/stat", "re");
	char line[512], *at;

	if (!file)
		return -errno;
	while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3)) {
		unsigned long cpu = strtoul(line + 3, &at, 10);
		uint64_t fields[IOWAIT + 1];

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strtoull(at, &at, 10);
		if (line[3] != ' ' && cpu < CPU_MASK_BITS)
			scope->idle_ns[cpu] = (fields[IDLE] + fields[IOWAIT]) * tick_ns;
	}
	fclose(file);
	return 0;
}
