// SPDX-License-Identifier: MIT
/*
 * Makes one finding of each cause, and puts them in order. A symptom becomes a sentence in the
 * finding that explains it, and so do the other workers of a pool. The worst comes first, except
 * that a cause too small to explain its symptom still goes before it.
 */
#include <errno.h>
#include <stdlib.h>

#include "analyze/triage/rule.h"

#define MAX_PER_KIND 3
#define MAX_FUNCTIONS 64 /* that are weighed for a finding's code */
#define MAX_PIDS_NAMED 4
#define EXPLAINING_SHARE 0.5 /* of a symptom's share, for a cause to stand for it */

static double share_of(const struct finding *finding)
{
	return clamp(value_or(finding->share, 0), 0, 1);
}

static int worst_first(const void *left, const void *right, void *window)
{
	const struct finding *a = *(struct finding *const *)left;
	const struct finding *b = *(struct finding *const *)right;

	/* With a target, what concerns no process in particular comes after what does. */
	if (((const struct window *)window)->target && !a->who.comm != !b->who.comm)
		return a->who.comm ? -1 : 1;
	return finding_urgency(b) - finding_urgency(a)
		       ?: (share_of(a) < share_of(b)) - (share_of(a) > share_of(b))
		       ?: strcmp(a->check->rule->kind, b->check->rule->kind)
		       ?: a->who.pid - b->who.pid
				  ?: strcmp(a->subject, b->subject);
}

static bool is_about(const struct window *w, const struct finding *finding,
		     const struct code_sample *sample)
{
	const struct code_query *code = &finding->code;

	return who_owns(w, finding->who, sample->pid, sample->comm) &&
	       (!code->comm || !strcmp(code->comm, sample->comm)) &&
	       stack_has_code(sample->frames) &&
	       (code->on_cpu ? code->on_cpu(sample->frames)
			     : code->growth || WAIT_BIT(sample->reason) & code->reasons);
}

/*
 * The heaviest stack. But each line of source makes a stack of its own, so among those it is the
 * heaviest in the heaviest function.
 */
struct code_weight finding_weigh_code(const struct window *w, const struct finding *finding)
{
	const struct code_query *code = &finding->code;
	struct function {
		const struct frame *frame;
		const struct stack *stack;
		double weight;
	} functions[MAX_FUNCTIONS] = {}, *best = functions, *end = functions + MAX_FUNCTIONS;

	if (!code->on_cpu && !code->reasons && !code->growth)
		return (struct code_weight){ .stack = finding->stack };
	list_for_each(sample, code->on_cpu ? w->on_cpu : code->growth ? w->growth : w->off_cpu) {
		struct function *own = functions;
		const struct frame *caller;

		if (!is_about(w, finding, sample))
			continue;
		caller = stack_caller(sample->frames);
		if (!code->by_caller && !caller->file && !best->stack)
			return (struct code_weight){ sample->frames, value_or(sample->weight, 0) };
		while (own < end && own->frame && !frame_same_function(own->frame, caller))
			own++;
		if (own == end)
			continue;
		if (!own->frame)
			*own = (struct function){ caller, sample->frames, 0 };
		own->weight += value_or(sample->weight, 0);
		best = own->weight > best->weight ? own : best;
	}
	return (struct code_weight){ best->stack, best->weight };
}

static bool may_cause(const struct finding *cause, const struct finding *symptom)
{
	for (const struct rule *const *rule = cause->check->rule->causes; rule && *rule; rule++) {
		if (*rule == symptom->check->rule)
			return cause->who.comm ? who_equals(cause->who, symptom->who)
					       : !(*rule)->needs_own_cause;
	}
	return false;
}

static bool explains(const struct finding *cause, const struct finding *symptom)
{
	return may_cause(cause, symptom) && share_of(cause) >= EXPLAINING_SHARE * share_of(symptom);
}

static void fold_symptoms(struct triage *triage)
{
	struct finding **all = triage->ranked;

	for (size_t i = 0; i < triage->nr_ranked; i++) {
		for (size_t j = 0; !all[i]->part_of && j < triage->nr_ranked; j++)
			all[i]->part_of = explains(all[j], all[i]) ? all[j] : NULL;
	}
	for (size_t i = 0; i < triage->nr_ranked; i++) {
		struct finding *symptom = all[i], *cause = symptom->part_of;
		const char *problem = symptom->check->rule->problem;

		if (!cause)
			continue;
		while (cause->part_of)
			cause = cause->part_of;
		symptom->check->covered_by = cause->check->rule;
		if (symptom->gravity > cause->gravity)
			cause->gravity = symptom->gravity;
		if (strstr(cause->evidence, problem))
			continue;
		finding_say(cause, "This probably also explains the %s", problem);
		if (strcmp(cause->subject, symptom->subject) != 0)
			finding_say(cause, ": %s", symptom->subject);
		finding_say(cause, ".");
	}
}

bool findings_share_a_cause(const struct finding *a, const struct finding *b)
{
	if (strcmp(finding_kind(a), finding_kind(b)) != 0)
		return false;
	if (a->kind && !strcmp(a->variant, b->variant))
		return true;
	if (who_equals(a->who, b->who) ||
	    (who_equals(a->who, b->victim) && who_equals(a->victim, b->who)))
		return true;
	if (a->check->rule->differs_by_code && a->stack && b->stack &&
	    strcmp(stack_caller(a->stack)->name, stack_caller(b->stack)->name) != 0)
		return false;
	/* A cause can delay several services. */
	return who_is_like(a->who, b->who) &&
	       (a->kind || !strcmp(a->variant ?: "", b->variant ?: ""));
}

/* Lets @first stand for the @nr findings after it that have its cause. */
static void merge_workers(struct finding *first, struct finding **rest, size_t nr)
{
	int pids[MAX_PIDS_NAMED], nr_others = 0, last_pid = 0;

	for (size_t i = 0; i < nr; i++) {
		int pid = rest[i]->who.pid;

		if (rest[i]->part_of || !findings_share_a_cause(first, rest[i]))
			continue;
		rest[i]->part_of = first;
		if (!pid || pid == first->who.pid || pid == first->victim.pid || pid == last_pid)
			continue;
		if (nr_others < MAX_PIDS_NAMED)
			pids[nr_others] = pid;
		nr_others++;
		last_pid = pid;
	}
	if (!nr_others)
		return;
	finding_say(first, "The same goes for %d more %s like it", nr_others,
		    nr_others == 1 ? "process" : "processes");
	for (int i = 0; i < nr_others && i < MAX_PIDS_NAMED; i++)
		finding_say(first, i ? ", %d" : ": PID %d", pids[i]);
	finding_say(first, nr_others > MAX_PIDS_NAMED ? ", and others." : ".");
}

static void keep_worst(struct triage *triage)
{
	struct finding **all = triage->ranked, *last[TRIAGE_NR_KINDS] = {};
	size_t nr_of_kind[TRIAGE_NR_KINDS] = {}, nr = 0;

	for (size_t i = 0; i < triage->nr_ranked; i++) {
		size_t kind = all[i]->check - triage->checks;

		if (all[i]->part_of)
			continue;
		merge_workers(all[i], all + i + 1, triage->nr_ranked - i - 1);
		if (++nr_of_kind[kind] <= MAX_PER_KIND)
			all[nr++] = last[kind] = all[i];
	}
	triage->nr_ranked = nr;
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		if (nr_of_kind[kind] > MAX_PER_KIND)
			finding_say(last[kind], "Not shown: %s of this kind.",
				    COUNTED(nr_of_kind[kind] - MAX_PER_KIND, "lesser finding"));
	}
}

static void put_causes_first(struct finding **all, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		for (size_t j = i + 1; j < nr; j++) {
			struct finding *cause = all[j];

			if (!may_cause(cause, all[i]))
				continue;
			memmove(all + i + 1, all + i, (j - i) * sizeof(void *));
			all[i] = cause;
			j = i;
		}
	}
}

static const char *stripped_module(const struct finding *finding)
{
	return finding->stack ? stack_stripped_module(finding->stack) : NULL;
}

static bool is_packaged(const char *path)
{
	return (path_is_within(path, "/usr") && !path_is_within(path, "/usr/local")) ||
	       path_is_within(path, "/bin") || path_is_within(path, "/sbin") ||
	       !strncmp(path, "/lib", 4);
}

/* Once for each file, in the first finding whose code is only an offset in it. */
static void say_how_to_name_code(struct finding **all, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		const char *path = stripped_module(all[i]);

		for (size_t j = 0; path && j < i; j++) {
			if (stripped_module(all[j]) == path)
				path = NULL;
		}
		if (path && is_packaged(path))
			finding_say(
				all[i],
				"To name its code, add --debuginfod, or install the -dbgsym or -debuginfo package for %s.",
				path);
		else if (path)
			finding_say(
				all[i],
				"To name its code, %s needs its symbols: keep them, or put its debug file under /usr/lib/debug.",
				path);
	}
}

static void play_down_harmless(struct triage *triage)
{
	for (size_t i = 0; i < triage->nr_ranked; i++) {
		if (!requests_are_spared(triage->ranked[i]))
			continue;
		triage->ranked[i]->gravity = NOTABLE;
		triage->ranked[i]->is_harmless = true;
		finding_say(triage->ranked[i], "It makes no request slow.");
	}
}

static void sort_findings(struct triage *triage)
{
	qsort_r(triage->ranked, triage->nr_ranked, sizeof(void *), worst_first, &triage->window);
}

void findings_rank(struct triage *triage)
{
	size_t nr = 0;

	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		for_each_finding(finding, &triage->checks[kind])
			nr++;
	}
	triage->ranked = window_alloc(&triage->window, nr, sizeof(void *));
	if (!triage->ranked) {
		triage->err = -ENOMEM;
		return;
	}
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		for_each_finding(finding, &triage->checks[kind]) {
			finding->stack = finding_weigh_code(&triage->window, finding).stack;
			triage->ranked[triage->nr_ranked++] = finding;
		}
	}
	sort_findings(triage);
	fold_symptoms(triage);
	play_down_harmless(triage);
	/* A cause is as grave as its symptoms. */
	sort_findings(triage);
	keep_worst(triage);
	put_causes_first(triage->ranked, triage->nr_ranked);
	say_how_to_name_code(triage->ranked, triage->nr_ranked);
}
