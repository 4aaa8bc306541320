// SPDX-License-Identifier: MIT
/* Turns what the BPF side counted into tables. */
#include <errno.h>

#include "collect/biolat/private.h"

#define MAX_HISTS_SHOWN 32

enum {
	LAT_DISK = NR_TASK_COLUMNS,
	LAT_OP,
	LAT_REQUESTS,
	LAT_BYTES,
	LAT_ERRORS,
	LAT_LATENCY,
	LAT_QUEUE,
	LAT_DEVICE,
	NR_LAT_COLUMNS
};

static const struct column latency_columns[] = {
	TASK_COLUMNS,
	[LAT_DISK] = { "disk", "DISK", TYPE_TEXT },
	[LAT_OP] = { "op", "OP", TYPE_TEXT },
	[LAT_REQUESTS] = { "requests", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[LAT_BYTES] = { "bytes", NULL, TYPE_INT, UNIT_BYTES, MERGE_SUM },
	[LAT_ERRORS] = { "errors", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[LAT_LATENCY] = { "latency_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, .sort = true },
	[LAT_QUEUE] = { "queue_ns", NULL, TYPE_HIST, UNIT_NS, MERGE_SUM },
	[LAT_DEVICE] = { "device_ns", NULL, TYPE_HIST, UNIT_NS, MERGE_SUM },
};

enum {
	SUM_DISK,
	SUM_OP,
	SUM_REQUESTS,
	SUM_BYTES,
	SUM_IOPS,
	SUM_THROUGHPUT,
	SUM_ERRORS,
	SUM_QUEUE,
	SUM_DEVICE,
	NR_SUM_COLUMNS
};

static const struct column summary_columns[] = {
	[SUM_DISK] = { "disk", "DISK", TYPE_TEXT },
	[SUM_OP] = { "op", "OP", TYPE_TEXT },
	[SUM_REQUESTS] = { "requests", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	[SUM_BYTES] = { "bytes", NULL, TYPE_INT, UNIT_BYTES, MERGE_SUM },
	[SUM_IOPS] = { "requests_per_second", "IOPS", TYPE_REAL, UNIT_PER_SECOND, MERGE_SUM },
	[SUM_THROUGHPUT] = { "bytes_per_second", "THROUGHPUT", TYPE_REAL, UNIT_BYTES_PER_SECOND,
			     MERGE_SUM },
	[SUM_ERRORS] = { "errors", "ERRORS", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[SUM_QUEUE] = { "queue_ns", "QUEUE", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_MEAN },
	[SUM_DEVICE] = { "device_ns", "DEVICE", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_MEAN },
};

enum {
	EV_TIME,
	EV_PID,
	EV_COMM,
	EV_DISK,
	EV_OP,
	EV_SECTOR,
	EV_BYTES,
	EV_QUEUE,
	EV_DEVICE,
	EV_LATENCY,
	EV_FAILED,
	NR_EV_COLUMNS
};

static const struct column event_columns[] = {
	[EV_TIME] = { "time", "TIME", TYPE_TIME },
	[EV_PID] = { "pid", "PID", .width = 7 },
	[EV_COMM] = { "comm", "COMM", TYPE_TEXT, .width = 10 },
	[EV_DISK] = { "disk", "DISK", TYPE_TEXT, .width = 7 },
	[EV_OP] = { "op", "OP", TYPE_TEXT, .width = 5 },
	[EV_SECTOR] = { "sector" },
	[EV_BYTES] = { "bytes", "SIZE", TYPE_INT, UNIT_BYTES, .width = 8 },
	[EV_QUEUE] = { "queue_ns", "QUEUE", TYPE_INT, UNIT_NS, .width = 7 },
	[EV_DEVICE] = { "device_ns", "DEVICE", TYPE_INT, UNIT_NS, .width = 7 },
	[EV_LATENCY] = { "latency_ns", NULL, TYPE_INT, UNIT_NS },
	[EV_FAILED] = { "errors", "E", TYPE_INT, UNIT_COUNT },
};

static const struct table_def latency_def = { "latency", .view = VIEW_HIST,
					      TABLE_COLUMNS(latency_columns),
					      .max_rows = MAX_HISTS_SHOWN };
static const struct table_def summary_def = { "disks", TABLE_COLUMNS(summary_columns) };
static const struct table_def event_def = { "events", .view = VIEW_EVENTS,
					    TABLE_COLUMNS(event_columns) };

const char *biolat_op_name(enum biolat_op op)
{
	static const char *const names[NR_BIOLAT_OPS] = {
		[BIOLAT_READ] = "read",       [BIOLAT_WRITE] = "write", [BIOLAT_FLUSH] = "flush",
		[BIOLAT_DISCARD] = "discard", [BIOLAT_OTHER] = "other",
	};

	return names[op];
}

int biolat_rows_open(struct biolat *biolat)
{
	biolat->latency = task_table(biolat->session, &latency_def, biolat->by);
	biolat->disks = session_table(biolat->session, &summary_def);
	if (!biolat->latency || !biolat->disks)
		return -ENOMEM;
	biolat->latency->columns[LAT_OP].hidden = !biolat->by_op;
	if (biolat->queued) {
		biolat->latency->columns[LAT_LATENCY].title = "QUEUE AND DEVICE";
		biolat->latency->columns[LAT_QUEUE].title = "QUEUE ALONE";
	}
	if (biolat->slower_ns == BIOLAT_LIST_NONE)
		return 0;
	biolat->events = session_table(biolat->session, &event_def);
	return biolat->events ? 0 : -ENOMEM;
}

static struct cell cell_of_raw(struct hist *hist, const struct raw_hist *raw)
{
	*hist = (struct hist){};
	hist_merge_raw(hist, raw);
	return cell_hist(hist->count ? hist : NULL);
}

/* With no @task, the submitter is unknown or was not asked for. */
static int add_row(struct biolat *biolat, enum biolat_op op, const struct task_key *task,
		   const struct biolat_row *row)
{
	struct hist queue, device, total;
	struct cell cells[NR_LAT_COLUMNS] = {
		[LAT_DISK] = cell_text(row->disk.text),
		[LAT_OP] = cell_text(biolat_op_name(op)),
		[LAT_REQUESTS] = cell_int((int64_t)row->requests),
		[LAT_BYTES] = cell_int((int64_t)row->bytes),
		[LAT_ERRORS] = cell_int((int64_t)row->errors),
		[LAT_LATENCY] = cell_of_raw(&total, biolat->queued ? &row->total : &row->device),
		[LAT_QUEUE] = cell_of_raw(&queue, &row->queue),
		[LAT_DEVICE] = cell_of_raw(&device, &row->device),
	};
	const struct cell summary[NR_SUM_COLUMNS] = {
		[SUM_DISK] = cells[LAT_DISK],         [SUM_OP] = cells[LAT_OP],
		[SUM_REQUESTS] = cells[LAT_REQUESTS], [SUM_BYTES] = cells[LAT_BYTES],
		[SUM_ERRORS] = cells[LAT_ERRORS],     [SUM_QUEUE] = cells[LAT_QUEUE],
		[SUM_DEVICE] = cells[LAT_DEVICE],
	};
	int err = task ? task_table_add(biolat->tracer, biolat->latency, task, &row->label, cells)
		       : table_add(biolat->latency, cells);

	if (device.count && !queue.count)
		session_hint(biolat->session,
			     "%s has no queue times while /sys/block/%s/queue/iostats is 0",
			     row->disk.text, row->disk.text);
	return err ?: table_add(biolat->disks, summary) ?:
		      session_lost(biolat->session, "untimed", row->requests - total.count);
}

int biolat_add_local(void *ctx, const void *key, const void *value)
{
	const struct biolat_local *local = value;
	int err = 0;

	for (size_t i = 0; !err && i < BIOLAT_LOCAL_ROWS && local->ids[i]; i++)
		err = add_row(ctx, (__u32)local->ids[i] - 1, NULL, &local->rows[i]);
	return err;
}

int biolat_add_shared(void *ctx, const void *key, const void *value)
{
	const struct biolat_key *shared = key;

	return add_row(ctx, shared->op, shared->has_task ? &shared->task : NULL, value);
}

/* A time that is not known leaves @hist empty. */
static void raw_hist_of_one(struct raw_hist *hist, int64_t time_ns)
{
	if (time_ns < 0)
		return;
	hist->slots[hist_slot(time_ns)] = 1;
	hist->sum = hist->max = time_ns;
}

int biolat_add_overflow(void *ctx, const void *record, size_t size)
{
	const struct biolat_overflow *overflow = record;
	const struct biolat_request *request = &overflow->request;
	struct biolat_row row = { overflow->disk, overflow->label, .requests = 1,
				  .bytes = request->bytes, .errors = request->failed };

	raw_hist_of_one(&row.device, request->device_ns);
	raw_hist_of_one(&row.queue, request->queue_ns);
	if (request->queue_ns >= 0)
		raw_hist_of_one(&row.total, request->queue_ns + request->device_ns);
	return biolat_add_shared(ctx, &overflow->key, &row);
}

void biolat_set_rates(struct biolat *biolat)
{
	double seconds = session_seconds(biolat->session);

	for (size_t i = 0; i < biolat->disks->nr_rows; i++) {
		struct cell *row = biolat->disks->rows[i];

		row[SUM_IOPS] = cell_real((double)row[SUM_REQUESTS].integer / seconds);
		row[SUM_THROUGHPUT] = cell_real((double)row[SUM_BYTES].integer / seconds);
	}
}

int biolat_add_event(void *ctx, const void *record, size_t size)
{
	struct biolat *biolat = ctx;
	const struct biolat_event *event = record;
	const struct biolat_request *request = &event->request;
	int64_t queue_ns = biolat->queued ? request->queue_ns : 0;
	const struct cell cells[NR_EV_COLUMNS] = {
		[EV_TIME] = tracer_time_cell(biolat->tracer, request->ended_ns),
		[EV_PID] = cell_int_if(event->pid, event->pid),
		[EV_COMM] = cell_text(event->pid ? event->label.comm : NULL),
		[EV_DISK] = cell_text(event->disk.text),
		[EV_OP] = cell_text(biolat_op_name(request->op)),
		[EV_SECTOR] = cell_int_if(request->bytes, (int64_t)request->sector),
		[EV_BYTES] = cell_int(request->bytes),
		[EV_QUEUE] = cell_int_if(request->queue_ns >= 0, request->queue_ns),
		[EV_DEVICE] = cell_int(request->device_ns),
		[EV_LATENCY] = cell_int_if(queue_ns >= 0, queue_ns + request->device_ns),
		[EV_FAILED] = cell_int(request->failed),
	};

	return table_add(biolat->events, cells);
}
