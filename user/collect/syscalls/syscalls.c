// SPDX-License-Identifier: MIT
/* asp-syscalls: its options and its hooks. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "collect/syscalls/rows.h"
#include "collect/tracer/local_rows.h"
#include "sys/kernel.h"

#include "syscalls.skel.h"

#define NR_SHARED_ROWS 16384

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
	return tracer_load(tracer, skel->skeleton) ?:
	       tracer_watch_ring(tracer, skel->maps.overflow, call_rows_add_call, &syscalls->rows) ?:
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
	.crowd_rate = 400,
	.options = options,
	.state_size = sizeof(struct syscalls),
	.defaults = &(const struct syscalls){ .rows.top = 20 },
	.open = syscalls_open,
	.load = syscalls_load,
	.read = syscalls_read,
	.close = syscalls_close,
};
