// SPDX-License-Identifier: MIT
/* Connections that are refused, links that are full, and packets that are lost. */
#include "analyze/triage/rule.h"

#define SLOW_QUEUE_NONEMPTY_NS 1e9
#define SLOW_QUEUE_WAIT_NS 1e8
#define LINK_UTILIZATION 0.9
#define LINK_DROPS_PER_SECOND 10
#define LOSS_SEGMENTS 10
#define LOSS_PER_SECOND 1
#define LOSS_SHARE 0.005 /* of the segments sent */

static struct answer overflows(const struct listener *listener)
{
	return both(above(listener->drops, 0),
		    at_least(minus(listener->peak_depth, listener->backlog), 0));
}

/* Linux admits one more than the backlog, so a backlog of 0 is full with every connection. */
static bool blocks_clients(const struct listener *listener)
{
	return above(minus(listener->peak_depth, larger(listener->backlog, figure(1))), 0).yes;
}

/* A busy server's queue may never be empty and yet move fast, as its rate shows if it is known. */
static bool is_slow(const struct window *w, const struct listener *listener)
{
	struct figure wait_ns =
		ratio(times(listener->peak_depth, w->length_ns), listener->connections);

	return at_least(listener->nonempty_ns, SLOW_QUEUE_NONEMPTY_NS).yes &&
	       !at_least(wait_ns, SLOW_QUEUE_WAIT_NS).no;
}

/* What a server does instead of accepting. Of several threads, nothing says which one should. */
static struct code_query code_of_server(const struct window *w, struct who who)
{
	const struct process *p = process_find(w, who);

	if (!p || p->nr_threads != 1)
		return (struct code_query){};
	if (at_least(window_share(w, plus(p->ns[RUNNING], p->ns[QUEUED])), 0.5).yes)
		return (struct code_query){ .on_cpu = stack_has_code };
	return (struct code_query){ .reasons = ~0U };
}

static void add_listener(struct check *check, const struct window *w, const struct listener *l,
			 enum gravity gravity)
{
	struct who who = who_is(w, l->pid, l->comm);
	const char *of = l->pid ? " of " : "";
	bool drops = overflows(l).yes;
	struct figure share = drops ? ratio(l->drops, plus(l->drops, l->connections))
				    : ratio(l->peak_depth, plus(l->backlog, figure(1)));
	struct finding *f = finding_add(
		check, &(struct finding){ gravity, share, who, .collector = "accept",
					  .table = l->path ? "unix_listeners" : "listeners",
					  .code = code_of_server(w, who), .tool = "asp-accept" });

	if (l->path)
		finding_name(f, "socket %s%s%s", l->path, of, l->pid ? who_title(who).text : "");
	else
		finding_name(f, "port %d%s%s", l->port, of, l->pid ? who_title(who).text : "");
	finding_say(
		f,
		"Connections came faster than it accepted them: %s %s waiting, with a backlog of %s%s.",
		NUMBER(l->peak_depth), above(l->peak_depth, 1).no ? "was" : "were",
		NUMBER(l->backlog), l->capped ? " (net.core.somaxconn)" : "");
	if (drops)
		finding_say(f, "In %s it dropped %s to connect, and took %s.",
			    DURATION(w->length_ns), NUMBER_OF(l->drops, "attempt"),
			    NUMBER(l->connections));
	else if (gravity == FAILING)
		finding_say(f,
			    "That fills the queue, so further clients block or fail in connect().");
	else
		finding_say(f, "Its queue did not empty for %s.",
			    DURATION(exceeds(l->nonempty_ns, w->length_ns) ? w->length_ns
									   : l->nonempty_ns));
	if (!l->pid)
		finding_say(f, "Its owner is unknown, or outside asp's PID namespace.");
}

static void find_overflows(struct check *check, const struct window *w)
{
	/* The target's listeners are traced, so one that was not is somebody else's. */
	bool foreign = w->target && (w->listeners.measured || w->target_unseen);
	struct finding *f;

	check_for_each(check, listener, w->listeners) {
		if (detects(check, overflows(listener)))
			add_listener(check, w, listener, FAILING);
	}
	if (check->findings || !above(w->tcp.listen_overflows, 0).yes)
		return;
	f = finding_add(check, &(struct finding){ foreign ? NOTABLE : FAILING, .collector = "use",
						  .table = "tcp", .tool = "asp-accept" });
	finding_name(f, "a listener %s", foreign ? "outside the target" : "that was not traced");
	finding_say(f, "Full accept queues dropped %s to connect in %s.",
		    NUMBER_OF(w->tcp.listen_overflows, "attempt"), DURATION(w->length_ns));
}

static void find_full_queues(struct check *check, const struct window *w)
{
	find_overflows(check, w);
	list_for_each(listener, w->listeners) {
		if (!overflows(listener).yes && is_slow(w, listener))
			add_listener(check, w, listener, WAITING);
	}
	list_for_each(listener, w->unix_listeners) {
		if (blocks_clients(listener))
			add_listener(check, w, listener, FAILING);
		else if (is_slow(w, listener))
			add_listener(check, w, listener, WAITING);
	}
}

const struct rule accept_backlog_rule = {
	.kind = "accept-backlog",
	.problem = "full accept queues",
	.resource = "server",
	.run = find_full_queues,
	.needs_own_cause = true,
};

/* A virtual link has no speed, and a shaped one is full long before it: only the queue shows it. */
static bool is_full(struct check *check, const struct window *w, const struct interface *link)
{
	struct answer drops = at_least(per_second(w, link->queue_drops), LINK_DROPS_PER_SECOND);
	struct answer queues = link->queue_trend.nr_above_zero ? is_steady(w, &link->queue_trend)
							       : above(link->queue, 0);

	return at_least(link->utilization, LINK_UTILIZATION).yes ||
	       detects(check, either(drops, queues));
}

static void find_full_links(struct check *check, const struct window *w)
{
	check_for_each(check, link, w->interfaces) {
		struct finding *f;

		if (!is_full(check, w, link))
			continue;
		f = finding_add(check, &(struct finding){
					       WAITING,
					       larger(link->utilization, figure(LINK_UTILIZATION)),
					       .collector = "use", .table = "interfaces",
					       .tool = "asp-use --detail" });
		finding_name(f, "%s", link->interface);
		finding_say(f, "This link sent %s/s and received %s/s",
			    BYTES(link->tx_bytes_per_second), BYTES(link->rx_bytes_per_second));
		if (link->utilization.known)
			finding_say(f, ", %s of its speed", PERCENT(link->utilization));
		if (link->queue.known)
			finding_say(f, ". Its queue dropped %s, and holds %s",
				    NUMBER_OF(link->queue_drops, "packet"), NUMBER(link->queue));
		finding_say(f, ".");
	}
}

const struct rule network_saturated_rule = {
	.kind = "network-saturated",
	.problem = "saturated links",
	.resource = "network",
	.run = find_full_links,
	.causes = RULES(&packet_loss_rule),
	.spike.never = true,
};

/* Probes are sent to a peer that is merely slow, and a full accept queue is no fault of a wire. */
static struct figure segments_lost(struct check *check, const struct window *w,
				   const struct flow *flow)
{
	const struct finding *full = found_by(check, &accept_backlog_rule, (struct who){});
	const char *excused = full && !full->who.pid ? "probe,syn,synack" : "probe";
	const struct counts *kinds = flow->segments_by_kind;
	double lost = 0;

	if (!kinds)
		return (struct figure){};
	for (size_t i = 0; full && i < w->listeners.nr; i++) {
		const struct listener *l = &w->listeners.items[i];

		if (overflows(l).yes && (l->port == flow->dport || l->port == flow->sport))
			return figure(0);
	}
	for (size_t i = 0; i < kinds->nr; i++) {
		if (!list_has(excused, kinds->items[i].name))
			lost += (double)kinds->items[i].value;
	}
	return figure(lost);
}

static void find_packet_loss(struct check *check, const struct window *w)
{
	struct figure lost = figure(0), most = {}, share = {};
	const struct flow *worst = NULL;
	struct finding *f;

	check_for_each(check, flow, w->flows) {
		struct figure segments = segments_lost(check, w, flow);

		lost = plus(lost, segments);
		if (exceeds(segments, most)) {
			most = segments;
			worst = flow;
		}
	}
	/* What was sent is known only for asp's own network namespace. */
	if (at_least(ratio(w->tcp.retransmits, lost), 0.5).yes)
		share = ratio(lost, plus(lost, w->tcp.segments_sent));
	if (!detects(check, both(at_least(lost, LOSS_SEGMENTS),
				 at_least(per_second(w, lost), LOSS_PER_SECOND))) ||
	    !worst || at_least(share, LOSS_SHARE).no)
		return;
	/* TCP all but stops at a loss of one in ten. */
	f = finding_add(check, &(struct finding){ WAITING, figure(10 * value_or(share, 0.05)),
						  who_is(w, worst->pid, worst->comm),
						  .collector = "tcpretrans", .table = "flows",
						  .tool = "asp-tcpretrans --drops -c" });
	if (!worst->pid)
		finding_name(f, "TCP");
	finding_say(f, "TCP resent %s segments in %s", NUMBER(lost), DURATION(w->length_ns));
	if (share.known)
		finding_say(f, ", %s of all that it sent", PERCENT(share));
	finding_say(f, ". The worst connection had %s", NUMBER(most));
	if (worst->dport)
		finding_say(f, ", to %s port %d", worst->daddr, worst->dport);
	finding_say(f, ".");
}

const struct rule packet_loss_rule = {
	.kind = "packet-loss",
	.problem = "packet loss",
	.resource = "network",
	.run = find_packet_loss,
	.spike.never = true,
};
