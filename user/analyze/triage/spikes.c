// SPDX-License-Identifier: MIT
/*
 * Each second is triaged as a window of its own. A run has many seconds, and so many chances of a
 * false alarm: only what is clearly bad counts. A spike holds on to the triage of its worst second,
 * into which its finding points.
 */
#include "analyze/triage/spikes.h"

#include <errno.h>
#include <stdlib.h>

#include "analyze/triage/rule.h"

#define MIN_SECOND_NS (900 * NSEC_PER_MSEC) /* intervals end a little early or late */
#define MAX_SECOND_NS 1.5e9                 /* anything longer is called an interval */
#define USUAL_SHARE                                                                               \
	0.5              /* a stall of one second has this much in one of the two that it touches \
			  */
#define BRIEF_SHARE 0.45 /* of a finding's delay, in its worst second */
#define MAX_PER_KIND 3

struct spike {
	struct finding *worst;
	size_t nr_seconds;
	uint64_t latest_ns; /* the start of the last that was counted */
};

struct spikes {
	struct spike_list {
		struct spike items[MAX_PER_KIND];
		size_t nr;
	} of_kind[TRIAGE_NR_KINDS];
	struct triage *latest;
	uint64_t judged_ns; /* up to when; 0 before the first second */
};

static size_t kind_of(const struct finding *finding)
{
	return finding->check - finding->check->triage->checks;
}

static const struct window *window_of(const struct finding *finding)
{
	return &finding->check->triage->window;
}

static struct figure time_in(const struct figure *ns, unsigned int states)
{
	struct figure sum = figure(0);

	for (int state = 0; state < NR_STATES; state++) {
		if (states & STATE_BIT(state))
			sum = plus(sum, ns[state]);
	}
	return sum;
}

/* Of any one thread of @who; or of the mean one, for states that are known only by process. */
static struct figure longest_time_in(const struct window *w, struct who who, unsigned int states)
{
	const struct process *process = process_find(w, who);
	struct figure longest = {};

	if (!process || !who.pid)
		return longest;
	list_for_each(thread, w->threads) {
		if (thread->pid == who.pid)
			longest = larger(longest,
					 thread->tid ? time_in(thread->ns, states) : figure(0));
	}
	if (longest.known)
		return longest;
	return ratio(time_in(process->ns, states), figure(process->nr_threads ?: 1));
}

static bool is_clearly_bad(const struct finding *finding)
{
	const struct spike_test *test = &finding->check->rule->spike;
	struct who victim = finding->victim.comm ? finding->victim : finding->who;
	const struct window *w = window_of(finding);
	double share = test->share ?: USUAL_SHARE;

	if (test->never || finding->gravity == NOTABLE || requests_are_spared(finding) ||
	    !at_least(finding->share, share).yes)
		return false;
	return !test->states || !victim.comm ||
	       at_least(window_share(w, longest_time_in(w, victim, test->states)), share).yes;
}

static bool is_due_to_asp(const struct finding *finding, bool is_first_second)
{
	struct own own = run_own(window_of(finding)->run);

	/* As it starts, asp reads the symbols of all that runs. That only delays work. */
	if (is_first_second && finding->gravity != FAILING)
		return true;
	return (own.pid && finding->who.pid == own.pid) ||
	       list_has(own.names, finding->who.comm ?: "");
}

/* Whether two findings of one kind, from different windows, are about the same thing. */
static bool is_same(const struct finding *a, const struct finding *b)
{
	if (a->kind && !strcmp(a->variant, b->variant))
		return true;
	if (!a->who.comm && !b->who.comm)
		return !strcmp(a->subject, b->subject);
	return !a->who.comm || !b->who.comm || findings_share_a_cause(a, b);
}

static bool is_worse(const struct finding *a, const struct finding *b)
{
	return a->gravity != b->gravity ? a->gravity > b->gravity : exceeds(a->share, b->share);
}

static void free_if_unused(const struct spikes *spikes, struct triage *second)
{
	if (!second || second == spikes->latest)
		return;
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		list_for_each(spike, spikes->of_kind[kind]) {
			if (spike->worst && spike->worst->check->triage == second)
				return;
		}
	}
	triage_release(second);
	free(second);
}

/* @finding may be NULL. */
static void set_worst(struct spikes *spikes, struct spike *spike, struct finding *finding)
{
	struct triage *before = spike->worst ? spike->worst->check->triage : NULL;

	spike->worst = finding;
	free_if_unused(spikes, before);
}

/* The spike that @finding belongs to. A new one takes the place of a lesser, or else is NULL. */
static struct spike *spike_for(struct spikes *spikes, struct finding *finding)
{
	struct spike_list *list = &spikes->of_kind[kind_of(finding)];
	struct spike *least = list->items;

	list_for_each(spike, *list) {
		if (is_same(spike->worst, finding))
			return spike;
		if (is_worse(least->worst, spike->worst))
			least = spike;
	}
	if (list->nr < MAX_PER_KIND)
		return &list->items[list->nr++];
	if (!is_worse(finding, least->worst))
		return NULL;
	least->nr_seconds = 0;
	return least;
}

static void count(struct spikes *spikes, struct finding *finding)
{
	uint64_t start_ns = window_of(finding)->run->start_ns;
	struct spike *spike = spike_for(spikes, finding);

	if (!spike)
		return;
	spike->nr_seconds += !spike->nr_seconds || spike->latest_ns != start_ns;
	spike->latest_ns = start_ns;
	if (!spike->worst || is_worse(finding, spike->worst))
		set_worst(spikes, spike, finding);
}

/* A symptom that is clearly bad counts for its cause, and a worker for its pool. */
static int count_findings(struct spikes *spikes, struct triage *second)
{
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		for_each_finding(finding, &second->checks[kind]) {
			struct finding *cause = finding;

			if (!is_clearly_bad(finding))
				continue;
			/* Most seconds never get this far. */
			if (!second->ranked)
				findings_rank(second);
			if (second->err)
				return second->err;
			while (cause->part_of)
				cause = cause->part_of;
			if (!is_due_to_asp(cause, !spikes->judged_ns))
				count(spikes, cause);
		}
	}
	return 0;
}

/* Of the reports from @first and before @end. */
static int judge_second(struct spikes *spikes, const struct run *run, size_t first, size_t end)
{
	struct triage *second = calloc(1, sizeof(*second));
	struct triage *before = spikes->latest;
	struct run part = *run;
	int err;

	if (!second)
		return -ENOMEM;
	part.reports += first;
	part.nr_reports = end - first;
	second->before = before;
	err = triage_check(second, &part);
	second->before = NULL;
	spikes->latest = second;
	free_if_unused(spikes, before);
	return err ?: count_findings(spikes, second);
}

static bool ends_interval(const struct run *run, size_t at)
{
	const struct report *report = &run->reports[at];

	return !report->events_only &&
	       (at + 1 == run->nr_reports || report[1].start_ns != report->start_ns);
}

int spikes_judge(struct spikes *spikes, const struct run *run)
{
	size_t first = 0;
	int err = 0;

	while (first < run->nr_reports && run->reports[first].start_ns < spikes->judged_ns)
		first++;
	for (size_t at = first; !err && at < run->nr_reports; at++) {
		uint64_t end_ns = run->reports[at].start_ns + run->reports[at].duration_ns;

		if (!ends_interval(run, at) ||
		    end_ns < run->reports[first].start_ns + MIN_SECOND_NS)
			continue;
		err = judge_second(spikes, run, first, at + 1);
		spikes->judged_ns = end_ns;
		first = at + 1;
	}
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		list_for_each(spike, spikes->of_kind[kind])
			run_keep_stacks(window_of(spike->worst)->run);
	}
	return err;
}

bool spikes_lag(const struct spikes *spikes, const struct run *run)
{
	return spikes->judged_ns < run->end_ns;
}

struct spikes *spikes_new(void)
{
	return calloc(1, sizeof(struct spikes));
}

void spikes_forget(struct spikes *spikes)
{
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		list_for_each(spike, spikes->of_kind[kind])
			set_worst(spikes, spike, NULL);
		spikes->of_kind[kind] = (struct spike_list){};
	}
}

void spikes_free(struct spikes *spikes)
{
	struct triage *latest;

	if (!spikes)
		return;
	spikes_forget(spikes);
	latest = spikes->latest;
	spikes->latest = NULL;
	free_if_unused(spikes, latest);
	free(spikes);
}

static struct finding *find_same(const struct check *check, const struct finding *worst)
{
	for_each_finding(finding, check) {
		if (!finding->is_spike && (finding->gravity != NOTABLE || finding->is_harmless) &&
		    is_same(finding, worst))
			return finding->part_of && finding->chain ? finding->part_of : finding;
	}
	return NULL;
}

static bool is_covered(const struct check *check)
{
	const char *resource = check->rule->resource;

	/* On a saturated machine, say, it is no news that a process had to queue. */
	return resource && check->covered_by && check->covered_by != check->rule &&
	       !strcmp(resource, check->covered_by->resource ?: "");
}

static void say_when(struct finding *f, const struct window *w, const struct spike *spike)
{
	const struct window *second = window_of(spike->worst);
	const char *noun = above(second->length_ns, MAX_SECOND_NS).yes ? "interval" : "second";

	if (spike->nr_seconds == 1)
		finding_say(f, "This was the only bad %s", noun);
	else
		finding_say(f, "This was the worst of %zu bad %ss", spike->nr_seconds, noun);
	finding_say(f, "in %s", DURATION(w->length_ns));
	if (f->time_ns > run_origin_ns(w->run))
		finding_say(f, ", and came after %s.",
			    DURATION(figure((double)(f->time_ns - run_origin_ns(w->run)))));
	else
		finding_say(f, ", and came first.");
}

/* Requests that stall for one second are slow over any window, but the second is what matters. */
static void date_finding(struct finding *f, const struct window *w, const struct spike *spike)
{
	const struct window *second = window_of(spike->worst);

	if (f->time_ns || !at_least(ratio(spike->worst->delay_ns, f->delay_ns), BRIEF_SHARE).yes)
		return;
	f->time_ns = second->run->start_ns;
	finding_say(f, "The worst of it came after %s.",
		    DURATION(figure((double)(f->time_ns - run_origin_ns(w->run)))));
}

static bool goes_before(const struct finding *spike, const struct finding *other)
{
	if (finding_urgency(spike) != finding_urgency(other))
		return finding_urgency(spike) > finding_urgency(other);
	return other->is_spike && is_worse(spike, other);
}

/* triage->ranked must have room for it. */
static void add_spike(struct triage *triage, struct check *check, const struct spike *spike)
{
	struct finding model = *spike->worst, *f;
	size_t at = triage->nr_ranked++;

	model.subject = model.evidence = NULL;
	model.is_spike = true;
	model.time_ns = window_of(spike->worst)->run->start_ns;
	model.spike_ns = window_length_ns(window_of(spike->worst));
	f = finding_add(check, &model);
	finding_name(f, "%s", spike->worst->subject);
	finding_say(f, "%s", spike->worst->evidence);
	say_when(f, &triage->window, spike);
	for (; at && goes_before(f, triage->ranked[at - 1]); at--)
		triage->ranked[at] = triage->ranked[at - 1];
	triage->ranked[at] = f;
}

void findings_add_spikes(struct triage *triage, const struct spikes *spikes)
{
	size_t room = triage->nr_ranked + (size_t)TRIAGE_NR_KINDS * MAX_PER_KIND;
	struct finding **ranked = window_alloc(&triage->window, room, sizeof(void *));

	if (!ranked) {
		triage->err = -ENOMEM;
		return;
	}
	triage->ranked = memcpy(ranked, triage->ranked, triage->nr_ranked * sizeof(void *));
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		struct check *check = &triage->checks[kind];

		list_for_each(spike, spikes->of_kind[kind]) {
			struct finding *same = find_same(check, spike->worst);

			if (same)
				date_finding(same, &triage->window, spike);
			else if (!triage->err && !is_covered(check))
				add_spike(triage, check, spike);
		}
	}
}
