// SPDX-License-Identifier: MIT
/* asp-offcpu: where threads wait, as stacks weighted by time. */
#include <errno.h>

#include "collect/coverage.h"
#include "collect/sched/wait_state.h"
#include "collect/sched/waits.h"

struct offcpu {
	bool user_threads;
	bool kernel_threads;
	bool wakers;
	uint64_t min_ns;
	uint64_t max_ns;
	struct wait_states states;

	struct session *session;
	struct waits waits;
	struct table *stacks;
	struct coverage coverage;
};

#define FIELD(type, field) OWN_FIELD(type, struct offcpu, field)

static const struct option_def options[] = {
	{ "tid", .key = 't' },
	{ "user-threads-only", .key = 'u', FIELD(OPTION_FLAG, user_threads),
	  .doc = "Leave out kernel threads" },
	{ "kernel-threads-only", .key = 'k', FIELD(OPTION_FLAG, kernel_threads),
	  .doc = "Leave out user threads" },
	{ OPTION_USER_STACKS },
	{ OPTION_KERNEL_STACKS },
	{ OPTION_DELIMITED },
	{ OPTION_FOLDED },
	{ "min-block-time", .key = 'm', .arg = "USECS", FIELD(OPTION_USECS, min_ns),
	  .doc = "Only waits of at least this long" },
	{ "max-block-time", .key = 'M', .arg = "USECS", FIELD(OPTION_USECS, max_ns),
	  .doc = "Only waits of at most this long" },
	{ "state", .arg = "STATES", FIELD(OPTION_CUSTOM, states), .parse = wait_states_parse,
	  .words = "io,sleep,preempted",
	  .doc = "Only these waits: io, sleep, preempted, or a mask of task states (0 is preempted)" },
	{ "wakers", FIELD(OPTION_FLAG, wakers), .doc = "Add the stack of whoever ended each wait" },
	{},
};

enum {
	COL_FRAMES = NR_TASK_COLUMNS,
	COL_WAKER_COMM,
	COL_WAKER_FRAMES,
	COL_TIME,
	NR_COLUMNS
};

static const struct column stack_columns[] = {
	TASK_COLUMNS,
	[COL_FRAMES] = { "frames", NULL, TYPE_STACK },
	[COL_WAKER_COMM] = { "waker_comm", NULL, TYPE_TEXT },
	[COL_WAKER_FRAMES] = { "waker_frames", "woken by", TYPE_STACK },
	[COL_TIME] = { "time_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

static const struct table_def stack_table = {
	"stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(stack_columns), .max_rows = 10,
};

static int add_stack(void *ctx, const struct ledger_site *site, enum coverage_kind coverage,
		     uint64_t time_ns)
{
	struct offcpu *offcpu = ctx;
	struct cell cells[NR_COLUMNS] = {
		[COL_FRAMES] = cell_stack(site->stack),
		[COL_WAKER_COMM] = cell_text(site->waker_stack ? site->waker_comm : NULL),
		[COL_WAKER_FRAMES] = cell_stack(site->waker_stack),
		[COL_TIME] = cell_int((int64_t)time_ns),
	};

	offcpu->coverage.interval[coverage] += time_ns;
	return task_table_add(offcpu->waits.probe->tracer, offcpu->stacks, &site->task, NULL,
			      cells);
}

static struct offcpu_config config_of(const struct offcpu *offcpu)
{
	struct offcpu_config config = {
		.wakers = offcpu->wakers,
		.classes = offcpu->states.classes,
		.state_mask = offcpu->states.mask,
		.min_ns = offcpu->min_ns,
		.max_ns = offcpu->max_ns,
	};

	if (!config.classes && !config.state_mask)
		config.classes = WAIT_ANY;
	if (offcpu->user_threads)
		config.threads = THREADS_USER;
	if (offcpu->kernel_threads)
		config.threads = THREADS_KERNEL;
	return config;
}

static int offcpu_open(void *state, struct session *session)
{
	struct offcpu *offcpu = state;
	struct offcpu_config config = config_of(offcpu);

	if (offcpu->user_threads && offcpu->kernel_threads)
		return session_misuse(session,
				      "-u and -k together leave no threads; give one or neither");
	if (offcpu->min_ns > offcpu->max_ns)
		return session_misuse(session,
				      "no wait can be both above -m and below -M; swap them");
	offcpu->session = session;
	offcpu->stacks = task_table(session, &stack_table, task_fields_asked(session) | BY_COMM);
	if (!offcpu->stacks)
		return -ENOMEM;
	offcpu->stacks->columns[COL_WAKER_COMM].hidden = !offcpu->wakers;
	offcpu->stacks->columns[COL_WAKER_FRAMES].hidden = !offcpu->wakers;
	return coverage_open(&offcpu->coverage, session, UNIT_NS)
		       ?: waits_open(&offcpu->waits, session, &config,
				     (struct ledger_output){ .add = add_stack, .ctx = offcpu });
}

static int offcpu_load(void *state)
{
	return waits_load(&((struct offcpu *)state)->waits);
}

static int offcpu_poll(void *state)
{
	return waits_poll(&((struct offcpu *)state)->waits);
}

static void hint_at_unsampled(const struct offcpu *offcpu)
{
	const struct coverage *coverage = &offcpu->coverage;

	/* A thread's samples stand for that thread alone, so brief threads often have none. */
	if (session_is_over(offcpu->session) && !session_opts(offcpu->session)->stacks.exact &&
	    coverage->run[COVERAGE_UNSAMPLED] > coverage->run[COVERAGE_WHOLE] / 10)
		session_hint(offcpu->session,
			     "much time is [unsampled]; raise --budget, or use --exact");
}

static int offcpu_read(void *state)
{
	struct offcpu *offcpu = state;
	int err;

	err = waits_read(&offcpu->waits)
		      ?: coverage_read(&offcpu->coverage, offcpu->session, "off-CPU time");
	hint_at_unsampled(offcpu);
	return err;
}

static void offcpu_close(void *state)
{
	waits_close(&((struct offcpu *)state)->waits);
}

const struct collector offcpu_collector = {
	.name = "offcpu",
	.summary = "Where threads wait: stacks weighted by time off the CPU",
	.examples = "  asp-offcpu -p 181 10 | flamegraph.pl > waits.svg\n"
		    "  asp-offcpu -p 181                  the top stacks, at Ctrl-C\n"
		    "  asp-offcpu --state io -m 1000 30   waits for I/O of 1 ms or more\n"
		    "  asp-offcpu -p 181 --wakers 5       and who ended each wait\n"
		    "  asp-offcpu --by tid -- ./server    a command, thread by thread",
	.subject = "off-CPU time",
	.keys = "pid,tid,comm,uid,cgroup,pidns",
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION,
	.options = options,
	.state_size = sizeof(struct offcpu),
	.defaults = &(const struct offcpu){ .max_ns = UINT64_MAX },
	.open = offcpu_open,
	.load = offcpu_load,
	.poll = offcpu_poll,
	.read = offcpu_read,
	.close = offcpu_close,
};
