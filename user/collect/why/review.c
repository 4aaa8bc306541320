// SPDX-License-Identifier: MIT
/* Tells each service's slow requests from its typical ones, and has a sample of both walked. */
#include <sys/param.h>

#include "collect/why/services.h"
#include "util.h"

/* A request is slow if it takes this many times the median, and at least this long. */
#define SLOW_FACTOR 3
#define MIN_SLOW_NS (10 * NSEC_PER_MSEC)
/* All are, if the typical ones take this long and the slower ones have less of the time. */
#define ALL_SLOW_NS (25 * NSEC_PER_MSEC)
#define TAIL_SHARE 0.25
#define RECENT_REQUESTS 4096 /* that the median is of */
#define FIRST_REQUESTS 20
#define FIRST_REQUESTS_NS (700 * NSEC_PER_MSEC)
#define MAX_UNANSWERED_WALKS 16
/* How long and how often a service's requests from before a look can prolong it. */
#define OLD_REQUEST_WAIT_NS (3 * NSEC_PER_SEC)
#define OLD_REQUEST_PERIOD_NS (60 * NSEC_PER_SEC)

static uint64_t slow_from_ns(const struct services *services, const struct service *service)
{
	uint64_t median = service->recent.count ? hist_percentile(&service->recent, 50) : 0;

	return services->slower_ns ?: MAX(MIN_SLOW_NS, SLOW_FACTOR * median);
}

static int note_dependencies(const struct services *services)
{
	const struct walk *walk = &services->walk;
	uint32_t pids[16] = {};
	int err = 0;

	for (size_t i = 0; !err && i < walk->nr_links; i++) {
		const struct link *link = &walk->links[i];
		uint32_t pid = link->thread ? link->thread->pid : 0;

		if (!pid || pids[pid % ARRAY_SIZE(pids)] == pid ||
		    link->length_ns < NSEC_PER_MSEC / 10)
			continue;
		pids[pid % ARRAY_SIZE(pids)] = pid;
		err = services->depends_on(services->ctx, pid);
	}
	return err;
}

/* A request that spans intervals has the same in each. A command has no connection. */
static uint64_t example_id(struct services *services, const struct request *request)
{
	struct connection *connection = request->connection;

	if (!connection)
		return ++services->last_example_id;
	if (!connection->example_id || connection->example_start_ns != request->start_ns)
		connection->example_id = ++services->last_example_id;
	connection->example_start_ns = request->start_ns;
	return connection->example_id;
}

/* @finished is the one that was walked last. */
static int keep_example(struct services *services, struct service *service,
			const struct finished *finished, const struct node *leaf)
{
	uint64_t length_ns = request_length(&finished->request);
	struct example *shortest = service->now.examples;

	for (struct example *each = shortest; each < service->now.examples + NR_EXAMPLES; each++) {
		if (request_length(&each->request) < request_length(&shortest->request))
			shortest = each;
	}
	if (!leaf || length_ns <= request_length(&shortest->request))
		return 0;
	shortest->id = example_id(services, &finished->request);
	shortest->request = finished->request;
	shortest->leaf = leaf;
	snprintf(shortest->label, sizeof(shortest->label), "%s", finished->label ?: "");
	if (length_ns < MIN(services->slower_ns ?: MIN_SLOW_NS, MIN_SLOW_NS))
		return 0;
	return segments_from_walk(&shortest->segments, &services->walk, services->max_segments);
}

/* Whether an earlier interval has counted it, and accounted for it up to reported_ns. */
static bool is_continued(const struct request *request)
{
	uint64_t reported_ns = request->connection->reported_ns;

	return reported_ns >= request->start_ns && reported_ns <= request->end_ns;
}

/* @finished stands for @weight requests like it. */
static int explain(struct services *services, struct service *service,
		   const struct finished *finished, enum request_class class, double weight)
{
	const struct request *request = &finished->request;
	double count = is_continued(request) ? 0 : weight;
	bool is_open = request->is_unanswered && !finished->is_whole;
	const struct node *leaf;
	int err = walk_request(&services->walk, request,
			       is_continued(request) ? request->connection->reported_ns
						     : request->start_ns);

	if (err)
		return err;
	services->sampled.all += is_open ? weight : 0;
	if (request_length(request) >= MIN_SLOW_NS && walk_is_long_poll(&services->walk)) {
		/* A timer that was set before the trace may or may not have been a long one. */
		service->now.long_polls +=
			request->start_ns > services->history->start_ns ? count : 0;
		services->sampled.long_polls += is_open ? weight : 0;
		return 0;
	}
	service->now.errors += request->is_unanswered && finished->is_whole ? weight : 0;
	service->now.count[class] += count;
	if (class == CLASS_SLOW)
		*(is_open ? &services->sampled.continued : &service->now.continued_ended) +=
			weight - count;
	err = cause_tree_add(&service->causes, &services->walk, class, weight, &leaf);
	return err ?: keep_example(services, service, finished, leaf) ?: note_dependencies(services);
}

static enum request_class class_of(const struct finished *finished, uint64_t slow_ns)
{
	return request_length(&finished->request) >= slow_ns ? CLASS_SLOW : CLASS_TYPICAL;
}

/*
 * Walks at most @max_walks of the requests of one class. With more than that, they are laid end to
 * end and picked at equal steps, so that a request's chance goes by its length.
 */
static int explain_sample(struct services *services, struct service *service,
			  const struct finished *batch, size_t nr, enum request_class class,
			  size_t max_walks)
{
	uint64_t slow_ns = slow_from_ns(services, service);
	double total_ns = 0, step_ns, passed_ns;
	size_t count = 0;
	int err = 0;

	for (size_t i = 0; i < nr; i++) {
		if (class_of(&batch[i], slow_ns) != class)
			continue;
		count++;
		total_ns += (double)request_length(&batch[i].request);
	}
	step_ns = total_ns / (double)max_walks;
	passed_ns = step_ns / 2;
	for (size_t i = 0; !err && total_ns > 0 && i < nr; i++) {
		double length_ns = (double)request_length(&batch[i].request), picks;

		if (class_of(&batch[i], slow_ns) != class)
			continue;
		picks = floor((passed_ns + length_ns) / step_ns) - floor(passed_ns / step_ns);
		passed_ns += length_ns;
		if (count <= max_walks)
			err = explain(services, service, &batch[i], class, 1);
		else if (picks > 0)
			err = explain(services, service, &batch[i], class,
				      picks * step_ns / length_ns);
	}
	return err;
}

static void forget_older_half(struct service *service)
{
	struct hist *recent = &service->recent;

	recent->count = 0;
	for (size_t slot = 0; slot < HIST_SLOTS; slot++)
		recent->count += recent->slots[slot] /= 2;
	service->nr_recent /= 2;
	service->nr_early_reads /= 2;
	service->nr_late_writes /= 2;
}

static void count_request(struct service *service, struct finished *finished)
{
	struct request *request = &finished->request;

	if (request->is_unanswered)
		return;
	request_note_delivery(request);
	if (finished->is_whole || service_has_overlap(service))
		hist_add(&service->recent, request_length(request));
	if (finished->is_whole)
		hist_add(&service->now.duration, request_length(request));
	service->now.errors += request->status >= 500;
}

static int review(struct services *services, struct service *service, uint64_t time_ns)
{
	size_t nr = timeline_before(service->finished, time_ns);
	struct finished *batch = service->finished.items;
	int err;

	if (!nr)
		return 0;
	for (size_t i = 0; i < nr; i++)
		count_request(service, &batch[i]);
	err = explain_sample(services, service, batch, nr, CLASS_SLOW, services->max_walks)
		      ?: explain_sample(services, service, batch, nr, CLASS_TYPICAL,
					services->max_walks / 2);
	for (size_t i = 0; i < nr; i++)
		free(batch[i].label);
	timeline_drop(service->finished, nr);
	if (service->recent.count > RECENT_REQUESTS)
		forget_older_half(service);
	return err;
}

/* A service's first few requests would set a median by which none of them is slow. */
static bool is_too_new(const struct service *service, uint64_t time_ns)
{
	return service->finished.nr &&
	       service->recent.count + service->finished.nr < FIRST_REQUESTS &&
	       service->finished.items->replied_ns + FIRST_REQUESTS_NS > time_ns;
}

int services_review(struct services *services, uint64_t time_ns, bool may_wait)
{
	int err = 0;

	for (struct service *each = services->all; each && !err; each = each->hh.next)
		err = may_wait && is_too_new(each, time_ns) ? 0 : review(services, each, time_ns);
	return err;
}

int services_review_last(struct services *services, uint64_t end_ns)
{
	for (struct service *each = services->all; each; each = each->hh.next) {
		struct finished *items = each->finished.items;
		size_t kept = 0;

		for (size_t i = 0; i < each->finished.nr; i++) {
			if (items[i].request.start_ns < end_ns)
				items[kept++] = items[i];
			else
				free(items[i].label);
		}
		each->finished.nr = kept;
	}
	return services_review(services, UINT64_MAX, false);
}

/* If so, what waited then has been answered, and is among the finished. */
static bool has_written_since(const struct connection *connection, uint64_t time_ns)
{
	for (size_t i = timeline_before(connection->transfers, time_ns);
	     i < connection->transfers.nr; i++) {
		if (connection->transfers.items[i].event == MESSAGE_WRITTEN)
			return true;
	}
	return false;
}

/* Returns whether it is open. */
static bool ask_kernel(const struct services *services, struct connection *connection)
{
	unsigned int state = services->ask(services->ctx, connection);

	connection->has_moved_on =
		state & (connection->is_answering ? SOCKET_HAS_SENT : SOCKET_IS_DRAINED);
	return state & SOCKET_IS_OPEN;
}

/*
 * Whether @connection has a request that has been waiting long enough to count as slow. One whose
 * client has given up is whole, and is found only once.
 */
static bool is_overdue(struct services *services, struct connection *connection, uint64_t now_ns,
		       struct finished *waiting)
{
	struct service *service = connection->service;
	struct request *request = &waiting->request;

	if (!connection_awaits_reply(connection) || has_written_since(connection, now_ns))
		return false;
	waiting->is_whole = connection->gave_up_ns;
	connection->is_closed = waiting->is_whole;
	if (!request_outstanding(connection, connection->gave_up_ns ?: now_ns, request) ||
	    request_length(request) < MAX(slow_from_ns(services, service), ALL_SLOW_NS))
		return false;
	if (!waiting->is_whole)
		connection->is_closed = !ask_kernel(services, connection) && !connection->open_ns;
	/* The walk of a caller's request needs these too. */
	connection->worker = service->last_reader;
	connection->is_unclaimed |= !connection->pid && !service->last_pid;
	connection->pid = connection->pid ?: service->last_pid ?: service->pid;
	return (waiting->is_whole || connection_awaits_reply(connection)) &&
	       services_follow(services, service);
}

static int explain_waiting(struct services *services, struct service *service,
			   typeof(service->overdue) *list)
{
	int err = explain_sample(services, service, list->items, list->nr, CLASS_SLOW,
				 MAX_UNANSWERED_WALKS);

	for (size_t i = 0; i < list->nr; i++)
		list->items[i].request.connection->reported_ns = list->items[i].request.end_ns;
	timeline_drop(*list, list->nr);
	return err;
}

static int explain_overdue(struct services *services, struct service *service)
{
	double nr = (double)service->overdue.nr;
	int err;

	memset(&services->sampled, 0, sizeof(services->sampled));
	err = explain_waiting(services, service, &service->overdue);
	if (services->sampled.all > 0)
		service->now.unanswered -=
			nr * services->sampled.long_polls / services->sampled.all;
	service->now.continued_open =
		fmax(service->now.continued_open, services->sampled.continued);
	return err ?: explain_waiting(services, service, &service->given_up);
}

int services_review_unanswered(struct services *services, uint64_t now_ns, uint64_t min_age_ns)
{
	int err = 0;

	for (struct connection *each = services->history->connections; each && !err;
	     each = each->next) {
		struct finished waiting = { now_ns, .label = each->label };

		/* A client may have closed only its own half, and a long poll may yet time out. */
		if (each->gave_up_ns && each->gave_up_ns + min_age_ns >= now_ns)
			continue;
		if (!is_overdue(services, each, now_ns, &waiting))
			continue;
		if (waiting.is_whole) {
			err = timeline_add(each->service->given_up, &waiting);
			continue;
		}
		each->service->now.unanswered++;
		if (request_length(&waiting.request) >= min_age_ns)
			err = timeline_add(each->service->overdue, &waiting);
	}
	for (struct service *each = services->all; each && !err; each = each->hh.next)
		err = explain_overdue(services, each);
	return err;
}

static bool is_long(const struct services *services, const struct service *service, uint64_t ns)
{
	return ns >= 2 * ALL_SLOW_NS && ns >= services->slower_ns &&
	       services_follow(services, service);
}

/* Only its end tells a stall from a long poll. But it may never be answered. */
static bool may_await_old_request(struct service *service, uint64_t now_ns)
{
	if (!service->awaited_ns || now_ns - service->awaited_ns > OLD_REQUEST_PERIOD_NS)
		service->awaited_ns = now_ns;
	return now_ns - service->awaited_ns < OLD_REQUEST_WAIT_NS;
}

bool services_have_slow_request(struct services *services, uint64_t now_ns)
{
	for (struct connection *each = services->history->connections; each; each = each->next) {
		uint64_t since_ns = MIN(connection_waiting_since(each), now_ns);

		if (!connection_awaits_reply(each) ||
		    !is_long(services, each->service, now_ns - since_ns))
			continue;
		if (!each->unread_ns && since_ns <= services->history->start_ns &&
		    !may_await_old_request(each->service, now_ns))
			continue;
		ask_kernel(services, each);
		if (!each->has_moved_on)
			return true;
	}
	for (const struct service *each = services->all; each; each = each->hh.next) {
		for (size_t i = 0; i < each->finished.nr; i++) {
			if (is_long(services, each,
				    request_length(&each->finished.items[i].request)))
				return true;
		}
	}
	return false;
}

int services_review_command(struct services *services, uint32_t tid, uint64_t from_ns,
			    uint64_t to_ns)
{
	struct service *service = services_get(services, &(struct service_key){});
	const struct finished run = { .request = { .start_ns = from_ns, .end_ns = to_ns } };
	const struct node *leaf;
	int err;

	if (!service)
		return -ENOMEM;
	service->pid = tid;
	service->is_wanted = service->causes.of_command = true;
	service->now.count[CLASS_SLOW]++;
	hist_add(&service->now.duration, to_ns - from_ns);
	err = walk_whole_thread(&services->walk, tid, from_ns, to_ns)
		      ?: cause_tree_add(&service->causes, &services->walk, CLASS_SLOW, 1, &leaf);
	return err ?: keep_example(services, service, &run, leaf);
}

void service_merge_classes(struct service *service)
{
	const double *ns = service->causes.root.total_ns;
	double *count = service->now.count;

	if (ns[CLASS_TYPICAL] < count[CLASS_TYPICAL] * ALL_SLOW_NS ||
	    ns[CLASS_SLOW] > TAIL_SHARE * (ns[CLASS_SLOW] + ns[CLASS_TYPICAL]))
		return;
	cause_tree_merge_classes(&service->causes);
	count[CLASS_SLOW] += count[CLASS_TYPICAL];
	count[CLASS_TYPICAL] = 0;
}
