// SPDX-License-Identifier: MIT
/* Services whose requests are slow, each with the cause that most of the extra time went to. */
#include "analyze/triage/rule.h"

/* Each of these is for the slow requests to take on average. */
#define QUEUED_NS 10e6 /* if they spend it behind other work */
#define NOTABLE_NS 25e6
#define DELAYED_NS 80e6
#define RARE_NS 250e6        /* if they are few, or have little of the time that all took */
#define SLOW_SECOND_NS 200e6 /* in a window of one second */
#define HUNG_NS 2e9

#define ONE_SECOND_NS 1.5e9
#define MIN_SLOW 3
#define TAIL_SHARE 0.25 /* of the time that all requests took */
#define TAIL_FACTOR 10  /* times the median */
/* How many requests are slow at any one moment. */
#define OFTEN_SLOW 0.05
#define ALWAYS_SLOW 0.2
#define OUTER_SHARE 0.33      /* of another service's delay */
#define MAX_CAUSES_WEIGHED 64 /* rows, of each service */
#define BUSY_RATE 5           /* requests a second */
#define MIN_FOLLOWED 0.01     /* of the window, for an all-clear */

static const struct cause_kind {
	const char *cause, *kind, *resource, *tool;
	bool is_fault;           /* no service is meant to spend its time on it */
	const struct rule *like; /* whose check cannot then be called healthy */
} kinds[] = {
	{ "slow-code", "request-slow-code", "cpu", .tool = "asp-profile" },
	{ "run-queue", "request-run-queue", "cpu", .tool = "asp-profile",
	  .like = &cpu_contention_rule },
	{ "cpu-quota", "request-cpu-quota", "cpu", "asp-runqlat --blame", .is_fault = true,
	  .like = &cpu_throttled_rule },
	{ "gc", "request-gc", "cpu", .tool = "asp-profile" },
	{ "disk", "request-disk", "disk", "asp-biolat --stacks", .is_fault = true,
	  .like = &disk_wait_rule },
	{ "page-fault", "request-page-fault", "disk", "asp-biolat --stacks", .is_fault = true },
	{ "lock", "request-lock", "locks", .tool = "asp-offcpu --wakers",
	  .like = &lock_contention_rule },
	{ "pool", "request-pool", "server", .tool = "asp-profile --wall" },
	{ "many-calls", "request-many-calls", "server", .tool = "asp-red" },
	{ "sleep", "request-sleep", "server", .tool = "asp-offcpu" },
	{ "stopped", "request-stopped", "server", "asp-offcpu", .is_fault = true,
	  .like = &stopped_rule },
	{ "remote-peer", "request-remote-peer", "network", .tool = "asp-red" },
	{ "network", "request-network", "network", .tool = "asp-use" },
	{ "dns", "request-dns", "network", "asp-why --labels", .is_fault = true },
	{ "retransmit", "request-retransmit", "network", "asp-tcpretrans", .is_fault = true,
	  .like = &packet_loss_rule },
	{ "unexplained", "request-unexplained", "server", .tool = "asp-profile --wall" },
};

#define UNEXPLAINED (&kinds[ARRAY_SIZE(kinds) - 1])

/* NULL for what is no cause: idle time, and the sum of the small ones. */
static const struct cause_kind *kind_of(const struct request_cause *cause)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(kinds[i].cause, cause->kind))
			return &kinds[i];
	}
	return NULL;
}

/* Rows differ by worker, by line and by interval, and yet may tell the same story. */
static bool is_same_cause(const struct request_cause *a, const struct request_cause *b)
{
	return !strcmp(a->service, b->service) && !strcmp(a->kind, b->kind) &&
	       !strcmp(a->comm, b->comm) && !strcmp(a->object, b->object) &&
	       (a->pid == b->pid || a->chain->depth == b->chain->depth);
}

/* The requests of a service that are to be explained: the slowest, or if all are slow, all. */
struct delay {
	const struct service *service;
	bool is_tail;
	struct figure count, total_ns, mean_ns;
	struct figure time_share;          /* of all its requests' */
	const struct request_cause *cause; /* the heaviest of its rows that has code; may be NULL */
};

static struct delay delay_of(const struct service *service)
{
	struct figure all_ns = plus(service->slow_ns, service->typical_ns);
	struct figure typical_ns = ratio(service->typical_ns, service->typical);
	struct figure tail_share = ratio(service->slow_ns, all_ns);
	/* The window may lack the interval in which they were counted. */
	struct figure slow = larger(service->slow, service->continued);
	struct delay delay = { service, true, slow, .total_ns = service->slow_ns };

	if ((at_least(typical_ns, DELAYED_NS).yes && at_least(tail_share, 2 * TAIL_SHARE).no) ||
	    (at_least(typical_ns, QUEUED_NS).yes && at_least(tail_share, TAIL_SHARE).no &&
	     !at_least(ratio(service->slow_ns, slow), RARE_NS).yes))
		delay = (struct delay){ service, false, plus(slow, service->typical),
					.total_ns = all_ns };
	delay.mean_ns = ratio(delay.total_ns, larger(delay.count, figure(1)));
	delay.time_share = ratio(delay.total_ns, larger(all_ns, figure(1)));
	return delay;
}

static double time_of(const struct delay *delay, const struct request_cause *cause)
{
	return value_or(cause->time_ns, 0) + (delay->is_tail ? 0 : value_or(cause->typical_ns, 0));
}

/*
 * Sets @delay's cause to that of the row @first, and returns its weight. What the slow requests
 * would have spent on it anyway, if they had been typical, does not count.
 */
static double weigh(const struct window *w, struct delay *delay, const struct request_cause *first)
{
	const struct service *service = delay->service;
	double slow_per_typical = value_or(ratio(service->slow, service->typical), 0), usual_ns = 0;
	double cause_ns = 0;

	delay->cause = first;
	list_for_each(other, w->request_causes) {
		bool has_code = other->frames->depth, had_code = delay->cause->frames->depth;

		if (!is_same_cause(first, other))
			continue;
		cause_ns += time_of(delay, other);
		usual_ns += delay->is_tail ? value_or(other->typical_ns, 0) * slow_per_typical : 0;
		if (has_code != had_code ? has_code
					 : time_of(delay, other) > time_of(delay, delay->cause))
			delay->cause = other;
	}
	/* Half an answer is of more use than none. */
	return (cause_ns - usual_ns) / (kind_of(first) == UNEXPLAINED ? 2 : 1);
}

static void find_cause(const struct window *w, struct delay *delay)
{
	double least_ns = value_or(delay->total_ns, 0) / MAX_CAUSES_WEIGHED / MAX_CAUSES_WEIGHED;
	double most = -INFINITY;
	size_t nr_weighed = 0;

	list_for_each(cause, w->request_causes) {
		struct delay trial = *delay;
		double weight;

		if (strcmp(cause->service, delay->service->service) != 0 || !kind_of(cause) ||
		    time_of(delay, cause) <= least_ns || nr_weighed++ >= MAX_CAUSES_WEIGHED)
			continue;
		weight = weigh(w, &trial, cause);
		if (weight > most) {
			most = weight;
			*delay = trial;
		}
	}
}

static struct answer may_be_slow(const struct window *w, const struct delay *delay)
{
	struct answer is_common =
		either(at_least(delay->mean_ns, DELAYED_NS),
		       both(at_least(delay->mean_ns, delay->is_tail ? NOTABLE_NS : QUEUED_NS),
			    at_least(delay->time_share, TAIL_SHARE)));

	if (above(w->length_ns, ONE_SECOND_NS).no)
		return at_least(delay->mean_ns, SLOW_SECOND_NS);
	return either(at_least(delay->mean_ns, RARE_NS),
		      both(is_common, at_least(delay->count, MIN_SLOW)));
}

/* Tens of milliseconds may be what a service's work takes, or a busy machine's hiccup. */
static enum gravity gravity_of(const struct delay *delay, const struct cause_kind *kind,
			       struct figure nr_at_once)
{
	struct figure mean_ns = delay->mean_ns;

	if (above(delay->service->unanswered, 0).yes && at_least(mean_ns, HUNG_NS).yes)
		return FAILING;
	if (at_least(mean_ns, RARE_NS).yes)
		return WAITING;
	if (!at_least(delay->time_share, TAIL_SHARE).yes || !at_least(mean_ns, NOTABLE_NS).yes)
		return NOTABLE;
	if (at_least(mean_ns, DELAYED_NS).yes ||
	    (kind->is_fault && at_least(nr_at_once, OFTEN_SLOW).yes))
		return WAITING;
	return both(at_least(ratio(mean_ns, delay->service->median_ns), TAIL_FACTOR),
		    at_least(nr_at_once, ALWAYS_SLOW))
			       .yes
		       ? WAITING
		       : NOTABLE;
}

/* The page sums the same rows as the finding's evidence: see causeFilter() in chain.js. */
static struct figure share_of_cause(const struct window *w, const struct delay *delay)
{
	double ns = 0;

	list_for_each(other, w->request_causes) {
		if (is_same_cause(delay->cause, other))
			ns += time_of(delay, other);
	}
	return ratio(figure(ns), delay->total_ns);
}

static void say_figures(struct finding *f, const struct window *w, const struct delay *delay)
{
	const struct service *service = delay->service;

	if (service->overlapping)
		finding_say(f, "%s went %s without a reply while it owed one", service->service,
			    DURATION(delay->mean_ns));
	else
		finding_say(f, "%s to %s took %s%s", NUMBER_OF(delay->count, "request"),
			    service->service, DURATION(delay->mean_ns),
			    above(delay->count, 1).yes ? " on average" : "");
	if (delay->is_tail && above(service->typical, 0).yes && service->median_ns.known)
		finding_say(f, ", against a median of %s", DURATION(service->median_ns));
	finding_say(f, ".");
	if (above(service->unanswered, 0).yes)
		finding_say(f, "%s had no answer at the end.", NUMBER(service->unanswered));
	if (delay->cause)
		finding_say(f, "This chain has %s of that time.",
			    PERCENT(share_of_cause(w, delay)));
}

static void add_finding(struct check *check, const struct window *w, const struct delay *delay)
{
	const struct request_cause *cause = delay->cause;
	const struct cause_kind *kind = cause ? kind_of(cause) : UNEXPLAINED;
	struct figure nr_at_once = ratio(delay->total_ns, w->followed_ns);
	struct finding *f, model = {
		gravity_of(delay, kind, nr_at_once),
		ratio(nr_at_once, plus(nr_at_once, figure(1))),
		{ delay->service->pid, delay->service->comm },
		.collector = "why",
		.table = "causes",
		.variant = delay->service->service,
		.tool = kind->tool,
		.kind = kind->kind,
		.resource = kind->resource,
		/* The time of unanswered requests is all reported at once, and dates nothing. */
		.delay_ns = above(delay->service->unanswered, 0).yes &&
					    above(w->length_ns, ONE_SECOND_NS).no
				    ? (struct figure){}
				    : delay->total_ns,
	};

	if (at_least(delay->mean_ns, NOTABLE_NS).no &&
	    !(cause && (cause->queued || kind->is_fault)))
		return;
	if (cause && cause->pid)
		model.who = (struct who){ cause->pid, cause->comm };
	if (cause) {
		model.chain = cause->chain;
		model.stack = stack_has_code(cause->frames) ? cause->frames : NULL;
	}
	f = finding_add(check, &model);
	if (cause && stack_find(cause->chain, FRAME_USER, "waiting for a lock"))
		check_of(check->triage, &lock_contention_rule)->covered_by = check->rule;
	if (kind->like)
		check_of(check->triage, kind->like)->covered_by = check->rule;
	if (cause && is_named(cause->object))
		finding_name(f, "%s, %s", who_title(model.who).text, cause->object);
	say_figures(f, w, delay);
}

/* Of the services that one cause delays, the one that leads through the others tells most. */
static void put_outermost_first(struct check *check)
{
	for_each_finding(outer, check) {
		for_each_finding(inner, check) {
			if (outer->chain && inner->chain &&
			    outer->chain->depth > inner->chain->depth &&
			    findings_share_a_cause(outer, inner) &&
			    at_least(ratio(outer->delay_ns, inner->delay_ns), OUTER_SHARE).yes)
				outer->share = larger(outer->share,
						      figure(nextafter(inner->share.value, 1)));
		}
	}
}

static void find_slow_requests(struct check *check, const struct window *w)
{
	if (at_least(window_share(w, w->followed_ns), MIN_FOLLOWED).no)
		detects(check, (struct answer){});
	check_for_each(check, service, w->services) {
		struct delay delay = delay_of(service);

		/* A stall can pass for a long poll, so a service with little else gets no
		 * all-clear. */
		if (above(ratio(service->long_polls, plus(service->slow, service->typical)), 1)
			    .yes ||
		    (above(service->long_polls, 0).yes && above(service->typical, 0).no))
			detects(check, (struct answer){});
		if (!detects(check, may_be_slow(w, &delay)))
			continue;
		find_cause(w, &delay);
		add_finding(check, w, &delay);
	}
	put_outermost_first(check);
}

bool requests_are_spared(const struct finding *finding)
{
	const struct triage *triage = finding->check->triage;
	const struct rule *rule = finding->check->rule;
	const char *resource = rule->resource ?: "";
	bool any_busy = false;

	/* Requests that are refused or lost on their way are never seen. */
	if (finding->gravity != WAITING || rule == &slow_requests_rule ||
	    !list_has("cpu,disk,locks,memory", resource))
		return false;
	for_each_finding(slow, &triage->checks[TRIAGE_KIND_slow_requests]) {
		if (slow->gravity != NOTABLE || !strcmp(slow->resource, resource))
			return false;
	}
	list_for_each(service, triage->window.services)
		any_busy |= at_least(service->requests_per_second, BUSY_RATE).yes;
	return any_busy;
}

const struct rule slow_requests_rule = {
	.kind = "slow-requests",
	.problem = "slow requests",
	.run = find_slow_requests,
	.differs_by_code = true,
	.spike.share = 0.3,
};
