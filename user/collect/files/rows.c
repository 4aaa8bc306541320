// SPDX-License-Identifier: MIT
#include "collect/files/rows.h"

#include <errno.h>

#include "hash.h"
#include "sys/errno_name.h"
#include "sys/file_use.h"

/* A walk over a file system must not fill memory, so past these the lightest files share a row. */
#define ROWS_KEPT 20000
#define OTHER_FILES "[other files]"

enum {
	COL_OP = NR_TASK_COLUMNS,
	COL_FILE,
	COL_COUNT,
	NR_SHARED_COLUMNS,

	COL_VIA = NR_SHARED_COLUMNS,
	COL_ERRORS,
	COL_BYTES,
	COL_TIME,
	COL_LATENCY,
	COL_BLOCKED,
	COL_MISSES,
	COL_MISSED_BYTES,
	COL_FILESYSTEM,
	COL_DISK,
	NR_FILE_COLUMNS,

	FAILURE_ERRNO = NR_SHARED_COLUMNS,
	NR_FAILURE_COLUMNS,

	UNFINISHED_TIME = NR_SHARED_COLUMNS,
	NR_UNFINISHED_COLUMNS,
};

#define SHARED_COLUMNS                                                                            \
	TASK_COLUMNS, [COL_OP] = { "op", "OP", TYPE_TEXT },                                       \
		      [COL_FILE] = { "file", "FILE", TYPE_TEXT, .whole = true, .heading = true }, \
		      [COL_COUNT] = { "count", "COUNT", TYPE_INT, UNIT_COUNT, MERGE_SUM }

static const struct column file_columns[] = {
	SHARED_COLUMNS,
	[COL_VIA] = { "via", NULL, TYPE_TEXT },
	[COL_ERRORS] = { "errors", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_BYTES] = { "bytes", "BYTES", TYPE_INT, UNIT_BYTES, MERGE_SUM },
	[COL_TIME] = { "time_ns", "TIME", TYPE_INT, UNIT_NS, MERGE_SUM },
	[COL_LATENCY] = { "latency_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_P99,
			  .spare = true },
	[COL_BLOCKED] = { "blocked_ns", "BLOCKED", TYPE_INT, UNIT_NS, MERGE_SUM },
	[COL_MISSES] = { "misses", "MISSES", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[COL_MISSED_BYTES] = { "missed_bytes", NULL, TYPE_INT, UNIT_BYTES, MERGE_SUM },
	[COL_FILESYSTEM] = { "filesystem", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	[COL_DISK] = { "disk", NULL, TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column failure_columns[] = {
	SHARED_COLUMNS,
	[FAILURE_ERRNO] = { "errno", "ERRNO", TYPE_TEXT },
};

static const struct column unfinished_columns[] = {
	SHARED_COLUMNS,
	[UNFINISHED_TIME] = { "time_ns", "TIME", TYPE_INT, UNIT_NS, MERGE_SUM, .sort = true },
};

static const struct table_def files_def = { "files", TABLE_COLUMNS(file_columns) };
static const struct table_def failures_def = { "failures",
					       "Errors:", TABLE_COLUMNS(failure_columns) };
static const struct table_def unfinished_def = { "unfinished", "Still waiting:",
						 TABLE_COLUMNS(unfinished_columns) };

struct row_name {
	UT_hash_handle hh;
	__u64 id;
	__u32 epoch; /* the latest in which it has a row */
	struct file_name place;
	char path[];
};

/* Some operations of one kind on one file, all with the same outcome. */
struct batch {
	const struct files_key *key;
	const struct task_label *label;
	const struct files_sums *sums;
	const struct hist *latency; /* NULL if none was timed */
	const struct file_name *place;
	const char *path;
};

const char *file_op_name(enum file_op op)
{
	static const char *const names[NR_FILE_OPS] = {
		[FILE_READ] = "read",     [FILE_WRITE] = "write",   [FILE_SYNC] = "sync",
		[FILE_FAULT] = "fault",   [FILE_OPEN] = "open",     [FILE_STAT] = "stat",
		[FILE_LOCK] = "lock",     [FILE_RESIZE] = "resize", [FILE_RENAME] = "rename",
		[FILE_UNLINK] = "unlink",
	};

	return names[op];
}

void files_event_path(const struct files_event *event, char path[FILES_PATH_SIZE])
{
	file_name_path(&event->name.head, path, FILES_PATH_SIZE);
	if (!*path)
		snprintf(path, FILES_PATH_SIZE, "[unknown]");
}

int file_rows_open(struct file_rows *rows, struct session *session, __u32 by)
{
	rows->session = session;
	rows->files = task_table(session, &files_def, by);
	rows->failures = task_table(session, &failures_def, by);
	rows->unfinished = task_table(session, &unfinished_def, by);
	if (!rows->files || !rows->failures || !rows->unfinished)
		return -ENOMEM;
	rows->files->columns[rows->by_bytes ? COL_BYTES : COL_TIME].sort = true;
	rows->failures->columns[COL_COUNT].sort = true;
	rows->files->max_rows = rows->top;
	rows->failures->max_rows = rows->unfinished->max_rows = (rows->top + 3) / 4;
	rows->fold_files_at = rows->fold_failures_at = 2 * ROWS_KEPT;
	return tracer_get(session, &rows->tracer);
}

void file_rows_close(struct file_rows *rows)
{
	hash_free_all(rows->names);
}

static bool is_light(const struct table *table, size_t row, void *ctx)
{
	return row >= ROWS_KEPT;
}

static int fold_light_rows(struct table *table)
{
	struct table_def def = table_def_of(table);
	struct table *others = table_new(&def);
	int err = others ? 0 : -ENOMEM;

	table_sort(table);
	for (size_t row = ROWS_KEPT; !err && row < table->nr_rows; row++) {
		struct cell cells[NR_FILE_COLUMNS] = {};

		memcpy(cells, table->rows[row], table->nr_columns * sizeof(*cells));
		cells[COL_FILE] = cell_text(OTHER_FILES);
		cells[COL_FILESYSTEM] = cells[COL_DISK] = cell_text(NULL);
		err = table_add(others, cells);
	}
	if (!err)
		table_remove_if(table, is_light, NULL);
	for (size_t row = 0; !err && row < others->nr_rows; row++)
		err = table_add(table, others->rows[row]);
	table_free(others);
	return err;
}

static int keep_small(struct file_rows *rows, struct table *table, size_t *fold_at)
{
	int err;

	if (table->nr_rows < *fold_at)
		return 0;
	session_hint(rows->session,
		     "so many files were used that the least share the row " OTHER_FILES
		     "; an interval keeps more apart");
	err = fold_light_rows(table);
	*fold_at = table->nr_rows + ROWS_KEPT;
	return err;
}

static int add_to(struct file_rows *rows, struct table *table, const struct batch *batch,
		  struct cell *cells)
{
	cells[COL_OP] = cell_text(file_op_name(batch->key->op));
	cells[COL_FILE] = cell_text(batch->path);
	cells[COL_COUNT] = cell_int((int64_t)batch->sums->count);
	return task_table_add(rows->tracer, table, &batch->key->task, batch->label, cells);
}

static int add_failures(struct file_rows *rows, const struct batch *batch)
{
	struct errno_name error = errno_name(batch->key->error);
	struct cell cells[NR_FAILURE_COLUMNS] = { [FAILURE_ERRNO] = cell_text(error.text) };

	return add_to(rows, rows->failures, batch, cells)
		       ?: keep_small(rows, rows->failures, &rows->fold_failures_at);
}

static int add_batch(struct file_rows *rows, const struct batch *batch)
{
	static const char *const interfaces[NR_INTERFACES] = { NULL, "io_uring", "aio" };
	const struct files_sums *sums = batch->sums;
	const struct files_key *key = batch->key;
	const struct file_name *place = batch->place;
	bool in_thread = key->via == VIA_CALL;
	bool reads = key->op == FILE_READ || key->op == FILE_FAULT;
	struct cell cells[NR_FILE_COLUMNS] = {
		[COL_VIA] = cell_text(interfaces[key->via]),
		[COL_ERRORS] =
			cell_int_if(key->via != VIA_AIO, key->error ? (int64_t)sums->count : 0),
		[COL_BYTES] = cell_int_if(reads || key->op == FILE_WRITE, (int64_t)sums->bytes),
		[COL_TIME] = cell_int_if(key->via != VIA_AIO,
					 batch->latency ? (int64_t)batch->latency->sum : 0),
		[COL_LATENCY] = cell_hist(batch->latency),
		[COL_BLOCKED] = cell_int_if(in_thread, (int64_t)sums->blocked_ns),
		[COL_MISSES] = cell_int_if(in_thread && reads, (int64_t)sums->misses),
		[COL_MISSED_BYTES] = cell_int_if(in_thread && reads, (int64_t)sums->missed_bytes),
		[COL_FILESYSTEM] = cell_text(*place->filesystem ? place->filesystem : NULL),
		[COL_DISK] = cell_text(*place->disk ? place->disk : NULL),
	};
	int err = key->error ? add_failures(rows, batch) : 0;

	/* A search along a list of folders fails many times, and fast. */
	if (err || (key->op >= FILE_OPEN && !key->slept))
		return err;
	return add_to(rows, rows->files, batch, cells)
		       ?: keep_small(rows, rows->files, &rows->fold_files_at);
}

static struct row_name *find_name(const struct file_rows *rows, __u64 id)
{
	struct row_name *name;

	HASH_FIND(hh, rows->names, &id, sizeof(id), name);
	return name;
}

static int keep_name(struct file_rows *rows, const struct batch *batch)
{
	struct row_name *name = find_name(rows, batch->key->file);

	if (!name) {
		name = calloc(1, sizeof(*name) + strlen(batch->path) + 1);
		if (!name)
			return -ENOMEM;
		name->id = batch->key->file;
		name->place = *batch->place;
		memcpy(name->path, batch->path, strlen(batch->path));
		HASH_ADD(hh, rows->names, id, sizeof(name->id), name);
	}
	if (batch->key->epoch > name->epoch)
		name->epoch = batch->key->epoch;
	return 0;
}

int file_rows_add_event(struct file_rows *rows, const struct files_event *event)
{
	const struct files_io *io = &event->io;
	char path[FILES_PATH_SIZE];
	struct hist latency;
	struct batch batch = { &io->key,          &io->label,
			       &io->sums,         io->latency_ns < 0 ? NULL : &latency,
			       &event->name.head, path };
	int err;

	hist_of_one(&latency, io->latency_ns);
	files_event_path(event, path);
	err = event->kind == FILES_FIRST_OF_ROW ? keep_name(rows, &batch) : 0;
	return err ?: add_batch(rows, &batch);
}

int file_rows_add_row(void *ctx, const void *key, const void *value)
{
	const struct row_name *name = find_name(ctx, ((const struct files_key *)key)->file);
	const struct files_row *row = value;
	struct hist latency = {};

	if (!row->sums.count && !row->sums.bytes)
		return 0;
	hist_merge_raw(&latency, &row->latency);
	return add_batch(ctx, &(struct batch){ key, &row->label, &row->sums,
					       latency.count ? &latency : NULL,
					       name ? &name->place : &(struct file_name){},
					       name ? name->path : "[unknown]" });
}

int file_rows_add_unfinished(void *ctx, const void *record, size_t size)
{
	const struct files_event *event = record;
	const struct files_io *io = &event->io;
	struct cell cells[NR_UNFINISHED_COLUMNS] = { [UNFINISHED_TIME] = cell_int(io->latency_ns) };
	struct file_rows *rows = ctx;
	char path[FILES_PATH_SIZE];

	files_event_path(event, path);
	return add_to(rows, rows->unfinished,
		      &(struct batch){ &io->key, &io->label, &io->sums, .path = path }, cells);
}

void file_rows_end_interval(struct file_rows *rows)
{
	hash_for_each_removed(name, rows->names) {
		if (name->epoch > tracer_epoch(rows->tracer))
			HASH_ADD(hh, rows->names, id, sizeof(name->id), name);
		else
			free(name);
	}
	rows->fold_files_at = rows->fold_failures_at = 2 * ROWS_KEPT;
}
