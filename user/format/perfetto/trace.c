// SPDX-License-Identifier: MIT
/* A trace is a list of packets, so each can be written by itself. Perfetto sorts them by time. */
#include "format/perfetto/trace.h"

#include <errno.h>
#include <stdlib.h>

#include "hash.h"
#include "util.h"

#include "trace.pb-c.h"

#define SEQUENCE_ID 1
#define SEQ_INCREMENTAL_STATE_CLEARED 1
#define MAX_DETAILS 16
#define MAX_STACK_TEXT 4096

struct track {
	UT_hash_handle hh;
	struct track_key {
		uint64_t parent;
		int32_t pid, tid;
		char name[256];
	} key;
	uint64_t uuid;
	bool is_described, is_named;
	uint64_t until_ns; /* a counter's latest value holds until then */
};

struct stream {
	ProtobufCBuffer buffer;
	FILE *file;
};

static void stream_append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
	if (size)
		fwrite(bytes, 1, size, ((struct stream *)buffer)->file);
}

static void put_packet(struct trace_file *trace, uint64_t time_ns, Perfetto__TrackEvent *event,
		       Perfetto__TrackDescriptor *descriptor)
{
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT, *packets[] = { &packet };
	Perfetto__Trace whole = PERFETTO__TRACE__INIT;
	struct stream stream = { { stream_append }, trace->file };

	if (trace->err)
		return;
	packet.timestamp = time_ns;
	packet.trusted_packet_sequence_id = SEQUENCE_ID;
	packet.sequence_flags = trace->has_begun ? 0 : SEQ_INCREMENTAL_STATE_CLEARED;
	packet.track_event = event;
	packet.track_descriptor = descriptor;
	whole.packet = packets;
	whole.n_packet = 1;
	perfetto__trace__pack_to_buffer(&whole, &stream.buffer);
	trace->has_begun = true;
}

static Perfetto__TrackDescriptor descriptor_of(uint64_t uuid, uint64_t parent, const char *name)
{
	Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;

	descriptor.uuid = uuid;
	descriptor.parent_uuid = parent;
	descriptor.name = (char *)name;
	return descriptor;
}

uint64_t trace_add_track(struct trace_file *trace, uint64_t parent, const char *name)
{
	Perfetto__TrackDescriptor descriptor = descriptor_of(++trace->last_id, parent, name);

	put_packet(trace, 0, NULL, &descriptor);
	return descriptor.uuid;
}

/* NULL when out of memory. */
static struct track *get_track(struct trace_file *trace, struct track_key key, const char *name)
{
	struct track *track;

	snprintf(key.name, sizeof(key.name), "%s", name);
	HASH_FIND(hh, trace->tracks, &key, sizeof(key), track);
	if (track)
		return track;
	track = calloc(1, sizeof(*track));
	if (!track) {
		trace->err = -ENOMEM;
		return NULL;
	}
	track->key = key;
	track->uuid = ++trace->last_id;
	HASH_ADD(hh, trace->tracks, key, sizeof(key), track);
	return track;
}

/* A track is described when it is new, and once more if its name comes later. */
static uint64_t describe(struct trace_file *trace, struct track *track,
			 Perfetto__TrackDescriptor descriptor, bool has_name)
{
	if (!track)
		return 0;
	descriptor.uuid = track->uuid;
	if (!track->is_described || (has_name && !track->is_named))
		put_packet(trace, 0, NULL, &descriptor);
	track->is_described = true;
	track->is_named |= has_name;
	return track->uuid;
}

uint64_t trace_group(struct trace_file *trace, const char *name)
{
	return describe(trace, get_track(trace, (struct track_key){}, name),
			descriptor_of(0, 0, name), true);
}

uint64_t trace_process(struct trace_file *trace, int32_t pid, const char *name)
{
	Perfetto__ProcessDescriptor process = PERFETTO__PROCESS_DESCRIPTOR__INIT;
	Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;

	process.pid = pid;
	process.process_name = (char *)name;
	descriptor.process = &process;
	return describe(trace, get_track(trace, (struct track_key){ .pid = pid }, ""), descriptor,
			name);
}

uint64_t trace_thread(struct trace_file *trace, int32_t pid, int32_t tid, const char *name)
{
	Perfetto__ThreadDescriptor thread = PERFETTO__THREAD_DESCRIPTOR__INIT;
	Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;

	trace_process(trace, pid, pid == tid ? name : NULL);
	thread.pid = pid;
	thread.tid = tid;
	thread.thread_name = (char *)name;
	descriptor.thread = &thread;
	return describe(trace, get_track(trace, (struct track_key){ .pid = pid, .tid = tid }, ""),
			descriptor, name);
}

/* Leaf first, so that what does not fit is the least telling part. No name is cut in two. */
static char *stack_text(const struct stack *stack, char *text)
{
	char *end = text;

	*end = '\0';
	for (size_t i = stack->depth; i--;) {
		const char *name = stack->frames[i]->name;

		if (end - text + strlen(name) + strlen(" < ") >= MAX_STACK_TEXT)
			break;
		end = stpcpy(stpcpy(end, end > text ? " < " : ""), name);
	}
	return text;
}

/* False if the column has no value of a type that is of use there. */
static bool annotate(Perfetto__DebugAnnotation *detail, const struct column *column,
		     const struct cell *cell, char *room)
{
	if (cell_is_null(cell) || column->hidden)
		return false;
	perfetto__debug_annotation__init(detail);
	detail->name = (char *)column->name;
	if (column->type == TYPE_INT || column->type == TYPE_BOOL) {
		detail->value_case = PERFETTO__DEBUG_ANNOTATION__VALUE_INT_VALUE;
		detail->int_value = cell->integer;
	} else if (column->type == TYPE_TEXT || column->type == TYPE_STACK) {
		detail->value_case = PERFETTO__DEBUG_ANNOTATION__VALUE_STRING_VALUE;
		detail->string_value = column->type == TYPE_TEXT ? (char *)cell->text
								 : stack_text(cell->stack, room);
	}
	return detail->value_case;
}

static void put_event(struct trace_file *trace, Perfetto__TrackEvent__Type type,
		      const struct trace_event *from)
{
	Perfetto__DebugAnnotation details[MAX_DETAILS], *listed[MAX_DETAILS];
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
	char texts[MAX_DETAILS][MAX_STACK_TEXT];
	size_t nr = 0;

	for (size_t col = 0; from->table && col < from->table->nr_columns && nr < MAX_DETAILS;
	     col++) {
		const struct column *column = &from->table->columns[col];

		listed[nr] = &details[nr];
		if (list_has(from->columns, column->name))
			nr += annotate(listed[nr], column, &from->table->rows[from->row][col],
				       texts[nr]);
	}
	event.type = type;
	event.track_uuid = from->track;
	event.name = (char *)from->name;
	event.flow_ids = from->flow_from;
	event.terminating_flow_ids = from->flow_to;
	event.debug_annotations = listed;
	event.n_debug_annotations = nr;
	put_packet(trace, from->time_ns, &event, NULL);
}

void trace_begin(struct trace_file *trace, const struct trace_event *event)
{
	put_event(trace, PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_BEGIN, event);
}

void trace_end(struct trace_file *trace, uint64_t track, uint64_t time_ns)
{
	put_event(trace, PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_END,
		  &(struct trace_event){ .time_ns = time_ns, .track = track });
}

void trace_instant(struct trace_file *trace, const struct trace_event *event)
{
	put_event(trace, PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT, event);
}

static void put_value(struct trace_file *trace, const struct track *track, uint64_t time_ns,
		      double value)
{
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;

	event.type = PERFETTO__TRACK_EVENT__TYPE__TYPE_COUNTER;
	event.track_uuid = track->uuid;
	event.counter_case = PERFETTO__TRACK_EVENT__COUNTER_DOUBLE_COUNTER_VALUE;
	event.double_counter_value = value;
	put_packet(trace, time_ns, &event, NULL);
}

void trace_percent(struct trace_file *trace, uint64_t parent, const char *name, uint64_t from_ns,
		   uint64_t to_ns, double percent)
{
	struct track *track = get_track(trace, (struct track_key){ .parent = parent }, name);
	Perfetto__TrackDescriptor descriptor = descriptor_of(0, parent, name);
	Perfetto__CounterDescriptor counter = PERFETTO__COUNTER_DESCRIPTOR__INIT;

	counter.unit_name = "%";
	counter.y_axis_share_key = "states";
	descriptor.counter = &counter;
	if (!describe(trace, track, descriptor, true))
		return;
	if (track->until_ns && track->until_ns < from_ns)
		put_value(trace, track, track->until_ns, 0);
	put_value(trace, track, from_ns, percent);
	track->until_ns = to_ns;
}

int trace_finish(struct trace_file *trace)
{
	hash_for_each_removed(track, trace->tracks) {
		if (track->until_ns)
			put_value(trace, track, track->until_ns, 0);
		free(track);
	}
	return trace->err;
}
