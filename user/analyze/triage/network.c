// SPDX-License-Identifier: MIT
#include "analyze/triage/rules.h"

static bool overflows(const struct table *listeners, size_t row)
{
	return number_at(listeners, row, "drops") > 0 &&
	       number_at(listeners, row, "peak_depth") >= number_at(listeners, row, "backlog");
}

static void add_listener(struct triage *triage, const struct table *listeners, size_t row)
{
	double drops = number_at(listeners, row, "drops");
	struct finding *finding = finding_add(
		triage,
		&(struct finding){ ACCEPT_BACKLOG,
				   FAILING,
				   drops / (drops + amount_at(listeners, row, "connections")),
				   id_at(listeners, row, "pid"),
				   "accept",
				   "listeners",
				   { .collector = "offcpu" },
				   .tool = "asp-accept" });

	finding_name(finding, "port %d", id_at(listeners, row, "port"));
	if (finding->pid)
		finding_name(finding, " of %s (%d)", text_at(listeners, row, "comm"), finding->pid);
	finding_say(
		finding,
		"Its accept queue reached %.0f, with a backlog of %.0f%s. In %s it dropped %s to connect, and took %.0f.",
		number_at(listeners, row, "peak_depth"), number_at(listeners, row, "backlog"),
		number_at(listeners, row, "capped") > 0 ? " (net.core.somaxconn)" : "",
		DURATION(triage->window_ns), COUNTED(drops, "attempt"),
		amount_at(listeners, row, "connections"));
	if (!finding->pid)
		finding_say(finding, " Its owner is unknown, or outside asp's PID namespace.");
}

bool find_accept_backlog(struct triage *triage)
{
	const struct table *listeners = triage_table(triage, "accept", "listeners");
	double dropped = number_at(triage_table(triage, "use", "tcp"), 0, "listen_overflows");
	/* The target's listeners are traced, so one that was not is somebody else's. */
	bool foreign = triage->targeted && triage_has_table(triage, "accept", "listeners");
	struct finding *finding;

	for_each_row(row, listeners) {
		if (overflows(listeners, row))
			add_listener(triage, listeners, row);
	}
	if (!triage->nr_found[ACCEPT_BACKLOG] && dropped > 0) {
		finding = finding_add(
			triage, &(struct finding){ ACCEPT_BACKLOG, foreign ? NOTABLE : FAILING, 0,
						   0, "use", "tcp", .tool = "asp-accept" });
		finding_name(finding, "a listener %s",
			     foreign ? "outside the target" : "that was not traced");
		finding_say(finding, "Full accept queues dropped %s to connect in %s.",
			    COUNTED(dropped, "attempt"), DURATION(triage->window_ns));
	}
	return dropped >= 0 || triage_has_table(triage, "accept", "listeners");
}

bool find_network_saturated(struct triage *triage)
{
	const struct table *links = triage_table(triage, "use", "interfaces");

	for_each_row(row, links) {
		double used = number_at(links, row, "utilization");
		double drops = amount_at(links, row, "queue_drops");
		struct finding *finding;

		/* A shaped link is full long before its nominal speed: only its queue shows it. */
		if (!(used >= LINK_UTILIZATION ||
		      drops / triage->seconds >= LINK_DROPS_PER_SECOND ||
		      is_steady(triage, links, row, "queue")))
			continue;
		finding = finding_add(triage, &(struct finding){ NETWORK_SATURATED, WAITING,
								 fmax(used, LINK_UTILIZATION), 0,
								 "use", "interfaces",
								 .tool = "asp-use --detail" });
		finding_name(finding, "%s", text_at(links, row, "interface"));
		finding_say(finding, "It sent %s/s and received %s/s",
			    BYTES(amount_at(links, row, "tx_bytes_per_second")),
			    BYTES(amount_at(links, row, "rx_bytes_per_second")));
		if (used >= 0)
			finding_say(finding, ", %s of its speed", PERCENT(used));
		finding_say(finding, ". Its queue dropped %s, and holds %.0f.",
			    COUNTED(drops, "packet"), amount_at(links, row, "queue"));
	}
	return triage_has_table(triage, "use", "interfaces");
}

static bool meets_full_queue(const struct triage *triage, const struct table *flows, size_t flow)
{
	const struct table *listeners = triage_table(triage, "accept", "listeners");

	for (size_t row = 0; triage->nr_found[ACCEPT_BACKLOG] && row < listeners->nr_rows; row++) {
		int port = id_at(listeners, row, "port");

		if (overflows(listeners, row) &&
		    (port == id_at(flows, flow, "dport") || port == id_at(flows, flow, "sport")))
			return true;
	}
	return false;
}

/* Probes are sent to a peer that is merely slow, and a full accept queue is no fault of a wire. */
static double segments_lost(const struct triage *triage, const struct table *flows, size_t row)
{
	const struct cell *cell = table_cell(flows, row, "segments_by_kind", TYPE_COUNTS);
	const char *excused = triage_has(triage, ACCEPT_BACKLOG, 0) ? "probe,syn,synack" : "probe";
	double lost = 0;

	if (!cell || meets_full_queue(triage, flows, row))
		return 0;
	for (size_t i = 0; i < cell->counts->nr; i++) {
		if (!list_has(excused, cell->counts->items[i].name))
			lost += (double)cell->counts->items[i].value;
	}
	return lost;
}

bool find_packet_loss(struct triage *triage)
{
	const struct table *flows = triage_table(triage, "tcpretrans", "flows");
	const struct table *tcp = triage_table(triage, "use", "tcp");
	double lost = 0, most = 0, share = NAN;
	struct finding *finding;
	size_t worst = 0;

	for_each_row(row, flows) {
		double segments = segments_lost(triage, flows, row);

		lost += segments;
		worst = segments > most ? row : worst;
		most = fmax(most, segments);
	}
	/* What was sent is known only for asp's own network namespace. */
	if (number_at(tcp, 0, "retransmits") >= lost / 2)
		share = lost / (lost + number_at(tcp, 0, "segments_sent"));
	if (lost < LOSS_SEGMENTS || lost / triage->seconds < LOSS_PER_SECOND || share < LOSS_SHARE)
		return triage_has_table(triage, "tcpretrans", "flows");
	/* TCP all but stops at a loss of one in ten. */
	finding = finding_add(
		triage, &(struct finding){ PACKET_LOSS, WAITING, isnan(share) ? 0.5 : 10 * share,
					   id_at(flows, worst, "pid"), "tcpretrans", "flows",
					   .tool = "asp-tcpretrans --drops -c" });
	if (finding->pid)
		finding_name_process(finding, text_at(flows, worst, "comm"));
	else
		finding_name(finding, "TCP");
	finding_say(finding, "TCP resent %.0f segments in %s", lost, DURATION(triage->window_ns));
	if (share >= 0)
		finding_say(finding, ", %s of all that it sent", PERCENT(share));
	finding_say(finding, ". The worst flow had %.0f", most);
	if (id_at(flows, worst, "dport"))
		finding_say(finding, ", to %s port %d", text_at(flows, worst, "daddr"),
			    id_at(flows, worst, "dport"));
	finding_say(finding, ".");
	return true;
}
