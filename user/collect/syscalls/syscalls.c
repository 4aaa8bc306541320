// SPDX-License-Identifier: MIT
/* asp-syscalls: its tables, hooks and options. */
#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "collect/tracer/local_rows.h"
#include "collect/tracer/task_columns.h"
#include "sys/errno_name.h"
#include "sys/kernel.h"
#include "util.h"

#include "syscalls.h"
#include "syscalls.skel.h"

#define OVERFLOW_RING_SIZE (4 << 20)
#define NR_SHARED_ROWS 16384

/* Of a system call. */
struct name {
	char text[32];
};

#define NATIVE(name, number) [number] = (name),
#define COMPAT(name, number) [CALL_COMPAT + (number)] = (name),
static const char *const call_names[NR_CALLS] = {
#include "syscall_names.h"
};

static const struct {
	enum call_trait trait;
	const char *calls;
} traits[] = {
	{ CALL_EXECS, "execve,execveat" },
	{ CALL_EXITS, "exit,exit_group" },
	{ CALL_MOVES_BYTES, "read,write,pread64,pwrite64,readv,writev,preadv,pwritev,preadv2,"
			    "pwritev2,recvfrom,sendto,recvmsg,sendmsg,sendfile,sendfile64,splice,"
			    "tee,vmsplice,copy_file_range,process_vm_readv,process_vm_writev" },
};

/* "read". One that the build's headers lack is "syscall_451", or if 32-bit "syscall32_3". */
static struct name call_name(unsigned int call)
{
	const char *prefix = call & CALL_COMPAT ? "syscall32" : "syscall";
	struct name name;

	if (call_names[call])
		snprintf(name.text, sizeof(name.text), "%s", call_names[call]);
	else if (call % CALL_COMPAT == CALL_OTHER)
		snprintf(name.text, sizeof(name.text), "%s_other", prefix);
	else
		snprintf(name.text, sizeof(name.text), "%s_%u", prefix, call % CALL_COMPAT);
	return name;
}

/* Of enum call_trait, apart from CALL_LISTED. */
static unsigned int call_traits(unsigned int call)
{
	unsigned int found = 0;

	for (size_t i = 0; call_names[call] && i < ARRAY_SIZE(traits); i++) {
		if (list_has(traits[i].calls, call_names[call]))
			found |= traits[i].trait;
	}
	return found;
}

struct call_rows {
	uint64_t top;
	bool by_time;
	bool histograms;

	struct tracer *tracer;
	__u8 traits[NR_CALLS];
	struct table *calls;
	struct table *errors;
	struct table *unfinished;
};

enum {
	COL_SYSCALL = NR_TASK_COLUMNS,
	COL_COUNT,
	COL_ERRORS,
	COL_ERRNOS,
	COL_TIME,
	COL_LATENCY,
	COL_BYTES,
	COL_MEAN_BYTES,
	NR_CALL_COLUMNS
};

static const struct column call_columns[] = {
	TASK_COLUMNS,
	[COL_SYSCALL] = { "syscall", "SYSCALL", TYPE_TEXT },
	[COL_COUNT] = { "count", "COUNT", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_ERRORS] = { "errors", "ERRORS", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_ERRNOS] = { "errnos", NULL, TYPE_COUNTS, UNIT_COUNT, MERGE_SUM },
	[COL_TIME] = { "time_ns", "TOTAL", TYPE_INT, UNIT_NS, MERGE_SUM },
	[COL_LATENCY] = { "latency_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_P50 | STAT_P99 },
	[COL_BYTES] = { "bytes", NULL, TYPE_INT, UNIT_BYTES, MERGE_SUM },
	[COL_MEAN_BYTES] = { "mean_bytes", "SIZE", TYPE_REAL, UNIT_BYTES, MERGE_MEAN },
};

enum {
	ERR_ERRNO = COL_SYSCALL + 1,
	ERR_COUNT,
	NR_ERR_COLUMNS
};

static const struct column error_columns[] = {
	TASK_COLUMNS,
	[COL_SYSCALL] = { "syscall", "SYSCALL", TYPE_TEXT },
	[ERR_ERRNO] = { "errno", "ERRNO", TYPE_TEXT },
	[ERR_COUNT] = { "count", "COUNT", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
};

enum {
	UNF_COUNT = COL_SYSCALL + 1,
	UNF_TIME,
	NR_UNF_COLUMNS
};

static const struct column unfinished_columns[] = {
	TASK_COLUMNS,
	[COL_SYSCALL] = { "syscall", "SYSCALL", TYPE_TEXT },
	[UNF_COUNT] = { "count", "COUNT", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[UNF_TIME] = { "time_ns", "TOTAL", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

static const struct table_def calls_def = { "syscalls", TABLE_COLUMNS(call_columns) };
static const struct table_def errors_def = { "failures", "Errors:", TABLE_COLUMNS(error_columns) };
static const struct table_def unfinished_def = { "unfinished", "Calls that did not return:",
						 TABLE_COLUMNS(unfinished_columns) };

/* Some calls of one kind, all with the same outcome. */
struct batch {
	const struct syscalls_key *key;
	const struct task_label *label;
	const struct hist *latency; /* NULL if none was timed */
	uint64_t untimed;
	uint64_t returned;
};

/* The first three fields are options; @by is of enum task_field. */
static int call_rows_open(struct call_rows *rows, struct session *session, __u32 by)
{
	rows->calls = task_table(session, &calls_def, by);
	rows->errors = task_table(session, &errors_def, by);
	rows->unfinished = task_table(session, &unfinished_def, by);
	if (!rows->calls || !rows->errors || !rows->unfinished)
		return -ENOMEM;
	rows->calls->columns[rows->by_time ? COL_TIME : COL_COUNT].sort = true;
	rows->calls->view = rows->histograms ? VIEW_HIST : VIEW_GRID;
	rows->calls->max_rows = rows->top;
	rows->errors->max_rows = rows->unfinished->max_rows = (rows->top + 3) / 4;
	for (unsigned int call = 0; call < NR_CALLS; call++)
		rows->traits[call] = call_traits(call);
	return tracer_get(session, &rows->tracer);
}

static int add_to(struct call_rows *rows, struct table *table, const struct batch *batch,
		  struct cell *cells)
{
	struct name name = call_name(batch->key->call);

	cells[COL_SYSCALL] = cell_text(name.text);
	return task_table_add(rows->tracer, table, &batch->key->task, batch->label, cells);
}

static int add_batch(struct call_rows *rows, const struct batch *batch)
{
	const struct hist *latency = batch->latency;
	int64_t count = (int64_t)((latency ? latency->count : 0) + batch->untimed);
	struct cell time = latency ? cell_int((int64_t)latency->sum) : (struct cell){};
	int outcome = batch->key->outcome;
	struct errno_name error = outcome ? errno_name(outcome) : (struct errno_name){};
	struct counts errnos = { &(struct count){ error.text, count }, !!outcome };
	struct cell unfinished[NR_UNF_COLUMNS] = {
		[UNF_COUNT] = cell_int(count), [UNF_TIME] = time
	};
	struct cell failure[NR_ERR_COLUMNS] = {
		[ERR_ERRNO] = cell_text(error.text), [ERR_COUNT] = cell_int(count)
	};
	struct cell cells[NR_CALL_COLUMNS] = {
		[COL_COUNT] = cell_int(count),
		[COL_ERRORS] = cell_int(outcome ? count : 0),
		[COL_ERRNOS] = cell_counts(&errnos),
		[COL_TIME] = time,
		[COL_LATENCY] = cell_hist(latency),
		[COL_BYTES] = cell_int_if(rows->traits[batch->key->call] & CALL_MOVES_BYTES,
					  (int64_t)batch->returned),
	};
	int err;

	if (outcome == OUTCOME_UNFINISHED)
		return add_to(rows, rows->unfinished, batch, unfinished);
	err = add_to(rows, rows->calls, batch, cells);
	return err || !outcome ? err : add_to(rows, rows->errors, batch, failure);
}

/* Callbacks for the rows of a tally and for single calls; @ctx is the call_rows. */
static int call_rows_add_row(void *ctx, const void *key, const void *value)
{
	const struct syscalls_row *row = value;
	struct hist latency = {};

	hist_merge_raw(&latency, &row->latency);
	return add_batch(ctx, &(struct batch){ key, &row->label, latency.count ? &latency : NULL,
					       row->untimed, row->returned });
}

static int call_rows_add_call(void *ctx, const void *record, size_t size)
{
	const struct syscalls_call *call = record;
	bool timed = call->latency_ns >= 0;
	struct hist latency;

	hist_of_one(&latency, call->latency_ns);
	return add_batch(ctx, &(struct batch){ &call->key, &call->label, timed ? &latency : NULL,
					       !timed, call->returned });
}

/* Works out what needs an interval's totals. */
static void call_rows_finish(struct call_rows *rows)
{
	for (size_t i = 0; i < rows->calls->nr_rows; i++) {
		struct cell *row = rows->calls->rows[i];
		double succeeded = (double)(row[COL_COUNT].integer - row[COL_ERRORS].integer);

		if (!cell_is_null(&row[COL_BYTES]))
			row[COL_MEAN_BYTES] = cell_weighted(
				(double)row[COL_BYTES].integer / succeeded, succeeded);
	}
}

struct syscalls {
	const char *listed;
	bool only_failures;
	int only_errno;
	struct call_rows rows;

	struct session *session;
	struct syscalls_bpf *skel;
	__u32 by;
};

static bool mark_listed(struct call_rows *rows, const char *name, size_t length)
{
	bool found = false;

	for (unsigned int call = 0; call < NR_CALLS; call++) {
		struct name known = call_name(call);

		if (strlen(known.text) == length && !strncmp(known.text, name, length)) {
			rows->traits[call] |= CALL_LISTED;
			found = true;
		}
	}
	return found;
}

static int syscalls_open(void *state, struct session *session)
{
	struct syscalls *syscalls = state;
	const char *name = syscalls->listed;
	int err;

	syscalls->session = session;
	syscalls->by = *session_opts(session)->by.words ? task_fields_asked(session) : BY_PID;
	err = call_rows_open(&syscalls->rows, session, syscalls->by);
	while (!err && name) {
		size_t length = strcspn(name, ",");

		if (!mark_listed(&syscalls->rows, name, length))
			return session_misuse(
				session,
				"there is no system call '%.*s' on this architecture; --syscall takes names such as read,openat",
				(int)length, name);
		name = name[length] ? name + length + 1 : NULL;
	}
	return err;
}

static int syscalls_load(void *state)
{
	struct syscalls *syscalls = state;
	struct tracer *tracer = syscalls->rows.tracer;
	struct syscalls_bpf *skel = syscalls_bpf__open_opts(tracer_open_opts(tracer));

	if (!skel)
		return -errno;
	syscalls->skel = skel;
	skel->rodata->settings = (struct syscalls_config){
		.by = syscalls->by,
		.only_errno = syscalls->only_errno,
		.only_failures = syscalls->only_failures,
		.only_listed = syscalls->listed,
	};
	memcpy(skel->rodata->traits, syscalls->rows.traits, sizeof(skel->rodata->traits));
	bpf_map__set_max_entries(skel->maps.shared_rows,
				 kernel_feature_allowed("syscall_rows") ? NR_SHARED_ROWS : 1);
	return tracer_add_ring(tracer, skel->maps.overflow, OVERFLOW_RING_SIZE, call_rows_add_call, &syscalls->rows) ?:
	       tracer_load(tracer, skel->skeleton) ?:
	       iterator_run(skel->links.syscalls_adopt, 0, NULL, NULL);
}

static int syscalls_read(void *state)
{
	struct syscalls *syscalls = state;
	struct syscalls_bpf *skel = syscalls->skel;
	struct call_rows *rows = &syscalls->rows;
	int err = 0;

	if (session_is_over(syscalls->session))
		err = iterator_run(skel->links.syscalls_pending, sizeof(struct syscalls_call),
				   call_rows_add_call, rows);
	if (!err)
		err = local_rows_drain(rows->tracer, skel->maps.local_rows, skel->maps.shared_rows,
				       call_rows_add_row, rows);
	call_rows_finish(rows);
	return err;
}

static void syscalls_close(void *state)
{
	struct syscalls *syscalls = state;

	syscalls_bpf__destroy(syscalls->skel);
}

static const char *parse_errno(const char *arg, void *field)
{
	static const char *const synonyms[] = {
		[EAGAIN] = "EWOULDBLOCK",
		[EDEADLK] = "EDEADLOCK",
		[EOPNOTSUPP] = "ENOTSUP",
	};
	char *end;
	long given = strtol(arg, &end, 10);

	for (size_t number = 0; number < ARRAY_SIZE(synonyms); number++) {
		if (synonyms[number] && !strcasecmp(arg, synonyms[number]))
			arg = strerrorname_np((int)number);
	}
	for (int number = 1; number <= MAX_ERRNO; number++) {
		if (*end ? !strcasecmp(arg, errno_name(number).text) : given == number) {
			*(int *)field = number;
			return NULL;
		}
	}
	return "an errno, such as ENOENT or 2";
}

#define FIELD(kind, field) OWN_FIELD(kind, struct syscalls, field)

static const struct option_def options[] = {
	{ "syscall", .arg = "LIST", FIELD(OPTION_TEXT, listed), .doc = "Only these: read,write" },
	{ "failures", .key = 'x', FIELD(OPTION_FLAG, only_failures),
	  .doc = "Only calls that fail" },
	{ "errno", .key = 'e', .arg = "ERRNO", FIELD(OPTION_CUSTOM, only_errno),
	  .parse = parse_errno, .doc = "Only calls that fail with this, by name or number" },
	{ "latency", .key = 'L', FIELD(OPTION_FLAG, rows.by_time),
	  .doc = "Order by total time, not by count" },
	{ "top", .key = 'T', .arg = "N", FIELD(OPTION_NUMBER, rows.top), .max = UINT32_MAX,
	  .doc = "Show N rows in text, or 0 for all (20)" },
	{ "hist", FIELD(OPTION_FLAG, rows.histograms), .doc = "Draw each row's histogram" },
	{ "timestamp", SHARED_FIELD(OPTION_FLAG, output.timestamps),
	  .doc = "Print the time above each report" },
	{ OPTION_GROUP_BY('P', "process", "pid") },
	{ OPTION_MILLISECONDS },
	{ "interval", .key = 'i' },
	{ "duration", .key = 'd' },
	{ "cgroup", .key = 'c' },
	{},
};

const struct collector syscalls_collector = {
	.name = "syscalls",
	.summary = "System calls by process: counts, errors, time and sizes",
	.examples = "  asp-syscalls -d 10                the busiest calls, for ten seconds\n"
		    "  asp-syscalls -L -p 812            where one process spends its time\n"
		    "  asp-syscalls --by syscall 1       the whole machine, each second\n"
		    "  asp-syscalls -x -- make           the calls that fail in a build\n"
		    "  asp-syscalls --syscall accept4 --hist\n",
	.subject = "system calls",
	.keys = "syscall," TASK_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.max_birth_rate = 400,
	.options = options,
	.state_size = sizeof(struct syscalls),
	.defaults = &(const struct syscalls){ .rows.top = 20 },
	.open = syscalls_open,
	.load = syscalls_load,
	.read = syscalls_read,
	.close = syscalls_close,
};
