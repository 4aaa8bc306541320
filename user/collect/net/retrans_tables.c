// SPDX-License-Identifier: MIT
#include "collect/net/retrans_tables.h"

#include <errno.h>

#define MAX_ROWS 40

enum {
	COL_SADDR = NR_OWNER_COLUMNS,
	COL_SPORT,
	COL_DADDR,
	COL_DPORT,
	NR_FLOW_COLUMNS
};

#define FLOW_COLUMNS                                                   \
	OWNER_COLUMNS, [COL_SADDR] = ADDRESS_COLUMN("saddr", "SADDR"), \
		       [COL_SPORT] = { "sport", "SPORT" },             \
		       [COL_DADDR] = ADDRESS_COLUMN("daddr", "DADDR"), \
		       [COL_DPORT] = { "dport", "DPORT" }

enum {
	EVENT_TIME = NR_FLOW_COLUMNS,
	EVENT_STATE,
	EVENT_KIND,
	EVENT_SEGMENTS,
	EVENT_RTT,
	EVENT_SEQ,
	EVENT_REASON,
	NR_EVENT_COLUMNS,
};

static const struct column event_columns[NR_EVENT_COLUMNS] = {
	FLOW_COLUMNS,
	[EVENT_TIME] = { "time", "TIME", TYPE_TIME },
	[EVENT_STATE] = { "state", "STATE", TYPE_TEXT, .width = 11, .whole = true, .spare = true },
	[EVENT_KIND] = { "kind", "KIND", TYPE_TEXT, .width = 7 },
	[EVENT_SEGMENTS] = { "segments", "SEGS", .unit = UNIT_COUNT, .spare = true },
	[EVENT_RTT] = { "rtt_ns", "RTT", .unit = UNIT_NS, .width = 7, .spare = true },
	[EVENT_SEQ] = { "seq", "SEQ", .width = 10 },
	[EVENT_REASON] = { "reason", NULL, TYPE_TEXT, .whole = true },
};

enum {
	FLOW_SEGMENTS = NR_FLOW_COLUMNS,
	FLOW_EVENTS,
	FLOW_FAILED,
	FLOW_RTT,
	FLOW_STATE,
	FLOW_KINDS,
	NR_TOTAL_COLUMNS,
};

static const struct column total_columns[NR_TOTAL_COLUMNS] = {
	FLOW_COLUMNS,
	[FLOW_SEGMENTS] = { "segments", "SEGS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	[FLOW_EVENTS] = { "events", "EVENTS", TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[FLOW_FAILED] = { "failed", NULL, TYPE_INT, UNIT_COUNT, MERGE_SUM },
	[FLOW_RTT] = { "rtt_ns", "RTT", TYPE_INT, UNIT_NS, MERGE_MAX },
	[FLOW_STATE] = { "state", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	[FLOW_KINDS] = { "segments_by_kind", "KINDS", TYPE_COUNTS, UNIT_COUNT, MERGE_SUM },
};

enum {
	DROP_COUNT = NR_FLOW_COLUMNS,
	DROP_REASON,
	NR_DROP_COLUMNS
};

static const struct column drop_columns[NR_DROP_COLUMNS] = {
	FLOW_COLUMNS,
	[DROP_COUNT] = { "drops", "DROPS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	[DROP_REASON] = { "reason", "REASON", TYPE_TEXT, .whole = true },
};

static const struct table_def events_table = { "events", .view = VIEW_EVENTS,
					       TABLE_COLUMNS(event_columns) };
static const struct table_def flows_table = { "flows", TABLE_COLUMNS(total_columns),
					      .max_rows = MAX_ROWS };
static const struct table_def drops_table = { "drops", "Dropped packets",
					      TABLE_COLUMNS(drop_columns), .max_rows = MAX_ROWS };

static const char *const kind_names[NR_KINDS] = {
	[KIND_TIMEOUT] = "timeout", [KIND_FAST] = "fast",     [KIND_PROBE] = "probe",
	[KIND_SYN] = "syn",         [KIND_SYNACK] = "synack",
};

static struct cell state_cell(unsigned int state)
{
	static const char *const names[] = {
		NULL,        "ESTABLISHED", "SYN_SENT", "SYN_RECV",   "FIN_WAIT1",
		"FIN_WAIT2", "TIME_WAIT",   "CLOSE",    "CLOSE_WAIT", "LAST_ACK",
		"LISTEN",    "CLOSING",     "SYN_RECV",
	};

	return cell_text(state < ARRAY_SIZE(names) ? names[state] : NULL);
}

static struct table *open_totals(struct session *session, const struct table_def *def,
				 enum flow_detail detail)
{
	__u32 by = task_fields_asked(session) & ~(BY_TID | BY_CPU);
	struct table *table = task_table(session, def, by | (detail == DETAIL_FLOW ? BY_PID : 0));

	if (!table)
		return NULL;
	table->columns[COL_SADDR].hidden = detail < DETAIL_FLOW;
	table->columns[COL_SPORT].hidden = detail < DETAIL_FLOW;
	table->columns[COL_DADDR].hidden = detail < DETAIL_PEER;
	table->columns[COL_DPORT].hidden = detail < DETAIL_FLOW;
	return table;
}

int retrans_tables_open(struct retrans_tables *tables, struct session *session,
			const struct retrans_layout *layout)
{
	if (layout->live)
		tables->events = owner_table(session, &events_table);
	tables->flows = open_totals(session, &flows_table, layout->detail);
	if (layout->drops)
		tables->drops = open_totals(session, &drops_table, layout->detail);
	if (!tables->flows || (layout->live && !tables->events) ||
	    (layout->drops && !tables->drops))
		return -ENOMEM;
	tables->flows->columns[FLOW_STATE].hidden = layout->detail < DETAIL_FLOW;
	if (layout->live) {
		tables->events->columns[EVENT_SEQ].hidden = !layout->sequence;
		tables->flows->title = "Retransmits that were too many to list";
	}
	if (layout->live && layout->drops) {
		tables->events->columns[EVENT_REASON].title = "REASON";
		tables->drops->title = "Drops that were too many to list";
	}
	return tracer_get(session, &tables->tracer);
}

static int add_row(struct retrans_tables *tables, struct table *table, const struct owner *owner,
		   const struct flow *flow, bool has_flow, struct cell *cells)
{
	struct address_text saddr, daddr;

	if (has_flow) {
		cells[COL_SADDR] = address_cell(&flow->saddr, &saddr);
		cells[COL_SPORT] = cell_int(flow->sport);
		cells[COL_DADDR] = address_cell(&flow->daddr, &daddr);
		cells[COL_DPORT] = cell_int(flow->dport);
	}
	return owner_table_add(tables->tracer, table, owner, flow->netns, cells);
}

static struct cell rtt_cell(__u32 rtt_us)
{
	return cell_int_if(rtt_us, (int64_t)(rtt_us * NSEC_PER_USEC));
}

int retrans_add_event(struct retrans_tables *tables, const struct tcp_event *event)
{
	__u32 segments = event->error ? 0 : event->segments;
	struct drop_reason_name reason;
	struct cell cells[NR_EVENT_COLUMNS] = {
		[EVENT_TIME] = tracer_time_cell(tables->tracer, event->time_ns),
		[EVENT_STATE] = state_cell(event->state),
		[EVENT_RTT] = rtt_cell(event->rtt_us),
		[EVENT_SEQ] = cell_int(event->seq),
	};

	if (event->reason) {
		reason = drop_reason_name(&tables->reasons, event->reason);
		cells[EVENT_KIND] = cell_text("drop");
		cells[EVENT_REASON] = cell_text(reason.text);
	} else if (event->error) {
		cells[EVENT_KIND] = cell_text("failed");
		/* A positive one is no errno, but the verdict of the device's queue. */
		cells[EVENT_REASON] =
			cell_text(strerrorname_np(event->error < 0 ? -event->error : ENOBUFS));
	} else {
		cells[EVENT_KIND] = cell_text(kind_names[event->kind]);
	}
	cells[EVENT_SEGMENTS] = cell_int(segments);
	tables->segments += segments;
	return add_row(tables, tables->events, &event->owner, &event->flow, true, cells);
}

static int add_drops(struct retrans_tables *tables, const struct owner *owner,
		     const struct flow_key *key, __u64 count, bool has_flow)
{
	struct drop_reason_name reason = drop_reason_name(&tables->reasons, key->reason);
	struct cell cells[NR_DROP_COLUMNS] = {
		[DROP_COUNT] = cell_int((int64_t)count),
		[DROP_REASON] = cell_text(reason.text),
	};

	return add_row(tables, tables->drops, owner, &key->flow, has_flow, cells);
}

int retrans_add_tally(struct retrans_tables *tables, const struct flow_key *key,
		      const struct flow_tally *tally, bool has_flow)
{
	const struct owner owner = { key->owner, tally->label };
	struct cell cells[NR_TOTAL_COLUMNS] = {};
	struct counts kinds = {};
	int err = 0;

	if (key->reason)
		return add_drops(tables, &owner, key, tally->events, has_flow);
	for (size_t i = 0; !err && i < NR_KINDS; i++)
		err = tally->segments[i] ? counts_add(&kinds, kind_names[i], tally->segments[i])
					 : 0;
	tables->segments += counts_total(&kinds);
	if (tally->failed)
		tables->flows->columns[FLOW_FAILED].title = "FAILED";
	cells[FLOW_SEGMENTS] = cell_int((int64_t)counts_total(&kinds));
	cells[FLOW_EVENTS] = cell_int((int64_t)tally->events);
	cells[FLOW_FAILED] = cell_int_if(tables->sees_failures, (int64_t)tally->failed);
	cells[FLOW_RTT] = rtt_cell(tally->rtt_us);
	cells[FLOW_STATE] = state_cell(has_flow ? tally->state : 0);
	cells[FLOW_KINDS] = cell_counts(&kinds);
	err = err ?: add_row(tables, tables->flows, &owner, &key->flow, has_flow, cells);
	counts_clear(&kinds);
	return err;
}
