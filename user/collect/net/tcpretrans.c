// SPDX-License-Identifier: MIT
/* asp-tcpretrans: TCP retransmits and drops, as they happen or as totals. */
#include <errno.h>
#include <inttypes.h>

#include "collect/net/retrans_tables.h"
#include "collect/net/source.h"
#include "sys/kernel.h"

#include "tcpretrans.skel.h"

#define EVENT_RING_SIZE (2 << 20)

struct tcpretrans {
	struct retrans_layout layout;
	struct ip_versions versions;
	bool count;
	uint64_t lines_per_second;

	struct session *session;
	struct sockets *sockets;
	struct tcpretrans_bpf *skel;
	struct retrans_tables tables;
};

static enum flow_detail detail_asked(const struct session *session)
{
	if (session_groups_by(session, "flow"))
		return DETAIL_FLOW;
	if (session_groups_by(session, "peer"))
		return DETAIL_PEER;
	return task_fields_asked(session) ? DETAIL_OWNER : DETAIL_FLOW;
}

static int tcpretrans_open(void *state, struct session *session)
{
	struct tcpretrans *retrans = state;

	retrans->session = session;
	retrans->layout.live = !retrans->count && !*session_opts(session)->by.words;
	retrans->layout.detail = detail_asked(session);
	return ip_versions_check(session, &retrans->versions)
		       ?: retrans_tables_open(&retrans->tables, session, &retrans->layout)
		       ?: sockets_get(session, NEED_CONNECTIONS, &retrans->sockets);
}

static int prepare_drops(struct tcpretrans *retrans, const struct btf *btf)
{
	struct drop_reasons *reasons = &retrans->tables.reasons;
	int args = kernel_tracepoint_args(btf, "kfree_skb");

	bpf_program__set_autoload(retrans->skel->progs.on_drop, retrans->layout.drops);
	if (!retrans->layout.drops)
		return 0;
	if (!args || !drop_reasons_find(reasons, btf))
		return session_fail(retrans->session, -EOPNOTSUPP,
				    "this kernel gives no reasons for drops; leave out --drops");
	retrans->skel->rodata->has_receiver_arg = args > 3;
	retrans->skel->rodata->reason_consumed = drop_reason_number(reasons, "SKB_CONSUMED");
	return 0;
}

static int take_event(void *ctx, const void *event, size_t size)
{
	return retrans_add_event(ctx, event);
}

static int tcpretrans_load(void *state)
{
	struct tcpretrans *retrans = state;
	struct retrans_tables *tables = &retrans->tables;
	struct tcpretrans_bpf *skel = tcpretrans_bpf__open_opts(tracer_open_opts(tables->tracer));
	const struct btf *btf = tracer_btf(tables->tracer);
	int err = 0;

	if (!skel)
		return -errno;
	retrans->skel = skel;
	tables->sees_failures = kernel_tracepoint_args(btf, "tcp_retransmit_skb") > 2;
	session_method(retrans->session, "failed retransmits",
		       tables->sees_failures ? "traced" : "not traced by this kernel");
	skel->rodata->has_error_arg = tables->sees_failures;
	skel->rodata->lines_per_second = retrans->layout.live ? retrans->lines_per_second : 0;
	skel->rodata->detail = retrans->layout.detail;
	skel->rodata->skip_ipv4 = retrans->versions.ipv6_only;
	skel->rodata->skip_ipv6 = retrans->versions.ipv4_only;
	if (retrans->layout.live)
		err = tracer_add_ring(tables->tracer, skel->maps.events, EVENT_RING_SIZE,
				      take_event, tables);
	return err ?: prepare_drops(retrans, btf) ?: sockets_load(retrans->sockets, skel->skeleton);
}

static int tcpretrans_poll(void *state)
{
	struct tcpretrans *retrans = state;

	if (retrans->skel->bss->unlisted)
		session_hint(retrans->session,
			     "too many to list; the rest are counted, and shown with each report");
	return 0;
}

static int add_flow(void *ctx, const void *key, const void *value)
{
	return retrans_add_tally(ctx, key, value, true);
}

static int add_other_flows(void *ctx, const void *key, const void *value)
{
	struct tcpretrans *retrans = ctx;

	/* A full table is not told from an allocation that failed in an interrupt. */
	session_hint(retrans->session,
		     "some flows share a row: the table was full, or could not grow in time; "
		     "--by peer needs fewer rows");
	return retrans_add_tally(&retrans->tables, key, value, false);
}

static int tcpretrans_read(void *state)
{
	struct tcpretrans *retrans = state;
	struct tracer *tracer = retrans->tables.tracer;
	struct tcpretrans_bpf *skel = retrans->skel;
	struct session *session = retrans->session;
	int err = tcpretrans_poll(retrans);

	err = err ?: tracer_drain(tracer, skel->maps.flows, add_flow, &retrans->tables);
	err = err ?: tracer_drain(tracer, skel->maps.other_flows, add_other_flows, retrans);
	session_verdict(session, "%" PRIu64 " segments retransmitted", retrans->tables.segments);
	return err ?: session_lost_so_far(session, "retransmit_unseen", skel->bss->segments_unseen);
}

static void tcpretrans_close(void *state)
{
	tcpretrans_bpf__destroy(((struct tcpretrans *)state)->skel);
}

static const struct option_def options[] = {
	{ "count", .key = 'c', OWN_FIELD(OPTION_FLAG, struct tcpretrans, count),
	  .doc = "Totals per flow instead of lines; --by gives totals too" },
	{ "drops", OWN_FIELD(OPTION_FLAG, struct tcpretrans, layout.drops),
	  .doc = "Add the TCP packets that this kernel drops, and why" },
	{ "sequence", .key = 's', OWN_FIELD(OPTION_FLAG, struct tcpretrans, layout.sequence),
	  .doc = "Show sequence numbers" },
	{ "lossprobe", .key = 'l', .type = OPTION_IGNORED,
	  .doc = "Include loss probes, as is always done" },
	{ "max-lines", .arg = "N", OWN_FIELD(OPTION_NUMBER, struct tcpretrans, lines_per_second),
	  .min = 1, .max = 1000000, .doc = "List at most N a second, and count the rest (10000)" },
	{ OPTION_IPV4(struct tcpretrans) },
	{ OPTION_IPV6(struct tcpretrans) },
	{ OPTION_TIMESTAMP },
	{},
};

static const struct card cards[] = {
	{ "grid", "network", "flows", "Retransmissions", .id = "retransmissions", .order = 2 },
	{},
};

const struct collector tcpretrans_collector = {
	.name = "tcpretrans",
	.summary = "TCP retransmits and drops, with the process that owns each socket",
	.examples = "  asp-tcpretrans              a line per retransmit\n"
		    "  asp-tcpretrans -c --drops   totals per flow, and the kernel's own drops\n"
		    "  asp-tcpretrans --by peer --interval 5\n",
	.subject = "TCP retransmits",
	.keys = "flow,peer," OWNER_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF,
	.layout = { "network", cards },
	.options = options,
	.state_size = sizeof(struct tcpretrans),
	.defaults = &(const struct tcpretrans){ .lines_per_second = 10000 },
	.open = tcpretrans_open,
	.load = tcpretrans_load,
	.poll = tcpretrans_poll,
	.read = tcpretrans_read,
	.close = tcpretrans_close,
};
