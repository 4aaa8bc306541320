// SPDX-License-Identifier: MIT
#include "collect/why/services.h"

#include <sys/param.h>

#include "util.h"

/* A write that comes this long after the last is no part of the same reply. */
#define LATE_WRITE_NS NSEC_PER_MSEC
#define PUSH_NS (50 * NSEC_PER_MSEC) /* nor of the same exchange */
#define OVERLAP_SHARE 0.1            /* of the requests */
#define MIN_OVERLAPS 8
#define HTTP_OK 200
#define MAX_SERVICES 1024
/* A client that closes sooner after its last message was saying goodbye. */
#define GAVE_UP_NS (100 * NSEC_PER_MSEC)
/* A Unix socket is asked about again once this share of its request's wait has gone by. */
#define ASKING_SHARE 0.125

struct service *services_get(struct services *services, const struct service_key *key)
{
	struct service *service;

	HASH_FIND(hh, services->all, key, sizeof(*key), service);
	if (service)
		return service;
	service = calloc(1, sizeof(*service));
	if (!service)
		return NULL;
	service->key = *key;
	service->port = *key->name == ':' ? strtoul(key->name + 1, NULL, 10) : 0;
	HASH_ADD(hh, services->all, key, sizeof(*key), service);
	return service;
}

bool services_follow(const struct services *services, const struct service *service)
{
	return service->is_wanted && (!services->port || services->port == service->port);
}

bool service_has_overlap(const struct service *service)
{
	return service->speaks_http2 ||
	       fmin(service->nr_early_reads, service->nr_late_writes) >=
		       fmax(MIN_OVERLAPS, OVERLAP_SHARE * service->nr_recent);
}

static int add_finished(struct service *service, const struct transfer *reply,
			const struct transfer *earlier_write)
{
	struct finished finished = { .replied_ns = reply->time_ns };
	struct connection *connection = reply->connection;
	struct request *request = &finished.request;

	if (!request_answered_by(reply, request))
		return 0;
	if (earlier_write && service_has_overlap(service))
		request->start_ns = request->arrived_ns = request->read_ns = earlier_write->time_ns;
	else
		finished.is_whole = !earlier_write || connection->is_tls;
	finished.label = connection->label;
	connection->label = NULL;
	connection->nr_requests++;
	service->nr_recent++;
	if (!timeline_add(service->finished, &finished))
		return 0;
	free(finished.label);
	return -ENOMEM;
}

static int take_write(struct service *service, const struct transfer *write)
{
	struct connection *connection = write->connection;
	const struct transfer *before = write > connection->transfers.items ? write - 1 : NULL;
	bool was_answering = connection->is_answering;

	connection->is_answering = false;
	connection->gave_up_ns = connection->open_ns = 0;
	if (was_answering)
		return add_finished(service, write, NULL);
	if (!before || before->event != MESSAGE_WRITTEN ||
	    write->time_ns - before->time_ns < LATE_WRITE_NS)
		return 0;
	/* The first request can come with the end of a TLS handshake, whose tickets pass for its
	 * reply. */
	if (connection->is_tls && connection->connected_ns && connection->nr_requests == 2)
		return add_finished(service, write, before);
	/* HTTP's headers can go ahead of a body that takes long. */
	if (before->http == HTTP_OK && !write->http)
		return add_finished(service, write, before);
	connection->pushes |=
		write->time_ns - before->time_ns >= PUSH_NS && !service_has_overlap(service);
	service->nr_late_writes++;
	return service_has_overlap(service) ? add_finished(service, write, before) : 0;
}

/* A client that gives up has waited all the same. One that says goodbye has not. */
static bool has_waited(struct connection *connection, uint64_t end_ns, struct request *request)
{
	return request_outstanding(connection, end_ns, request) &&
	       request_length(request) >= GAVE_UP_NS;
}

static int take_end(struct service *service, struct connection *connection, uint64_t time_ns)
{
	struct finished finished = { time_ns, .is_whole = true };
	bool is_counted =
		connection->gave_up_ns && connection->reported_ns == connection->gave_up_ns;
	bool was_waiting = connection->is_answering;

	connection->is_answering = false;
	connection->is_closed |= was_waiting || connection->unread_ns;
	if (!was_waiting || is_counted || !has_waited(connection, time_ns, &finished.request))
		return 0;
	return timeline_add(service->finished, &finished);
}

static bool is_time_to_ask(const struct connection *connection, uint64_t now_ns)
{
	double waited_ns = (double)now_ns - (double)connection_waiting_since(connection);

	return connection->open_ns
		       ? (double)(now_ns - connection->open_ns) >= ASKING_SHARE * waited_ns
		       : waited_ns >= GAVE_UP_NS;
}

void services_check_unix_clients(struct services *services, uint64_t now_ns)
{
	for (struct connection *each = services->history->connections; each; each = each->next) {
		if (each->transport != TRANSPORT_UNIX || each->gave_up_ns ||
		    !connection_awaits_reply(each) || !services_follow(services, each->service) ||
		    !is_time_to_ask(each, now_ns))
			continue;
		if (!each->replaced_ns && services->ask(services->ctx, each) & SOCKET_IS_OPEN)
			each->open_ns = now_ns;
		else if (each->open_ns)
			each->gave_up_ns = MAX(each->open_ns, each->reported_ns);
		else
			each->is_closed = true;
	}
}

static int join_service(struct services *services, struct connection *connection)
{
	struct service_key key = {};

	if (!connection || connection->service)
		return 0;
	key.scope = connection->scope;
	snprintf(key.name, sizeof(key.name), "%s", connection->name);
	HASH_FIND(hh, services->all, &key, sizeof(key), connection->service);
	if (!connection->service && HASH_COUNT(services->all) >= MAX_SERVICES) {
		services->nr_dropped++;
		return 0;
	}
	connection->service = connection->service ?: services_get(services, &key);
	return connection->service ? 0 : -ENOMEM;
}

int services_take(struct services *services, const struct message *message,
		  struct connection *connection)
{
	int err = join_service(services, connection->is_server ? connection : connection->peer);
	struct service *service = connection->service;
	size_t end = timeline_before(connection->transfers, message->time_ns + 1);
	const struct transfer *transfer = end ? &connection->transfers.items[end - 1] : NULL;

	if (err || !service)
		return err;
	service->last_ns = message->time_ns;
	service->is_wanted |= !!(message->flags & MESSAGE_OF_TARGET);
	service->pid = service->pid ?: message->pid;
	service->last_pid = message->pid ?: service->last_pid;
	if (message->event == MESSAGE_RESET ||
	    (message->event == MESSAGE_WRITTEN && message->flags & MESSAGE_IS_END))
		return services_follow(services, service)
			       ? take_end(service, connection, message->time_ns)
			       : 0;
	/* A server that hangs will not close its end. */
	if (message->event == MESSAGE_ARRIVED && message->flags & MESSAGE_IS_END &&
	    services_follow(services, service) &&
	    has_waited(connection, message->time_ns, &(struct request){}))
		connection->gave_up_ns = message->time_ns;
	if (!transfer || message->flags & MESSAGE_IS_END)
		return 0;
	if (message->event == MESSAGE_WRITTEN && services_follow(services, service))
		return take_write(service, transfer);
	if (message->event == MESSAGE_WRITTEN)
		connection->is_answering = false;
	if (message->event != MESSAGE_READ)
		return 0;
	service->nr_early_reads += connection->is_answering && transfer->arrived_ns;
	service->speaks_http2 |= message->http == HTTP_2;
	service->last_reader = message->tid ?: service->last_reader;
	connection->is_answering = true;
	connection->pushes &= !message->http;
	return 0;
}

static void service_clear_interval(struct service *service)
{
	for (size_t i = 0; i < NR_EXAMPLES; i++)
		free(service->now.examples[i].segments.items);
	memset(&service->now, 0, sizeof(service->now));
}

static void service_free(struct service *service)
{
	service_clear_interval(service);
	for (size_t i = 0; i < service->finished.nr; i++)
		free(service->finished.items[i].label);
	free(service->finished.items);
	free(service->overdue.items);
	free(service->given_up.items);
	cause_tree_clear(&service->causes);
	free(service);
}

void services_advance(struct services *services, uint64_t time_ns)
{
	for (struct connection *each = services->history->connections; each; each = each->next) {
		if (each->service)
			each->service->last_ns = MAX(each->service->last_ns, time_ns);
	}
	hash_for_each_removed(service, services->all) {
		if (service->last_ns < time_ns) {
			service_free(service);
			continue;
		}
		service_clear_interval(service);
		cause_tree_advance(&service->causes);
		HASH_ADD(hh, services->all, key, sizeof(service->key), service);
	}
}

void services_clear(struct services *services)
{
	hash_for_each_removed(service, services->all)
		service_free(service);
	free(services->walk.links);
	free(services->walk.visits);
}
