// SPDX-License-Identifier: MIT
#include "collect/syscalls/rows.h"

#include <errno.h>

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

int call_rows_open(struct call_rows *rows, struct session *session, __u32 by)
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
	struct name error = outcome ? errno_name(outcome) : (struct name){};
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

int call_rows_add_row(void *ctx, const void *key, const void *value)
{
	const struct syscalls_row *row = value;
	struct hist latency = {};

	hist_merge_raw(&latency, &row->latency);
	return add_batch(ctx, &(struct batch){ key, &row->label, latency.count ? &latency : NULL,
					       row->untimed, row->returned });
}

int call_rows_add_call(void *ctx, const void *record, size_t size)
{
	const struct syscalls_call *call = record;
	bool timed = call->latency_ns >= 0;
	struct hist latency;

	hist_of_one(&latency, call->latency_ns);
	return add_batch(ctx, &(struct batch){ &call->key, &call->label, timed ? &latency : NULL,
					       !timed, call->returned });
}

void call_rows_finish(struct call_rows *rows)
{
	for (size_t i = 0; i < rows->calls->nr_rows; i++) {
		struct cell *row = rows->calls->rows[i];
		double succeeded = (double)(row[COL_COUNT].integer - row[COL_ERRORS].integer);

		if (!cell_is_null(&row[COL_BYTES]))
			row[COL_MEAN_BYTES] = cell_weighted(
				(double)row[COL_BYTES].integer / succeeded, succeeded);
	}
}
