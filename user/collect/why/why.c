// SPDX-License-Identifier: MIT
/* asp-why: where the time of each service's slow requests went. See docs/internals/requests.md. */
#include <sys/param.h>

#include "collect/net/columns.h"
#include "collect/net/source.h"
#include "collect/stack_source.h"
#include "collect/why/follow.h"
#include "collect/why/parks.h"
#include "collect/why/tables.h"
#include "model/units.h"

/* A request is looked at this long after its reply, by when TCP has resent what it lost of that. */
#define SETTLING_NS (300 * NSEC_PER_MSEC)
#define HISTORY_NS (20 * NSEC_PER_SEC)
#define MAX_HISTORY_BYTES (24 << 20)
#define DEPENDENCY_NS (30 * NSEC_PER_SEC)
#define UNUSED_SERVICE_NS (60 * NSEC_PER_SEC)

/* Beside other collectors, it takes less of --budget, and explains fewer requests. */
static const struct effort {
	double budget_share;
	size_t max_walks, max_examples, max_segments;
	uint64_t hung_ns; /* for which an unanswered request waits for a reply, which tells more */
} alone = { 2, 32, 20, 100, NSEC_PER_SEC }, sparing = { 0.3, 6, 3, 40, 10 * NSEC_PER_SEC };

struct why {
	uint64_t port;
	uint64_t slower_ns;
	bool labels;

	struct session *session;
	struct tracer *tracer;
	struct sockets *sockets;
	struct history history;
	struct services services;
	struct follower follower;
	struct parks parks;
	struct why_tables tables;
	const struct effort *effort;
	bool explains_command, saw_request;
	uint64_t started_ns, trimmed_ns, followed_ns;
};

static const struct option_def options[] = {
	{ "port", .arg = "PORT", OWN_FIELD(OPTION_NUMBER, struct why, port), .min = 1, .max = 65535,
	  .doc = "Only the service on this TCP port" },
	{ "slower-than", .arg = "TIME", OWN_FIELD(OPTION_DURATION, struct why, slower_ns), .min = 1,
	  .doc = "What counts as slow: 200ms, 1.5s (3 times the median)" },
	{ "labels", OWN_FIELD(OPTION_FLAG, struct why, labels),
	  .doc = "Show HTTP paths, without their query, and DNS names" },
	{ OPTION_TIMESTAMP },
	{},
};

static uint64_t kernel_now(const struct why *why)
{
	return tracer_to_kernel_time(why->tracer, clock_ns(CLOCK_MONOTONIC));
}

static int add_dependency(void *ctx, uint32_t pid)
{
	struct why *why = ctx;

	return tracer_add_dependency(why->tracer, pid, why->follower.reviewed_ns + DEPENDENCY_NS);
}

static unsigned int ask(void *ctx, const struct connection *connection)
{
	return follower_ask(&((struct why *)ctx)->follower, connection);
}

static void file_path(void *ctx, uint64_t key, char *text, size_t size)
{
	sched_probe_path(((struct why *)ctx)->follower.probe, key, text, size);
}

static int why_open(void *state, struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	const struct effort *effort = opts->sparing ? &sparing : &alone;
	struct why *why = state;
	int err;

	why->session = session;
	why->effort = effort;
	why->explains_command = opts->target.command && !opts->sparing && !why->port;
	why->services = (struct services){
		.history = &why->history,
		.walk = { &why->history, &why->parks },
		.port = why->port,
		.slower_ns = why->slower_ns,
		.max_walks = effort->max_walks,
		.max_segments = effort->max_segments,
		.depends_on = add_dependency,
		.ask = ask,
		.ctx = why,
	};
	why->follower.services = &why->services;
	if (!opts->stacks.exact && !why->explains_command)
		why->follower.share = opts->stacks.budget_percent / 100 * effort->budget_share;
	err = tracer_get(session, &why->tracer)
		      ?: sockets_get(session, NEED_LISTENERS | NEED_UNIX, &why->sockets);
	why->parks = (struct parks){ why->tracer, .share = why->follower.share };
	err = err ?: stack_source_get(session, &why->parks.stacks);
	why->tables = (struct why_tables){
		.tracer = why->tracer,
		.context = { session_pool(session), file_path, why },
		.merges_classes = !opts->sparing && !why->slower_ns,
		.max_examples = effort->max_examples,
	};
	return err ?: follower_open(&why->follower, session) ?: why_tables_open(&why->tables, session);
}

static int why_load(void *state)
{
	struct why *why = state;

	return follower_load(&why->follower, why->labels);
}

static bool listens_for(const struct listener_state *listener, const struct service *service)
{
	char path[UNIX_NAME_SIZE + 1];

	if (listener->kind == LISTENER_TCP)
		return listener->endpoint.port == service->port &&
		       listener->endpoint.netns == service->key.scope;
	unix_path_format(path, listener->name, listener->name_size);
	return !strcmp(path, service->key.name);
}

/* A service that never reads a request is known only by who listens. */
static int name_service(void *ctx, const struct listener_report *listener)
{
	const struct listener_state *state = &listener->state;

	if (state->closed || !state->owner.key.pid)
		return 0;
	for (struct service *each = ((struct services *)ctx)->all; each; each = each->hh.next) {
		if (!listens_for(state, each))
			continue;
		each->is_wanted = true;
		/* Two containers can each have a socket at one path. */
		if (each->pid && !each->port)
			continue;
		each->pid = state->owner.key.pid;
		memcpy(each->comm, state->owner.label.comm, COMM_SIZE - 1);
	}
	return 0;
}

static int why_start(void *state)
{
	struct why *why = state;
	int err = follower_start(&why->follower, kernel_now(why));

	why->started_ns = why->trimmed_ns = why->history.start_ns;
	return err;
}

static bool has_old_request(const struct history *history, uint64_t since_ns)
{
	for (const struct connection *each = history->connections; each; each = each->next) {
		if (connection_awaits_reply(each) &&
		    (each->gave_up_ns ?: connection_waiting_since(each)) < since_ns)
			return true;
	}
	return false;
}

/* With @is_last, nothing more will be heard of any request. */
static int review_all(struct why *why, uint64_t now_ns, bool is_last)
{
	int err = listener_set_visit(sockets_listeners(why->sockets), name_service, &why->services);

	err = err ?: parks_poll(&why->parks, &why->services, is_last);
	/* The pass over all threads is costly, and seldom needed. */
	if (!err && (is_last || has_old_request(&why->history, now_ns - why->effort->hung_ns)))
		err = follower_catch_up(&why->follower, now_ns);
	if (!err)
		err = is_last ? services_review_last(&why->services, now_ns)
			      : services_review(&why->services, now_ns - SETTLING_NS, true);
	err = err
		      ?: services_review_unanswered(&why->services, now_ns,
						    is_last ? 0 : why->effort->hung_ns);
	if (!err && is_last && why->explains_command)
		err = services_review_command(&why->services, session_child(why->session),
					      why->started_ns, now_ns);
	history_hide_open_waits(&why->history);
	return err;
}

/* A command's history is needed whole, so only its size limits it. */
static int trim_history(struct why *why, uint64_t now_ns)
{
	uint64_t from_ns = why->explains_command ? 0 : now_ns - MIN(now_ns, HISTORY_NS);
	int err = 0;

	why->trimmed_ns = now_ns;
	while (!err && history_trim(&why->history, from_ns) > MAX_HISTORY_BYTES &&
	       why->history.start_ns + SETTLING_NS / 4 < now_ns) {
		from_ns = why->history.start_ns + (now_ns - why->history.start_ns) / 3;
		/* Finished requests refer to their connections. */
		err = services_review(&why->services, from_ns, false);
	}
	return err;
}

static int why_poll(void *state)
{
	struct why *why = state;
	uint64_t now_ns = kernel_now(why);
	bool was_following = why->follower.since_ns;
	bool goes_on = follower_review(&why->follower, now_ns);
	int err;

	if (!was_following)
		return goes_on ? follower_start(&why->follower, now_ns) : 0;
	services_check_unix_clients(&why->services, now_ns);
	if (goes_on) {
		err = parks_poll(&why->parks, &why->services, false)
			      ?: services_review(&why->services, now_ns - SETTLING_NS, true);
		return err || now_ns - why->trimmed_ns < NSEC_PER_SEC / 2
			       ? err
			       : trim_history(why, now_ns);
	}
	err = review_all(why, now_ns, true);
	/* Nothing will tell whether they stay unanswered. */
	for (struct service *each = why->services.all; each; each = each->hh.next)
		each->now.unanswered = 0;
	follower_pause(&why->follower);
	history_reset(&why->history);
	return err;
}

static void give_verdict(struct why *why, uint64_t now_ns)
{
	double share = (double)why->followed_ns / (double)(now_ns - why->started_ns);

	if (share < 0.99)
		session_verdict(why->session, "followed requests for %s of the time",
				quantity_of(share, UNIT_RATIO).text);
}

/* An empty screen would not say whether the port was wrong or the service idle. */
static void explain_silence(struct why *why)
{
	why->saw_request |= why->tables.services->nr_rows > 0;
	if (why->saw_request || why->effort != &alone || !session_is_over(why->session))
		return;
	if (why->port)
		session_hint(why->session,
			     "no request came to port %u; asp-accept lists the ports in use",
			     (unsigned int)why->port);
	else
		session_hint(why->session, "no request came to a traced process");
}

static int why_read(void *state)
{
	struct why *why = state;
	struct span span = session_span(why->session);
	uint64_t now_ns = tracer_to_kernel_time(why->tracer, span.end_ns);
	uint64_t length_ns = span.end_ns - span.start_ns, followed_ns;
	int err = 0;

	follower_review(&why->follower, now_ns);
	if (why->follower.since_ns)
		err = review_all(why, now_ns, session_is_over(why->session));
	followed_ns = MIN(why->follower.followed_ns, length_ns);
	why->followed_ns += why->follower.followed_ns;
	why->follower.followed_ns = 0;
	err = err ?: why_tables_fill(&why->tables, &why->services, followed_ns, length_ns);
	services_advance(&why->services, now_ns - MIN(now_ns, UNUSED_SERVICE_NS));
	history_keep_stacks(&why->history);
	parks_keep_stacks(&why->parks);
	give_verdict(why, now_ns);
	explain_silence(why);
	return err ?: session_lost_so_far(why->session, "map_full", why->services.nr_dropped);
}

static void why_close(void *state)
{
	struct why *why = state;

	follower_close(&why->follower);
	services_clear(&why->services);
	parks_clear(&why->parks);
	history_reset(&why->history);
}

static const struct card cards[] = {
	{ "calls", "requests", "calls", "Who calls whom", .id = "request-calls" },
	{ "services", "requests", "services", "Latency of each service", .id = "request-latency" },
	{ "waterfall", "requests", "requests", "The slowest requests", .id = "slowest-requests" },
	{ "causes", "requests", "causes", "Where their time went", .id = "request-causes",
	  .first_rows = 6 },
	{ "grid", "requests", "services", "Services", .id = "request-services" },
	{},
};

const struct collector why_collector = {
	.name = "why",
	.summary = "Why requests are slow: their time, followed to its cause",
	.examples = "  asp-why                        every service, for 10 seconds\n"
		    "  asp-why --port 8000 30         one service, and whatever it waits for\n"
		    "  asp-why --slower-than 500ms    only the worst requests\n"
		    "  asp-why -- make -j8            what a command's whole run waits for",
	.subject = "requests",
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION | TRACES_THREADS,
	.layout = { "requests", cards },
	.options = options,
	.default_duration_ns = 10 * NSEC_PER_SEC,
	.state_size = sizeof(struct why),
	.open = why_open,
	.load = why_load,
	.start = why_start,
	.poll = why_poll,
	.read = why_read,
	.close = why_close,
};
