// SPDX-License-Identifier: MIT
/* asp-pmu: hardware and software counters through perf_event_open(). It loads no BPF. */
#include <errno.h>

#include "collect/pmu/counting.h"
#include "collect/pmu/tables.h"

#define MAX_EVENT_OPTIONS 64

struct event_options {
	const char *lists[MAX_EVENT_OPTIONS];
	size_t nr;
};

struct pmu_state {
	struct event_options events;
	struct request request;
	struct cpu_mask cpus; /* empty for all */
	const char *model;
	bool all_cpus;
	bool list;

	struct session *session;
	struct plan *plan;
	struct counting counting;
	struct pmu_tables tables;
};

static const char *parse_events(const char *arg, void *field)
{
	struct event_options *events = field;

	if (events->nr == MAX_EVENT_OPTIONS)
		return "fewer -e options; separate events with commas";
	events->lists[events->nr++] = arg;
	return NULL;
}

static const char *parse_cpus(const char *arg, void *field)
{
	return cpu_mask_parse(arg, field) ? NULL : "a list of CPUs, such as 0-3,8";
}

#define FIELD(kind, field) OWN_FIELD(kind, struct pmu_state, field)

static const struct option_def options[] = {
	{ "event", .key = 'e', .arg = "LIST", FIELD(OPTION_CUSTOM, events), .parse = parse_events,
	  .doc = "Count these events: cycles:u, msr/tsc/, r1a0" },
	{ "select", .key = 'M', .arg = "LIST", FIELD(OPTION_TEXT, request.select),
	  .doc = "Only these metrics or sets of them: ipc, cache" },
	{ "topdown", FIELD(OPTION_FLAG, request.topdown),
	  .doc = "Show where the pipeline loses its time" },
	{ "metrics", .arg = "FILE", FIELD(OPTION_TEXT, request.own_file),
	  .doc = "Load your own events, metrics or CPU models" },
	{ "model", .arg = "NAME", FIELD(OPTION_TEXT, model),
	  .doc = "Use this CPU model, not the one detected" },
	{ "list", FIELD(OPTION_FLAG, list), .doc = "Show the models, events and metrics" },
	{ "cpu", .key = 'C', .arg = "LIST", FIELD(OPTION_CUSTOM, cpus), .parse = parse_cpus,
	  .doc = "Count only on these CPUs: 0-3,8" },
	{ "all-cpus", .key = 'a', FIELD(OPTION_FLAG, all_cpus),
	  .doc = "Count everything for as long as the target lasts" },
	{ OPTION_TIMESTAMP },
	{},
};

static int fail(struct pmu_state *pmu, int err, const struct problem *problem)
{
	if (err == -EINVAL)
		return session_misuse(pmu->session, "%s", problem->text);
	return session_fail(pmu->session, err, "%s", problem->text);
}

static int choose_cpus(struct pmu_state *pmu)
{
	struct counter_set_scope *scope = &pmu->counting.scope;
	const struct machine *machine = &pmu->plan->machine;
	bool listed = cpu_mask_count(&pmu->cpus);

	cpu_mask_for_each(cpu, &pmu->cpus) {
		if (!cpu_mask_has(&machine->online, cpu))
			return session_fail(pmu->session, -ENODEV,
					    "CPU %d is not online; lscpu shows which are", cpu);
	}
	scope->cpus = listed ? pmu->cpus : machine->online;
	scope->per_cpu = listed || scope->by_cpu || scope->by_socket || machine->nr_cores > 1;
	return 0;
}

/* The kernel stops and starts a task's own counters at each of its switches, and a CPU's never. */
static const struct target_opts *counted_target(const struct pmu_state *pmu)
{
	static const struct target_opts everything;

	return pmu->all_cpus ? &everything : &session_opts(pmu->session)->target;
}

static void describe_request(struct pmu_state *pmu)
{
	const struct target_opts *target = counted_target(pmu);
	struct request *request = &pmu->request;

	request->events = pmu->events.lists;
	request->nr_events = pmu->events.nr;
	request->facts.smt = pmu->plan->machine.smt;
	request->whole_machine = target_is_whole_machine(target) && !cpu_mask_count(&pmu->cpus);
	/* A list of CPUs may hold one thread of a core, and so does a row per CPU. */
	request->facts.whole_cpus = request->whole_machine && !pmu->counting.scope.by_pid &&
				    !pmu->counting.scope.by_cpu;
}

static int open_counters(struct pmu_state *pmu, struct session *session)
{
	struct problem problem;
	int err;

	pmu->session = session;
	err = plan_new(&pmu->plan, pmu->request.own_file, pmu->model, &problem);
	if (err)
		return fail(pmu, err, &problem);
	describe_request(pmu);
	err = plan_select(pmu->plan, &pmu->request, &problem);
	if (err)
		return fail(pmu, err, &problem);
	if (pmu->list) {
		session_skip_window(session);
		return pmu_list(session, pmu->plan);
	}
	pmu->counting.scope.plan = pmu->plan;
	pmu->tables = (struct pmu_tables){ session, &pmu->counting.scope,
					   .stock_names = !pmu->model && !pmu->request.own_file };
	err = choose_cpus(pmu) ?: pmu_tables_open(&pmu->tables, pmu->request.topdown);
	return !err && pmu->request.topdown ? topdown_open(&pmu->tables) : err;
}

static int pmu_open(void *state, struct session *session)
{
	struct pmu_state *pmu = state;
	struct counter_set_scope *scope = &pmu->counting.scope;

	scope->by_tid = session_groups_by(session, "tid");
	scope->by_pid = session_groups_by(session, "pid") || scope->by_tid;
	scope->by_cpu = session_groups_by(session, "cpu");
	scope->by_socket = session_groups_by(session, "socket");
	pmu->request.fallback = "all";
	return open_counters(pmu, session);
}

static int companion_open(void *state, struct session *session)
{
	struct pmu_state *pmu = state;

	/* Few enough events to fit the counters of any CPU at once. */
	pmu->request.fallback = "software,ipc,frequency_hz,branch_mpki,l2_mpki,llc_mpki";
	return open_counters(pmu, session);
}

/* Each reason is given once, with the first event that it is about. */
static void explain_gaps(const struct pmu_state *pmu)
{
	const struct plan *plan = pmu->plan;

	for (size_t i = 0; i < plan->nr_counters; i++) {
		const struct counter *counter = &plan->counters[i];
		size_t before = 0, after = 0;

		if (counter->event.nr_parts && counter->event.parts->kind == PMU_UNCORE &&
		    !pmu->request.whole_machine)
			session_hint(pmu->session,
				     "%s counts for the whole machine, whatever the target",
				     counter->pmu);
		for (size_t other = 0; counter->unsupported && other < plan->nr_counters; other++) {
			if (!strcmp(plan->counters[other].reason.text, counter->reason.text)) {
				before += other < i;
				after += other > i;
			}
		}
		if (!counter->unsupported || before)
			continue;
		if (after)
			session_hint(pmu->session, "cannot count %s and %zu more %s: %s",
				     counter->name, after, after == 1 ? "event" : "events",
				     counter->reason.text);
		else
			session_hint(pmu->session, "cannot count %s: %s", counter->name,
				     counter->reason.text);
	}
}

static int pmu_load(void *state)
{
	struct pmu_state *pmu = state;
	const struct counter_set_scope *scope = &pmu->counting.scope;
	struct problem problem;
	int err;

	pmu->plan->on_tasks = !target_is_whole_machine(counted_target(pmu)) || scope->by_pid;
	err = plan_group(pmu->plan, &scope->cpus, &problem);
	if (err)
		return session_fail(pmu->session, err, "%s", problem.text);
	for (size_t i = 0; i < pmu->plan->machine.nr_cores; i++)
		session_method(pmu->session, "CPU model", pmu->plan->library->chosen[i].name);
	err = counting_load(&pmu->counting, pmu->session, counted_target(pmu));
	if (!err)
		explain_gaps(pmu);
	return err;
}

static int pmu_start(void *state)
{
	return counting_start(&((struct pmu_state *)state)->counting);
}

static int pmu_poll(void *state)
{
	return counting_poll(&((struct pmu_state *)state)->counting);
}

static int pmu_stop(void *state)
{
	return counting_stop(&((struct pmu_state *)state)->counting);
}

static int pmu_read(void *state)
{
	struct pmu_state *pmu = state;
	double seconds = session_seconds(pmu->session);
	int err = counting_read(&pmu->counting) ?: pmu_tables_fill(&pmu->tables, seconds);

	if (!err && pmu->tables.tree)
		err = topdown_fill(&pmu->tables, seconds);
	rows_clear(&pmu->counting.scope.rows);
	return err ?: counting_regroup(&pmu->counting);
}

static void pmu_close(void *state)
{
	struct pmu_state *pmu = state;

	counting_close(&pmu->counting);
	plan_free(pmu->plan);
}

/* It loads last so that its groups fit beside the events that other collectors pin. */
#define STEPS                                                                         \
	.state_size = sizeof(struct pmu_state), .loads_last = true, .load = pmu_load, \
	.start = pmu_start, .poll = pmu_poll, .stop = pmu_stop, .read = pmu_read,     \
	.close = pmu_close

static const struct card cards[] = {
	{ "grid", "pmu", "topdown", "Top-down", .id = "top-down", .first_rows = 60 },
	{ "charts", "pmu", "metrics", .columns = "value", .each = "metric" },
	{},
};

const struct collector pmu_collector = {
	.name = "pmu",
	.summary = "Why the CPU is slow: IPC, stalls, cache and TLB misses",
	.examples = "  asp-pmu -- ./server --once       every metric, for a command\n"
		    "  asp-pmu --topdown -p 181 10 1    where 181 loses its pipeline, over 10 s\n"
		    "  asp-pmu -M ipc --by cpu 1        each CPU's IPC, every second\n"
		    "  asp-pmu -e page-faults,r1a0      these events, on the whole machine\n"
		    "  asp-pmu --list                   what can be counted here",
	.subject = "counters",
	.keys = "cpu,socket,pid,tid",
	.flags = TAKES_TARGET | TAKES_INTERVAL,
	.layout = { "pmu", cards },
	.options = options,
	.open = pmu_open,
	STEPS,
};

const struct collector pmu_companion = {
	.name = "pmu",
	.open = companion_open,
	STEPS,
};
