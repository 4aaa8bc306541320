// SPDX-License-Identifier: MIT
/* asp-offcpu: where threads wait, as stacks weighted by time. */
#include <ctype.h>
#include <errno.h>

#include "collect/sched/waits.h"
#include "collect/stack_source.h"
#include "model/stack_code.h"
#include "model/wait_reason.h"

struct offcpu {
	bool user_threads;
	bool kernel_threads;
	bool wakers;
	uint64_t min_ns;
	uint64_t max_ns;
	struct state_filter states;

	struct session *session;
	struct waits waits;
	struct table *stacks;
	struct table *files;
	struct table *sampling;
	struct coverage coverage;
};

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && !strncmp(text, word, length);
}

static bool add_state(struct state_filter *states, const char *text, size_t length)
{
	unsigned long mask;
	char *end;

	states->enabled = true;
	if (is_word(text, length, "io"))
		return states->io = true;
	if (is_word(text, length, "sleep"))
		return states->sleep = true;
	if (is_word(text, length, "preempted"))
		return states->preempted = true;
	mask = strtoul(text, &end, 0);
	states->mask |= mask;
	/* A running task's state has no bits. */
	states->preempted |= !mask;
	return isdigit((unsigned char)*text) && end == text + length && mask <= UINT32_MAX;
}

static const char *parse_states(const char *arg, void *states)
{
	do {
		size_t length = strcspn(arg, ",");

		if (!add_state(states, arg, length))
			return "io, sleep, preempted or a mask of task states, separated by commas";
		arg += length;
	} while (*arg++);
	return NULL;
}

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
	{ "state", .arg = "STATES", FIELD(OPTION_CUSTOM, states), .parse = parse_states,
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
	COL_REASON,
	NR_COLUMNS
};

static const struct column stack_columns[] = {
	TASK_COLUMNS,
	[COL_FRAMES] = { "frames", NULL, TYPE_STACK },
	[COL_WAKER_COMM] = { "waker_comm", NULL, TYPE_TEXT },
	[COL_WAKER_FRAMES] = { "waker_frames", "woken by", TYPE_STACK },
	[COL_TIME] = { "time_ns", NULL, TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
	[COL_REASON] = { "reason", NULL, TYPE_TEXT },
};

static const struct table_def stack_table = {
	"stacks", NULL, VIEW_STACKS, TABLE_COLUMNS(stack_columns), .max_rows = 10,
};

enum {
	FILE_PATH = NR_TASK_COLUMNS,
	FILE_SYSTEM,
	FILE_DISK,
	FILE_REASON,
	FILE_TIME,
	NR_FILE_COLUMNS
};

static const struct column file_columns[] = {
	TASK_COLUMNS,
	[FILE_PATH] = { "file", "FILE", TYPE_TEXT },
	[FILE_SYSTEM] = { "filesystem", "TYPE", TYPE_TEXT },
	[FILE_DISK] = { "disk", "DISK", TYPE_TEXT },
	[FILE_REASON] = { "reason", "REASON", TYPE_TEXT },
	[FILE_TIME] = { "time_ns", "WAITED", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

static const struct table_def file_table = { "files", NULL, VIEW_NONE,
					     TABLE_COLUMNS(file_columns) };

static const struct column sampling_columns[] = {
	{ "estimated_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
};

static const struct table_def sampling_table = { "sampling", NULL, VIEW_NONE,
						 TABLE_COLUMNS(sampling_columns) };

static int add_file(struct offcpu *offcpu, const struct offcpu_site *site, uint64_t time_ns)
{
	const struct sched_probe *probe = offcpu->waits.probe;
	char path[WAIT_PATH_SIZE];
	wait_file file;

	if (!site->file || !sched_probe_file(probe, site->file, &file))
		return 0;
	file_name_path(&file.head, path, sizeof(path));
	return task_table_add(
		probe->tracer, offcpu->files, &site->task, NULL,
		(struct cell[NR_FILE_COLUMNS]){
			[FILE_PATH] = cell_text(path),
			[FILE_SYSTEM] =
				cell_text(*file.head.filesystem ? file.head.filesystem : NULL),
			[FILE_DISK] = cell_text(*file.head.disk ? file.head.disk : NULL),
			[FILE_REASON] = cell_text(wait_reason_name(site->reason)),
			[FILE_TIME] = cell_int((int64_t)time_ns),
		});
}

static enum wait_reason reason_of(const struct offcpu_site *site)
{
	return site->reason == WAIT_CONDITION && stack_takes_java_lock(site->stack) ? WAIT_LOCK
										    : site->reason;
}

static int add_stack(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
		     uint64_t time_ns)
{
	struct offcpu *offcpu = ctx;
	struct cell cells[NR_COLUMNS] = {
		[COL_FRAMES] = cell_stack(site->stack),
		[COL_WAKER_COMM] = cell_text(site->waker_stack ? site->waker_comm : NULL),
		[COL_WAKER_FRAMES] = cell_stack(site->waker_stack),
		[COL_TIME] = cell_int((int64_t)time_ns),
		[COL_REASON] = cell_text(wait_reason_name(reason_of(site))),
	};

	offcpu->coverage.interval[coverage] += time_ns;
	return task_table_add(offcpu->waits.probe->tracer, offcpu->stacks, &site->task, NULL, cells)
		       ?: add_file(offcpu, site, time_ns);
}

static struct offcpu_config config_of(const struct offcpu *offcpu)
{
	struct offcpu_config config = {
		.wakers = offcpu->wakers,
		.states = offcpu->states,
		.min_ns = offcpu->min_ns,
		.max_ns = offcpu->max_ns,
	};

	if (offcpu->user_threads)
		config.threads = THREADS_USER;
	if (offcpu->kernel_threads)
		config.threads = THREADS_KERNEL;
	return config;
}

static int offcpu_open(void *state, struct session *session)
{
	__u32 by = task_fields_asked(session) | BY_COMM;
	struct offcpu *offcpu = state;
	struct offcpu_config config = config_of(offcpu);

	if (offcpu->user_threads && offcpu->kernel_threads)
		return session_misuse(session,
				      "-u and -k together leave no threads; give one or neither");
	if (offcpu->min_ns > offcpu->max_ns)
		return session_misuse(session,
				      "no wait can be both above -m and below -M; swap them");
	offcpu->session = session;
	offcpu->stacks = task_table(session, &stack_table, by);
	offcpu->files = task_table(session, &file_table,
				   session_opts(session)->by_is_implied ? BY_COMM : by);
	offcpu->sampling = session_table(session, &sampling_table);
	if (!offcpu->stacks || !offcpu->files || !offcpu->sampling)
		return -ENOMEM;
	offcpu->stacks->columns[COL_WAKER_COMM].hidden = !offcpu->wakers;
	offcpu->stacks->columns[COL_WAKER_FRAMES].hidden = !offcpu->wakers;
	return coverage_open(&offcpu->coverage, session, UNIT_NS)
		       ?: waits_open(&offcpu->waits, session, &config,
				     (struct offcpu_output){ .add = add_stack, .ctx = offcpu });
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

	/* Samples stand only for the threads of their own row, so a brief one may have none. */
	if (session_is_over(offcpu->session) && !session_opts(offcpu->session)->stacks.exact &&
	    coverage->run[COVERAGE_UNSAMPLED] > coverage->run[COVERAGE_WHOLE] / 10)
		session_hint(offcpu->session,
			     "much time is [unsampled]; raise --budget, or use --exact");
}

static int offcpu_read(void *state)
{
	struct offcpu *offcpu = state;
	uint64_t estimated_ns = 0;
	int err = waits_read(&offcpu->waits, &estimated_ns);

	offcpu->coverage.estimated += estimated_ns;
	err = err
		      ?: table_add(offcpu->sampling,
				   (struct cell[]){ cell_int((int64_t)estimated_ns) });
	err = err ?: coverage_read(&offcpu->coverage, offcpu->session, "off-CPU time");
	hint_at_unsampled(offcpu);
	return err;
}

static void offcpu_close(void *state)
{
	waits_close(&((struct offcpu *)state)->waits);
}

static const struct card cards[] = {
	{ "flame", "code", "stacks", "Off-CPU flame graph", .id = "off-cpu", .order = 1,
	  .waiting = true },
	{ "grid", "disks", "files", "Files waited for", .id = "awaited-files", .order = 2,
	  .first_rows = 10 },
	{},
};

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
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION | PAGE_HAS_PIDS,
	.layout = { "code", cards },
	.options = options,
	.state_size = sizeof(struct offcpu),
	.defaults = &(const struct offcpu){ .max_ns = UINT64_MAX },
	.open = offcpu_open,
	.load = offcpu_load,
	.poll = offcpu_poll,
	.read = offcpu_read,
	.close = offcpu_close,
};
