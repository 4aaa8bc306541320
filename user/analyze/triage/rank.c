// SPDX-License-Identifier: MIT
/* Puts findings in order: the worst first, and a cause before its symptoms. */
#include "analyze/triage/rules.h"

double finding_badness(const struct finding *finding)
{
	return 2 * finding->gravity + finding->share;
}

/* With a target, what concerns no process in particular comes after what does. */
static bool is_worse(const struct triage *triage, const struct finding *a, const struct finding *b)
{
	if (triage->targeted && finding_has_culprit(a) != finding_has_culprit(b))
		return finding_has_culprit(a);
	return finding_badness(a) > finding_badness(b);
}

/* A cause that is the machine's reaches every process, but is too vague to explain a pile-up. */
static bool is_cause(const struct finding *cause, const struct finding *symptom)
{
	unsigned int explained = kinds[cause->kind].causes & OF(symptom->kind);

	if (!finding_has_culprit(cause))
		return explained & ~PILE_UPS;
	return explained && findings_share_culprit(cause, symptom);
}

/* The worst of @nr findings or, if it has one among them, its cause. Causes form no cycle. */
static size_t pick_next(const struct triage *triage, const struct finding **left, size_t nr)
{
	size_t best = 0;

	for (size_t i = 1; i < nr; i++) {
		if (is_worse(triage, left[i], left[best]))
			best = i;
	}
	for (size_t i = 0; i < nr;) {
		if (is_cause(left[i], left[best])) {
			best = i;
			i = 0;
		} else {
			i++;
		}
	}
	return best;
}

size_t triage_rank(const struct triage *triage, const struct finding **ranked)
{
	size_t nr = 0;

	for (int kind = 0; kind < NR_KINDS; kind++) {
		for (size_t i = 0; i < triage->nr_found[kind]; i++)
			ranked[nr++] = &triage->found[kind][i];
	}
	for (size_t done = 0; done < nr; done++) {
		size_t next = done + pick_next(triage, ranked + done, nr - done);
		const struct finding *finding = ranked[next];

		ranked[next] = ranked[done];
		ranked[done] = finding;
	}
	return nr;
}
