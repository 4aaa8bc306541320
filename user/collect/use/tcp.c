// SPDX-License-Identifier: MIT
/* TCP's counters for asp's network namespace, IPv4 and IPv6 together. */
#include <errno.h>

#include "collect/use/meter.h"

enum {
	SENT,
	RECEIVED,
	RETRANSMITS,
	OPENED,
	ACCEPTED,
	RESETS,
	BAD_SEGMENTS,
	SYN_RETRANSMITS,
	TIMEOUTS,
	OUT_OF_ORDER,
	LISTEN_DROPS,
	LISTEN_OVERFLOWS,
	NR_COUNTERS,
};

static const struct column columns[] = {
	[SENT] = SUM("segments_sent", "TCP SENT"),
	[RECEIVED] = SUM("segments_received", "RECEIVED"),
	[RETRANSMITS] = SUM("retransmits", "RETRANSMITS"),
	[OPENED] = SUM("active_opens", NULL),
	[ACCEPTED] = SUM("passive_opens", NULL),
	[RESETS] = SUM("resets_sent", "RESETS"),
	[BAD_SEGMENTS] = SUM("bad_segments", NULL),
	[SYN_RETRANSMITS] = SUM("syn_retransmits", NULL),
	[TIMEOUTS] = SUM("timeouts", NULL),
	[OUT_OF_ORDER] = SUM("out_of_order", "OUT OF ORDER"),
	[LISTEN_DROPS] = SUM("listen_drops", "LISTEN DROPS"),
	[LISTEN_OVERFLOWS] = SUM("listen_overflows", NULL),
};

static const char *const kernel_names[] = {
	[SENT] = "OutSegs",
	[RECEIVED] = "InSegs",
	[RETRANSMITS] = "RetransSegs",
	[OPENED] = "ActiveOpens",
	[ACCEPTED] = "PassiveOpens",
	[RESETS] = "OutRsts",
	[BAD_SEGMENTS] = "InErrs",
	[SYN_RETRANSMITS] = "TCPSynRetrans",
	[TIMEOUTS] = "TCPTimeouts",
	[OUT_OF_ORDER] = "TCPOFOQueue",
	[LISTEN_DROPS] = "ListenDrops",
	[LISTEN_OVERFLOWS] = "ListenOverflows",
};

/* Reads the counters from @first up to @end. */
static void read_counters(struct meter *meter, const char *path, const char *prefix,
			  double *counters, int first, int end)
{
	const char *text = meter_read(meter, "TCP", path);

	for (int i = first; i < end; i++)
		counters[i] = pseudofs_column(text, prefix, kernel_names[i]);
	if (text && isnan(counters[end - 1]))
		meter_absent(meter, "TCP", path, EBADMSG);
}

static void tcp_sample(struct meter *meter)
{
	struct cell row[NR_COUNTERS];
	double counters[NR_COUNTERS];

	read_counters(meter, "/proc/net/snmp", "Tcp: ", counters, SENT, SYN_RETRANSMITS);
	read_counters(meter, "/proc/net/netstat", "TcpExt: ", counters, SYN_RETRANSMITS,
		      NR_COUNTERS);
	meter_deltas(meter, "tcp", counters, NR_COUNTERS);
	for (int i = 0; i < NR_COUNTERS; i++)
		row[i] = cell_whole(counters[i]);
	meter_add(meter, meter->tables[0], row);
	meter_usage(meter, "tcp", "all", NAN, counters[RETRANSMITS] / meter->seconds,
		    "retransmits/s");
	meter_errors(meter, "tcp", "all", "listen_drops", counters[LISTEN_DROPS]);
	meter_errors(meter, "tcp", "all", "bad_segments", counters[BAD_SEGMENTS]);
}

const struct resource tcp_resource = {
	.name = "TCP",
	.tables = { { "tcp", TABLE_COLUMNS(columns) } },
	.sample = tcp_sample,
};
