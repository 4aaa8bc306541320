// SPDX-License-Identifier: MIT
/*
 * A Perfetto trace of the tables "requests" and "segments", and of any table of thread states.
 *
 * One thread can hold up many requests at once, and slices that overlap cannot share a track. So
 * each request has a track of its own in each thread, and Perfetto shows those as one.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "format/format.h"
#include "format/perfetto/trace.h"
#include "util.h"

#define MAX_DEPTH 64
#define MAX_LANES 128
#define REQUEST_DETAILS "id,service,status,answered,kind,pid,frames,chain"
#define SEGMENT_DETAILS "request,object,waker_tid,parts,frames"

struct perfetto {
	struct trace_file trace;
	/* By ID. They may go on in a later interval, so they are written last. */
	struct table *unanswered;
};

/* The segments of one request in one interval. */
struct waterfall {
	struct trace_file *trace;
	const struct table *segments;
	size_t first, end;
	uint64_t start_ns;
	struct lane {
		int32_t tid;
		uint64_t track;
	} lanes[MAX_LANES];
	size_t nr_lanes;
	struct open_slice {
		size_t row;
		uint64_t track, end_ns;
	} open[MAX_DEPTH];
	size_t depth;
	uint64_t now_ns;
};

/* 0 if it is null. A recording is untrusted, so nothing is negative, and sums stay in range. */
static uint64_t number_at(const struct table *table, size_t row, const char *name)
{
	const struct cell *cell =
		table_cell(table, row, name, TYPE_INT) ?: table_cell(table, row, name, TYPE_TIME);

	return cell ? MIN(MAX(cell->integer, 0), INT64_MAX / 2) : 0;
}

static int32_t id_at(const struct table *table, size_t row, const char *name)
{
	return (int32_t)MIN(number_at(table, row, name), INT32_MAX);
}

/* A thread that has only woken another has no segment to say which process it is of. */
static uint64_t add_lane(struct waterfall *fall, int32_t tid)
{
	const struct table *segments = fall->segments;
	char name[32];

	snprintf(name, sizeof(name), tid ? "thread %d" : "no thread", tid);
	for (size_t row = fall->first; tid && row < fall->end; row++) {
		int32_t pid = id_at(segments, row, "pid");
		const char *comm = table_text(segments, row, "comm");

		if (!pid || id_at(segments, row, "tid") != tid)
			continue;
		trace_process(fall->trace, pid, comm);
		return trace_add_track(
			fall->trace, trace_thread(fall->trace, pid, tid, pid == tid ? comm : NULL),
			name);
	}
	return trace_add_track(fall->trace, trace_group(fall->trace, "Elsewhere"), name);
}

static uint64_t lane_of(struct waterfall *fall, int32_t tid)
{
	struct lane lane = { .tid = tid };

	for (size_t i = 0; i < fall->nr_lanes; i++) {
		if (fall->lanes[i].tid == tid)
			return fall->lanes[i].track;
	}
	lane.track = add_lane(fall, tid);
	if (fall->nr_lanes < MAX_LANES)
		fall->lanes[fall->nr_lanes++] = lane;
	return lane.track;
}

static void end_slice(struct waterfall *fall)
{
	const struct open_slice *slice = &fall->open[--fall->depth];
	int32_t waker = id_at(fall->segments, slice->row, "waker_tid");
	struct trace_event event = { .time_ns = slice->end_ns };

	fall->now_ns = slice->end_ns;
	trace_end(fall->trace, slice->track, slice->end_ns);
	if (!waker)
		return;
	event.track = lane_of(fall, waker);
	event.name = "wakes";
	event.flow_from = ++fall->trace->last_id;
	trace_instant(fall->trace, &event);
	trace_instant(fall->trace, &(struct trace_event){ slice->end_ns, slice->track, "woken",
							  .flow_to = event.flow_from });
}

/* Whatever the rows say, a slice begins after the one before it, and stays within its parent. */
static void begin_slice(struct waterfall *fall, size_t row, uint64_t flow)
{
	const struct table *segments = fall->segments;
	const char *object = table_text(segments, row, "object");
	uint64_t from_ns = fall->start_ns + number_at(segments, row, "offset_ns");
	uint64_t to_ns = from_ns + number_at(segments, row, "duration_ns"), limit_ns;
	uint64_t track = lane_of(fall, id_at(segments, row, "tid"));
	char *name;

	while (fall->depth > MIN(number_at(segments, row, "depth"), MAX_DEPTH - 1))
		end_slice(fall);
	limit_ns = fall->depth ? fall->open[fall->depth - 1].end_ns : UINT64_MAX;
	fall->now_ns = MIN(MAX(from_ns, fall->now_ns), limit_ns);
	fall->open[fall->depth++] =
		(struct open_slice){ row, track, MIN(MAX(to_ns, fall->now_ns), limit_ns) };
	if (asprintf(&name, "%s%s%s", table_text(segments, row, "state") ?: "?", object ? " " : "",
		     object ?: "") < 0) {
		fall->trace->err = -ENOMEM;
		return;
	}
	trace_begin(fall->trace, &(struct trace_event){ fall->now_ns, track, name, .flow_to = flow,
							segments, row, SEGMENT_DETAILS });
	free(name);
}

static bool is_segment_of(const struct waterfall *fall, size_t row, uint64_t id)
{
	return number_at(fall->segments, row, "request") == id;
}

/* In merged intervals, the range has those of other requests too. It is empty if there are none. */
static void find_segments(struct waterfall *fall, uint64_t id)
{
	fall->end = fall->segments ? fall->segments->nr_rows : 0;
	while (fall->first < fall->end && !is_segment_of(fall, fall->first, id))
		fall->first++;
	while (fall->first < fall->end && !is_segment_of(fall, fall->end - 1, id))
		fall->end--;
}

/* Merged intervals have a row for each state that a request was in. The longest comes first. */
static bool is_repeat(const struct table *requests, size_t row)
{
	for (size_t earlier = 0; earlier < row; earlier++) {
		if (number_at(requests, earlier, "id") == number_at(requests, row, "id"))
			return true;
	}
	return false;
}

static void put_request(struct trace_file *trace, const struct table *requests, size_t row,
			uint64_t flow)
{
	const char *method = table_text(requests, row, "method");
	const char *path = table_text(requests, row, "path");
	uint64_t start_ns = number_at(requests, row, "start");
	uint64_t track = trace_add_track(trace, trace_group(trace, "Requests"),
					 table_text(requests, row, "service") ?: "?");
	char *name;

	if (asprintf(&name, "%s%s%s", method ?: (path ? "" : "request"), method && path ? " " : "",
		     path ?: "") < 0) {
		trace->err = -ENOMEM;
		return;
	}
	trace_begin(trace, &(struct trace_event){ start_ns, track, name, flow, .table = requests,
						  row, REQUEST_DETAILS });
	trace_end(trace, track, start_ns + number_at(requests, row, "duration_ns"));
	free(name);
}

static const struct column unanswered_columns[] = {
	{ .name = "id" },
	{ "start", .type = TYPE_TIME },
	{ "duration_ns", .merge = MERGE_MAX },
	{ "answered", .type = TYPE_BOOL, .merge = MERGE_MAX },
	{ "service", .type = TYPE_TEXT, .merge = MERGE_LAST },
	{ "method", .type = TYPE_TEXT, .merge = MERGE_LAST },
	{ "path", .type = TYPE_TEXT, .merge = MERGE_LAST },
	{ "kind", .type = TYPE_TEXT, .merge = MERGE_LAST },
	{ "pid", .merge = MERGE_LAST },
};

static bool is_answered(const struct table *requests, size_t row, void *unused)
{
	return table_number(requests, row, "answered") != 0;
}

/* The row of one that is answered takes the place of any earlier one, and then goes. */
static int note_request(struct table *unanswered, const struct table *requests, size_t row)
{
	struct cell cells[ARRAY_SIZE(unanswered_columns)];

	for (size_t col = 0; col < ARRAY_SIZE(cells); col++) {
		const struct column *column = &unanswered_columns[col];

		cells[col] = *(table_cell(requests, row, column->name, column->type)
				       ?: &(struct cell){});
	}
	return table_add(unanswered, cells);
}

static int put_requests(struct perfetto *perfetto, const struct table *requests,
			const struct table *segments)
{
	struct trace_file *trace = &perfetto->trace;
	int err = 0;

	trace_group(trace, "Requests");
	for (size_t row = 0; !err && row < requests->nr_rows; row++) {
		struct waterfall fall = { trace, segments,
					  .start_ns = number_at(requests, row, "start") };
		bool is_over = is_answered(requests, row, NULL);
		uint64_t id = number_at(requests, row, "id"), flow;

		if (is_repeat(requests, row))
			continue;
		find_segments(&fall, id);
		flow = is_over && fall.first < fall.end ? ++trace->last_id : 0;
		if (is_over)
			put_request(trace, requests, row, flow);
		for (size_t at = fall.first; at < fall.end; at++) {
			if (is_segment_of(&fall, at, id))
				begin_slice(&fall, at, at == fall.first ? flow : 0);
		}
		while (fall.depth)
			end_slice(&fall);
		err = note_request(perfetto->unanswered, requests, row);
	}
	table_remove_if(perfetto->unanswered, is_answered, NULL);
	return err;
}

/* A row is of a thread, a process, or a group such as a cgroup. */
static uint64_t owner_of(struct trace_file *trace, const struct table *table, size_t row)
{
	int32_t pid = id_at(table, row, "pid"), tid = id_at(table, row, "tid");
	const char *comm = table_text(table, row, "comm");
	char name[256] = "";

	if (pid)
		return tid ? trace_thread(trace, pid, tid, comm) : trace_process(trace, pid, comm);
	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];
		const struct cell *cell = &table->rows[row][col];

		if (column->hidden || column->merge != MERGE_KEY || cell_is_null(cell))
			continue;
		if (column->type == TYPE_TEXT)
			text_append(name, sizeof(name), "%s%s", *name ? " " : "", cell->text);
		else if (column->type == TYPE_INT)
			text_append(name, sizeof(name), "%s%s %lld", *name ? " " : "", column->name,
				    (long long)cell->integer);
	}
	return trace_group(trace, *name ? name : "All threads");
}

/* An interval has a thread's time in each state, but not their order. So they are counters. */
static void put_states(struct trace_file *trace, const struct report *report,
		       const struct table *table)
{
	for (size_t row = 0; report->duration_ns && row < table->nr_rows; row++) {
		uint64_t owner = owner_of(trace, table, row);
		int32_t tid = id_at(table, row, "tid");

		for (size_t col = 0; col < table->nr_columns; col++) {
			const struct column *column = &table->columns[col];
			double ns = cell_magnitude(column, &table->rows[row][col]);
			char name[64] = "";

			if (!column->glyph || column->hidden || column->unit != UNIT_NS || ns <= 0)
				continue;
			if (tid)
				snprintf(name, sizeof(name), "thread %d ", tid);
			text_append(name, sizeof(name), "%.*s",
				    (int)(strlen(column->name) - strlen("_ns")), column->name);
			trace_percent(trace, owner, name, report->start_ns,
				      report->start_ns + report->duration_ns,
				      100 * ns / (double)report->duration_ns);
		}
	}
}

static struct perfetto *perfetto_new(FILE *file)
{
	const struct table_def def = { "unanswered", NULL, VIEW_NONE,
				       TABLE_COLUMNS(unanswered_columns) };
	struct perfetto *perfetto = calloc(1, sizeof(*perfetto));

	if (perfetto) {
		perfetto->trace.file = file;
		perfetto->unanswered = table_new(&def);
	}
	if (perfetto && perfetto->unanswered)
		return perfetto;
	free(perfetto);
	return NULL;
}

static int perfetto_write(struct sink *sink, const struct report *report)
{
	struct perfetto *perfetto = sink->state = sink->state ?: perfetto_new(sink->file);
	const struct table *requests = report_table(report, "requests");
	int err = perfetto ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < report->nr_tables; i++) {
		const struct table *table = report->tables[i];

		if (table->view == VIEW_BARS)
			put_states(&perfetto->trace, report, table);
		else if (table->view == VIEW_REQUESTS && requests)
			err = put_requests(perfetto, requests, report_table(report, "segments"));
	}
	return err ?: perfetto->trace.err;
}

static int perfetto_finish(struct sink *sink)
{
	struct perfetto *perfetto = sink->state;
	int err;

	if (!perfetto)
		return -ENOMEM;
	for (size_t row = 0; row < perfetto->unanswered->nr_rows; row++)
		put_request(&perfetto->trace, perfetto->unanswered, row, 0);
	err = trace_finish(&perfetto->trace) ?: (perfetto->trace.has_begun ? 0 : -ENODATA);
	table_free(perfetto->unanswered);
	free(perfetto);
	sink->state = NULL;
	return err;
}

const struct format perfetto_format = {
	.name = "perfetto",
	.endings = ".pftrace,.perfetto-trace",
	.binary = "a Perfetto trace",
	.needs_threads = true,
	.whole_run = true,
	.write = perfetto_write,
	.finish = perfetto_finish,
};
