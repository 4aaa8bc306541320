// SPDX-License-Identifier: MIT
/* Keeps the worst findings of each kind, and words them. */
#include "analyze/triage/rules.h"

bool finding_has_culprit(const struct finding *finding)
{
	return finding->pid || finding->crowd;
}

bool findings_share_culprit(const struct finding *a, const struct finding *b)
{
	if (a->crowd && b->crowd)
		return !strcmp(a->crowd, b->crowd);
	return a->pid && a->pid == b->pid;
}

static struct finding *place_for(struct triage *triage, const struct finding *finding)
{
	struct finding *kept = triage->found[finding->kind], *rival = kept;
	size_t *nr = &triage->nr_found[finding->kind];
	bool same = false;

	for (size_t i = 0; i < *nr && !same; i++) {
		same = findings_share_culprit(finding, &kept[i]);
		if (same || finding_badness(&kept[i]) < finding_badness(rival))
			rival = &kept[i];
	}
	if (!same && *nr < MAX_PER_KIND)
		return &kept[(*nr)++];
	return finding_badness(finding) > finding_badness(rival) ? rival : &kept[MAX_PER_KIND];
}

struct finding *finding_add(struct triage *triage, const struct finding *finding)
{
	struct finding copy = *finding, *place;

	copy.share = clamp(copy.share, 0, 1);
	place = place_for(triage, &copy);
	*place = copy;
	return place;
}

void finding_name_process(struct finding *finding, const char *comm)
{
	finding_name(finding, "%s (%d)", comm, finding->pid);
}

void finding_blame(const struct triage *triage, struct finding *finding, size_t row)
{
	finding->pid = id_at(triage->processes, row, "pid");
	finding->crowd = table_text(triage->processes, row, "crowd");
}

/* With --tid, the main thread is not traced, so another lends its name. */
void finding_name_by_pid(const struct triage *triage, struct finding *finding)
{
	size_t row = row_with_id(triage->processes, "pid", finding->pid);

	finding_name_process(finding,
			     row < triage->processes->nr_rows ? process_comm(triage, row) : "?");
}

bool triage_has(const struct triage *triage, enum kind kind, int pid)
{
	for (size_t i = 0; i < triage->nr_found[kind]; i++) {
		if (triage->found[kind][i].pid == pid)
			return true;
	}
	return false;
}
