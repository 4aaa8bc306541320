// SPDX-License-Identifier: MIT
/* asp-tsa: each thread's wall time, in six states. */
#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "collect/tsa/locks.h"
#include "collect/tsa/threads.h"
#include "sys/perf.h"

/* Room for the times of some 25,000 threads that exit all at once. */
#define RING_SIZE (8U << 20)

/* With --pmu, every CPU counts these, for the scheduler probe to read at each switch. */
struct counter_pair {
	int cpu;
	int cycles;
	int instructions;
};

struct cpu_counters {
	size_t nr;
	struct counter_pair pairs[];
};

struct tsa {
	bool locks;

	struct sched_probe *probe;
	struct cpu_counters *counters;
	struct thread_groups groups;
	struct table *threads;
	struct lock_tables lock_tables;
	struct table *next_step;
};

static const struct option_def options[] = {
	{ OPTION_GROUP_BY('P', "pids", "pid") },
	{ OPTION_TIMESTAMP },
	{ "locks", OWN_FIELD(OPTION_FLAG, struct tsa, locks),
	  .doc = "List the most waited-for locks, who holds them, and deadlocks" },
	{},
};

static void cpu_counters_free(struct cpu_counters *counters)
{
	for (size_t i = 0; counters && i < counters->nr; i++) {
		close(counters->pairs[i].instructions);
		close(counters->pairs[i].cycles);
	}
	free(counters);
}

static int open_on(const struct event *event, int cpu, int group_fd, struct problem *problem)
{
	const struct event_part *part = event_part_on(event, cpu);
	struct perf_event_attr attr;
	int fd;

	if (!part)
		return problem_set(problem, -ENODEV, "no PMU covers CPU %d", cpu);
	attr = part->attr;
	attr.pinned = group_fd < 0;
	fd = perf_open(&attr, -1, cpu, group_fd, 0);
	return fd < 0 ? problem_set(problem, fd, "%s", perf_explain(&attr, fd)) : fd;
}

static int open_pair(struct counter_pair *pair, const struct event *cycles,
		     const struct event *instructions, struct problem *problem)
{
	pair->cycles = open_on(cycles, pair->cpu, -1, problem);
	if (pair->cycles < 0)
		return pair->cycles;
	pair->instructions = open_on(instructions, pair->cpu, pair->cycles, problem);
	if (pair->instructions >= 0)
		return 0;
	close(pair->cycles);
	return pair->instructions;
}

static int open_pairs(struct cpu_counters *counters, const struct cpu_mask *cpus,
		      struct problem *problem)
{
	struct event cycles = {}, instructions = {};
	int err = event_parse("cycles", &cycles, problem)
			  ?: event_parse("instructions", &instructions, problem);

	cpu_mask_for_each(cpu, cpus) {
		counters->pairs[counters->nr].cpu = cpu;
		if (!err)
			err = open_pair(&counters->pairs[counters->nr], &cycles, &instructions,
					problem);
		counters->nr += !err;
	}
	event_release(&cycles);
	event_release(&instructions);
	return err;
}

/* If there is nothing to count with, leaves *@out NULL. */
static int cpu_counters_new(struct session *session, struct cpu_counters **out)
{
	struct cpu_counters *counters;
	struct problem problem = {};
	struct cpu_mask cpus;
	int err = cpu_mask_online(&cpus);

	if (err)
		return err;
	counters = calloc(1, sizeof(*counters) + cpu_mask_count(&cpus) * sizeof(*counters->pairs));
	if (!counters)
		return -ENOMEM;
	err = open_pairs(counters, &cpus, &problem);
	/* The counters that --pmu adds to every command already say what the machine lacks. */
	if (err && err != -ENODEV && !perf_is_unsupported(err))
		session_hint(session, "no IPC per thread: %s", problem.text);
	if (err) {
		cpu_counters_free(counters);
		counters = NULL;
	}
	*out = counters;
	return 0;
}

static int cpu_counters_attach(const struct cpu_counters *counters, const struct sched_probe *probe)
{
	int cycles = bpf_map__fd(probe->skel->maps.cpu_cycles);
	int instructions = bpf_map__fd(probe->skel->maps.cpu_instructions);

	for (size_t i = 0; i < counters->nr; i++) {
		const struct counter_pair *pair = &counters->pairs[i];
		int err = bpf_map_update_elem(cycles, &pair->cpu, &pair->cycles, BPF_ANY)
				  ?: bpf_map_update_elem(instructions, &pair->cpu,
							 &pair->instructions, BPF_ANY);

		if (err)
			return tracer_fail(probe->tracer, err, "read the PMU from BPF");
	}
	sched_probe_settle_counters(probe);
	return 0;
}

static int open_tables(struct tsa *tsa, struct session *session)
{
	int err = 0;

	tsa->groups.by = task_fields_asked(session) ?: BY_TID;
	tsa->threads = thread_table_open(session, tsa->groups.by);
	if (tsa->locks)
		err = lock_tables_open(&tsa->lock_tables, tsa->probe);
	tsa->next_step = session_table(session, &next_step_table);
	return tsa->threads && tsa->next_step ? err : -ENOMEM;
}

static int take_exited(void *groups, const void *summary, size_t size)
{
	return thread_groups_add_exited(groups, summary);
}

static int tsa_open(void *state, struct session *session)
{
	struct sched_config *config;
	struct tsa *tsa = state;
	int err;

	err = sched_probe_get(session, &tsa->probe) ?: open_tables(tsa, session);
	if (!err && session_opts(session)->pmu)
		err = cpu_counters_new(session, &tsa->counters);
	if (err)
		return err;
	tsa->probe->ring_size = MAX(tsa->probe->ring_size, RING_SIZE);
	config = &tsa->probe->config;
	config->summaries = config->throttling = config->states.enabled = true;
	config->states.locks = tsa->locks;
	config->states.counters = !!tsa->counters;
	return sched_probe_subscribe(tsa->probe, RECORD_EXITED, take_exited, &tsa->groups);
}

static int tsa_load(void *state)
{
	const struct tsa *tsa = state;

	return tsa->counters ? cpu_counters_attach(tsa->counters, tsa->probe) : 0;
}

static int tsa_start(void *state)
{
	thread_groups_clear(&((struct tsa *)state)->groups);
	return 0;
}

static int tsa_read(void *state)
{
	struct tsa *tsa = state;
	int err = thread_groups_complete(&tsa->groups, tsa->probe);

	err = err ?: thread_table_read(tsa->threads, tsa->probe, &tsa->groups);
	if (!err && tsa->locks)
		err = lock_tables_read(&tsa->lock_tables, tsa->probe);
	err = err ?: next_step_read(tsa->next_step, tsa->probe, &tsa->groups);
	thread_groups_clear(&tsa->groups);
	return err;
}

static void tsa_close(void *state)
{
	struct tsa *tsa = state;

	thread_groups_clear(&tsa->groups);
	futex_names_clear(&tsa->lock_tables.names);
	cpu_counters_free(tsa->counters);
}

static const struct card cards[] = {
	{ "grid", "threads", "threads", "Thread states", .id = "states" },
	{ "grid", "threads", "deadlocks", "Deadlocks", .id = "deadlocks" },
	{ "grid", "threads", "locks", "Contended locks", .id = "locks", .first_rows = 5 },
	{},
};

const struct collector tsa_collector = {
	.name = "tsa",
	.summary = "Each thread's time by state: CPU, queue, swap, I/O, locks or idle",
	.examples = "  asp-tsa -p 181 5 1         the threads of process 181, over 5 seconds\n"
		    "  asp-tsa -PT 1              every process, every second\n"
		    "  asp-tsa -p 181 --locks     contended locks and deadlocks, at Ctrl-C\n"
		    "  asp-tsa -p 181 --pmu       with each thread's instructions per cycle\n"
		    "  asp-tsa --by comm -- make  a command and its children, by name",
	.subject = "thread states",
	.keys = "pid,tid,comm,uid,cgroup,pidns",
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL | SHOWS_ADDRESSES | TRACES_THREADS,
	.layout = { "threads", cards },
	.options = options,
	.state_size = sizeof(struct tsa),
	.open = tsa_open,
	.load = tsa_load,
	.start = tsa_start,
	.read = tsa_read,
	.close = tsa_close,
};
