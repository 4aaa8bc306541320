// SPDX-License-Identifier: MIT
/* Findings about the time that processes spend waiting for one thing. */
#include "analyze/triage/rules.h"

struct finding *wait_add(struct triage *triage, size_t row, struct finding finding, double time,
			 const char *doing)
{
	double ran = process_time(triage, row, "executing_ns");
	struct finding *added;

	finding_blame(triage, &finding, row);
	finding.share = time / fmax(time + ran, 1);
	finding.collector = finding.collector ?: "tsa";
	finding.table = finding.table ?: "threads";
	added = finding_add(triage, &finding);
	finding_name(added, "%s", process_title(triage, row).text);
	finding_say(added, "In %s its threads spent %s %s, and %s running.",
		    DURATION(triage->window_ns), DURATION(round(time * triage->window_ns)), doing,
		    DURATION(amount_at(triage->processes, row, "executing_ns")));
	return added;
}

void wait_find(struct triage *triage, const struct wait_rule *rule)
{
	double total = 0, most = 0;
	size_t worst = 0;

	for_each_row(row, triage->processes) {
		double time = rule->time(triage, row);

		total += time;
		worst = time > most ? row : worst;
		most = fmax(most, time);
		if (time >= rule->alone)
			wait_add(triage, row, rule->model, time, rule->doing);
	}
	if (most < rule->alone && total >= rule->together) {
		struct finding *finding = wait_add(triage, worst, rule->model, most, rule->doing);

		finding_say(finding, " All processes together lost %s.",
			    DURATION(total * triage->window_ns));
	}
}
