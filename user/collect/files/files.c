// SPDX-License-Identifier: MIT
/* asp-files: its options and hooks. */
#include <errno.h>
#include <unistd.h>

#include "collect/files/stacks.h"
#include "collect/tracer/local_rows.h"
#include "sys/file_use.h"
#include "sys/helper.h"
#include "sys/kernel.h"

#include "files.skel.h"

#define NR_SHARED_ROWS 16384
#define RING_SIZE (8U << 20)

struct files {
	bool with_stacks;
	struct file_rows rows;

	struct session *session;
	struct files_config config;
	struct files_bpf *skel;
	struct file_stacks stacks;
};

static int files_open(void *state, struct session *session)
{
	struct files *files = state;
	struct files_config *config = &files->config;
	int err;

	files->session = session;
	config->by = task_fields_asked(session);
	if (!config->by && !session_groups_by(session, "file"))
		config->by = BY_PID;
	config->times_all = session_opts(session)->stacks.exact;
	config->page_size = getpagesize();
	err = file_rows_open(&files->rows, session, config->by);
	if (err || !files->with_stacks)
		return err;
	config->stacks = files->rows.by_bytes ? WEIGH_BYTES : WEIGH_TIME;
	return file_stacks_open(&files->stacks, session, config->stacks);
}

static int take_record(void *ctx, const void *record, size_t size)
{
	const struct files_event *event = record;
	struct files *files = ctx;
	int err;

	if (event->kind == FILES_STACK)
		return file_stacks_hold(&files->stacks, record);
	err = event->io.token ? file_stacks_add(&files->stacks, event) : 0;
	return err ?: file_rows_add_event(&files->rows, event);
}

/* A kernel may have been built without io_uring. */
static int choose_uring_hooks(struct files_bpf *skel, const struct btf *btf)
{
	static const char *const names[] = { "io_uring_submit_req", "io_uring_submit_sqe" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (kernel_tracepoint_args(btf, names[i]))
			return bpf_program__set_attach_target(skel->progs.files_uring_submit, 0,
							      names[i]);
	}
	bpf_program__set_autoload(skel->progs.files_uring_submit, false);
	return bpf_program__set_autoload(skel->progs.files_uring_complete, false);
}

static int configure(struct files *files)
{
	struct files_bpf *skel = files->skel;
	__u32 ring_size = RING_SIZE;

	skel->rodata->settings = files->config;
	skel->rodata->settings.asp_pid = getpid();
	skel->rodata->settings.helper_pid = helper_pid();
	file_calls_fill(&skel->rodata->file_calls);
	if (files->with_stacks) {
		/* A call's stack is taken as it returns, when its kernel frames are gone. */
		skel->rodata->stack_config.max_bytes =
			stack_source_config(files->stacks.source).max_bytes;
		skel->bss->stack_period = file_stacks_period(&files->stacks);
		ring_size = stack_source_ring_size(files->stacks.source);
	}
	bpf_program__set_autoload(skel->progs.files_exec, session_child(files->session));
	bpf_map__set_max_entries(skel->maps.shared_rows,
				 kernel_feature_allowed("file_rows") ? NR_SHARED_ROWS : 1);
	return tracer_add_ring(files->rows.tracer, skel->maps.records, ring_size, take_record,
			       files)
		       ?: choose_uring_hooks(skel, tracer_btf(files->rows.tracer));
}

static int files_load(void *state)
{
	struct files *files = state;
	struct tracer *tracer = files->rows.tracer;
	struct files_bpf *skel = files_bpf__open_opts(tracer_open_opts(tracer));

	if (!skel)
		return -errno;
	files->skel = skel;
	return configure(files) ?: tracer_load(tracer, skel->skeleton) ?:
	       iterator_run(skel->links.files_adopt, 0, NULL, NULL);
}

static int files_poll(void *state)
{
	struct files *files = state;

	if (files->with_stacks)
		files->skel->bss->stack_period = file_stacks_period(&files->stacks);
	return 0;
}

static int files_read(void *state)
{
	struct files *files = state;
	struct files_bpf *skel = files->skel;
	struct file_rows *rows = &files->rows;
	int err = local_rows_drain(rows->tracer, skel->maps.local_rows, skel->maps.shared_rows,
				   file_rows_add_row, rows);

	file_rows_end_interval(rows);
	if (!err && session_is_over(files->session))
		err = iterator_run(skel->links.files_pending, sizeof(struct files_event),
				   file_rows_add_unfinished, rows);
	if (skel->bss->saw_compat_call)
		session_hint(files->session, "the calls of 32-bit programs are left out");
	return err || !files->with_stacks ? err : file_stacks_read(&files->stacks);
}

static void files_close(void *state)
{
	struct files *files = state;

	files_bpf__destroy(files->skel);
	file_stacks_close(&files->stacks);
	file_rows_close(&files->rows);
}

#define FIELD(kind, field) OWN_FIELD(kind, struct files, field)

static const struct option_def options[] = {
	{ "bytes", .key = 'b', FIELD(OPTION_FLAG, rows.by_bytes),
	  .doc = "Order files and weigh stacks by bytes, not by time" },
	{ "stacks", FIELD(OPTION_FLAG, with_stacks),
	  .doc = "Add up the I/O by the code that does it" },
	{ "top", .arg = "N", FIELD(OPTION_NUMBER, rows.top), .max = UINT32_MAX,
	  .doc = "Show N rows in text, or 0 for all (20)" },
	{ OPTION_TIMESTAMP },
	{ OPTION_FOLDED },
	{},
};

static const struct card cards[] = {
	{ "grid", "disks", "files", "Files", .id = "files", .order = 2, .first_rows = 10 },
	{ "grid", "disks", "unfinished", "Still waiting for a file", .id = "files-waiting",
	  .order = 2 },
	{ "grid", "disks", "failures", "Errors on files", .id = "file-errors", .order = 2,
	  .first_rows = 5 },
	{ "flame", "code", "stacks", "File I/O flame graph", .id = "file-io", .order = 2 },
	{},
};

const struct collector files_collector = {
	.name = "files",
	.summary = "Reads, writes, syncs and waits, by file and process",
	.examples = "  asp-files 5 1                     the files that take the most time\n"
		    "  asp-files -p 812 1                those of one process, each second\n"
		    "  asp-files --by file --bytes       the busiest files, whoever uses them\n"
		    "  asp-files -- make                 a build, with the opens that fail\n"
		    "  asp-files -p 812 --stacks -o io.html  the code that does the I/O\n",
	.subject = "file I/O",
	.keys = "file,op,pid,tid,comm,uid,cgroup,pidns",
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_INTERVAL,
	.max_birth_rate = 400,
	.layout = { "disks", cards },
	.options = options,
	.state_size = sizeof(struct files),
	.defaults = &(const struct files){ .rows.top = 20 },
	.open = files_open,
	.load = files_load,
	.poll = files_poll,
	.read = files_read,
	.close = files_close,
};
