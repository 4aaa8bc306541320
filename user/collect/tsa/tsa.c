// SPDX-License-Identifier: MIT
/* asp-tsa: each thread's wall time, in six states. */
#include <errno.h>
#include <sys/param.h>

#include "collect/tsa/counters.h"
#include "collect/tsa/locks.h"
#include "collect/tsa/next.h"
#include "collect/tsa/reasons.h"
#include "collect/tsa/threads.h"

/* Room for the times of some 25,000 threads that exit all at once. */
#define RING_SIZE (8U << 20)

struct tsa {
	bool locks;

	struct sched_probe *probe;
	struct cpu_counters *counters;
	struct thread_table threads;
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

static int open_tables(struct tsa *tsa, struct session *session)
{
	int err = thread_table_open(&tsa->threads, session);

	if (!err && tsa->locks)
		err = lock_tables_open(&tsa->lock_tables, session);
	tsa->next_step = session_table(session, &next_step_table);
	return tsa->next_step ? err : -ENOMEM;
}

static int tsa_open(void *state, struct session *session)
{
	struct sched_config *config;
	struct tsa *tsa = state;
	int err;

	err = open_tables(tsa, session) ?: sched_probe_get(session, &tsa->probe);
	if (!err && session_opts(session)->pmu)
		err = cpu_counters_new(session, &tsa->counters);
	if (err)
		return err;
	tsa->probe->ring_size = MAX(tsa->probe->ring_size, RING_SIZE);
	config = &tsa->probe->config;
	config->summaries = config->throttling = config->states.enabled = true;
	config->states.locks = tsa->locks;
	config->states.counters = !!tsa->counters;
	reasons_fill(&config->states);
	return 0;
}

static int tsa_load(void *state)
{
	const struct tsa *tsa = state;

	return tsa->counters ? cpu_counters_attach(tsa->counters, tsa->probe) : 0;
}

static int tsa_read(void *state)
{
	struct tsa *tsa = state;
	int err = thread_table_read(&tsa->threads, tsa->probe);

	if (!err && tsa->locks)
		err = lock_tables_read(&tsa->lock_tables, tsa->probe);
	return err ?: next_step_read(tsa->next_step, tsa->probe);
}

static void tsa_close(void *state)
{
	cpu_counters_free(((struct tsa *)state)->counters);
}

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
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.options = options,
	.state_size = sizeof(struct tsa),
	.open = tsa_open,
	.load = tsa_load,
	.read = tsa_read,
	.close = tsa_close,
};
