// SPDX-License-Identifier: MIT
#include "collect/tsa/threads.h"

#include <errno.h>
#include <math.h>

#define MAX_BRIEF_APART 2000
#define MAX_PROCESS_SUMS 1000
#define MAX_SUMS 2000
/* A thread is brief if it lived for less than one part in this many of the interval so far. */
#define BRIEF_PARTS 10

/* With no tick in the interval, goes by the thread's life; with none at all, it is user time. */
static double system_share(const struct thread_summary *summary)
{
	double user = (double)summary->times.states.meters[METER_USER_NS];
	double system = (double)summary->times.states.meters[METER_SYSTEM_NS];

	if (user + system == 0) {
		user = (double)summary->facts.life_user_ns;
		system = (double)summary->facts.life_system_ns;
	}
	return system == 0 ? 0 : system / (user + system);
}

static int group_add(struct thread_group *group, const struct thread_summary *summary)
{
	const struct state_times *times = &summary->times.states;
	uint64_t executing_ns = times->time_ns[TSA_EXECUTING];
	uint64_t system_ns = llround((double)executing_ns * system_share(summary));

	if (!group)
		return -ENOMEM;
	group->process = summary->facts.process;
	group->nr_threads++;
	for (int kind = 0; kind < NR_TSA_STATES; kind++)
		group->time_ns[kind] += times->time_ns[kind];
	group->meters[METER_USER_NS] += executing_ns - system_ns;
	group->meters[METER_SYSTEM_NS] += system_ns;
	for (int meter = METER_CYCLES; meter < NR_METERS; meter++)
		group->meters[meter] += times->meters[meter];
	return 0;
}

static struct thread_group *group_new(struct thread_groups *groups, const struct task_key *task)
{
	struct thread_group *group = malloc(sizeof(*group));

	if (!group)
		return NULL;
	*group = (struct thread_group){ .task = *task };
	*(groups->last ? &groups->last->next : &groups->list) = group;
	groups->last = group;
	return group;
}

/* NULL if it is new and there are @limit sums already, or no memory. */
static struct thread_group *sum_for(struct thread_groups *groups, const struct task_key *task,
				    size_t limit)
{
	struct thread_group *sum;

	HASH_FIND(hh, groups->sums, task, sizeof(*task), sum);
	if (sum || HASH_COUNT(groups->sums) >= limit)
		return sum;
	sum = group_new(groups, task);
	if (sum)
		HASH_ADD(hh, groups->sums, task, sizeof(*task), sum);
	return sum;
}

static struct thread_group *closest_sum(struct thread_groups *groups,
					const struct thread_summary *summary)
{
	struct task_key process = summary->task, name = summary->task;
	struct thread_group *sum = NULL;

	process.tid = 0;
	if (!(groups->by & BY_COMM))
		memset(process.comm, 0, COMM_SIZE);
	if (!process.short_lived)
		sum = sum_for(groups, &process, MAX_PROCESS_SUMS);

	name.pid = name.tid = 0;
	name.short_lived = true;
	if (!(groups->by & (BY_PID | BY_TID | BY_COMM)))
		memset(name.comm, 0, COMM_SIZE);
	sum = sum ?: sum_for(groups, &name, MAX_SUMS);
	if (sum)
		return sum;

	sum = sum_for(groups, &(struct task_key){}, SIZE_MAX);
	if (sum)
		sum->is_rest = true;
	return sum;
}

/* The others are bounded by how many threads are alive at once. */
static bool is_brief(const struct thread_groups *groups, const struct thread_summary *summary)
{
	uint64_t lived_ns = 0;

	for (int kind = 0; kind < NR_TSA_STATES; kind++)
		lived_ns += summary->times.states.time_ns[kind];
	return lived_ns < (clock_ns(CLOCK_MONOTONIC) - groups->since_ns) / BRIEF_PARTS;
}

static int add_apart(struct thread_groups *groups, const struct thread_summary *summary)
{
	return group_add(group_new(groups, &summary->task), summary);
}

int thread_groups_add_exited(struct thread_groups *groups, const struct thread_summary *summary)
{
	if (is_brief(groups, summary) && groups->nr_brief++ >= MAX_BRIEF_APART)
		return group_add(closest_sum(groups, summary), summary);
	return add_apart(groups, summary);
}

/* Many threads are busy for the whole interval, and rows that tie keep this order. */
static int by_time_executing(const struct summary_entry *a, const struct summary_entry *b)
{
	__u64 left = a->summary.times.states.time_ns[TSA_EXECUTING];
	__u64 right = b->summary.times.states.time_ns[TSA_EXECUTING];

	if (!a->live || !b->live)
		return a->live - b->live;
	return (left < right) - (left > right);
}

int thread_groups_complete(struct thread_groups *groups, struct sched_probe *probe)
{
	int err = 0;

	HASH_SORT(probe->summaries, by_time_executing);
	sched_for_each_summary(probe, entry)
		err = err
			      ?: entry->live ? add_apart(groups, &entry->summary)
					     : thread_groups_add_exited(groups, &entry->summary);
	return err;
}

void thread_groups_clear(struct thread_groups *groups)
{
	HASH_CLEAR(hh, groups->sums);
	for (struct thread_group *group = groups->list, *next; group; group = next) {
		next = group->next;
		free(group);
	}
	*groups = (struct thread_groups){ .by = groups->by, .since_ns = clock_ns(CLOCK_MONOTONIC) };
}
