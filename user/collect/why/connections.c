// SPDX-License-Identifier: MIT
/* The connections' half of the history: what went through each, and which two are one's ends. */
#include <stddef.h>
#include <sys/param.h>

#include "collect/net/columns.h"
#include "collect/why/history.h"
#include "util.h"

#define NR_SLOTS (1 << 16)
/* A call with no reply is kept this much longer than the rest of the history. */
#define CALL_KEPT_NS (600 * NSEC_PER_SEC)
/* Two ends that agree this well on both sequence numbers are no strangers. */
#define MAX_IN_FLIGHT (8 << 20)
#define HEAP_OVERHEAD 64 /* of a connection's allocations */

static char *name_of(const struct message *message)
{
	char name[UNIX_NAME_SIZE + 1];
	struct address_text buffer;
	const char *address;

	if (message->transport == TRANSPORT_UNIX) {
		unix_path_format(name, message->name, MIN(message->name_size, UNIX_NAME_SIZE));
		return strdup(name);
	}
	if (message->flags & MESSAGE_OF_SERVER) {
		snprintf(name, sizeof(name), ":%u", message->port);
		return strdup(name);
	}
	address = address_cell(&message->peer_address, &buffer).text;
	snprintf(name, sizeof(name), strchr(address, ':') ? "[%s]:%u" : "%s:%u", address,
		 message->peer_port);
	/* A resolver's socket need not be connected. */
	return strdup(message->peer_port ? name : "");
}

static void unpair(struct connection *connection)
{
	if (connection->peer && connection->peer->peer == connection)
		connection->peer->peer = NULL;
	connection->peer = NULL;
}

static void pair(struct connection *a, struct connection *b)
{
	unpair(a);
	unpair(b);
	a->peer = b;
	b->peer = a;
}

/* Whether @message begins another connection at the addresses of @old. */
static bool is_reused(const struct connection *old, const struct message *message)
{
	const struct connection *server = old->is_server ? old : old->peer;
	uint8_t request = message->flags & MESSAGE_OF_SERVER ? MESSAGE_READ : MESSAGE_WRITTEN;

	if (old->transport != TRANSPORT_UNIX)
		return message->event == MESSAGE_CONNECTED || message->event == MESSAGE_CONNECTING;
	return server && (server->is_closed || server->gave_up_ns) && message->event == request &&
	       !(message->flags & MESSAGE_IS_END);
}

static struct connection *connection_get(struct history *history, const struct message *message,
					 struct socket_id id, bool is_server)
{
	struct connection *connection;

	HASH_FIND(hh, history->by_address, &id.address, sizeof(id.address), connection);
	if (connection && connection->id.peer == id.peer && connection->is_server == is_server &&
	    connection->transport == message->transport && !is_reused(connection, message))
		return connection;
	if (connection) {
		/* A request that was left waiting has yet to be counted. */
		connection->is_closed |= !connection->open_ns;
		connection->replaced_ns = message->time_ns;
		HASH_DEL(history->by_address, connection);
	}
	connection = malloc(sizeof(*connection));
	if (!connection)
		return NULL;
	*connection = (struct connection){
		.id = id,
		.next = history->connections,
		.name = name_of(message),
		.scope = message->scope,
		.transport = message->transport,
		.is_server = is_server,
	};
	history->connections = connection;
	HASH_ADD(hh, history->by_address, id.address, sizeof(id.address), connection);
	return connection->name ? connection : NULL;
}

static void leave_slot(struct connection *connection)
{
	if (connection->slot && *connection->slot == connection)
		*connection->slot = NULL;
	connection->slot = NULL;
}

static bool is_near(uint32_t a, uint32_t b)
{
	return a - b + MAX_IN_FLIGHT < 2 * MAX_IN_FLIGHT;
}

/*
 * A NAT between containers changes addresses and ports, but no sequence number. Whenever a request
 * is sent, the client has received all that the server has written.
 */
static int find_tcp_peer(struct history *history, struct connection *connection)
{
	uint32_t position = connection->is_server ? connection->written : connection->received;
	struct connection **ends, *other;

	if (!history->unpaired)
		history->unpaired = calloc(NR_SLOTS, sizeof(*history->unpaired));
	if (!history->unpaired)
		return -ENOMEM;
	ends = history->unpaired[position % NR_SLOTS];
	leave_slot(connection);
	connection->slot = &ends[connection->is_server];
	*connection->slot = connection;
	other = ends[!connection->is_server];
	if (other && !other->peer && is_near(connection->written, other->received) &&
	    is_near(connection->received, other->written))
		pair(connection, other);
	return 0;
}

static int find_unix_peer(struct history *history, struct connection *connection,
			  const struct message *message)
{
	struct socket_id id = { connection->id.peer, connection->id.address };
	struct connection *other;

	if (!id.address)
		return 0;
	other = connection_get(history, message, id, !connection->is_server);
	if (!other)
		return -ENOMEM;
	pair(connection, other);
	return 0;
}

bool transfer_is_call(const struct transfer *transfer)
{
	return (transfer->event == MESSAGE_CONNECTING || transfer->event == MESSAGE_WRITTEN) &&
	       !(transfer->flags & (MESSAGE_IS_END | MESSAGE_OF_SERVER));
}

static void note_arrival(struct connection *connection, uint64_t time_ns, uint32_t position)
{
	connection->last_ns = MAX(connection->last_ns, time_ns);
	if (connection->unread_ns)
		return;
	connection->unread_ns = time_ns;
	connection->unread_position = position;
}

/*
 * No hook tells when data comes to a UDP socket, or with TCP's handshake, or to a Unix socket whose
 * reader takes it at once. A read that does not go on from another must have found new data.
 */
static void take_arrival(struct connection *connection, struct transfer *read)
{
	size_t nr = connection->transfers.nr;
	bool goes_on = nr && connection->transfers.items[nr - 1].event == MESSAGE_READ &&
		       connection->transport != TRANSPORT_UDP && !(read->flags & MESSAGE_IS_END);

	read->arrived_ns = MIN(connection->unread_ns, read->time_ns);
	read->position = connection->unread_ns ? connection->unread_position : connection->received;
	if (!connection->unread_ns && !goes_on)
		read->arrived_ns = read->time_ns;
	connection->unread_ns = 0;
}

/* "GET /cart" gives "/cart". A DNS name has a length before each part. */
static int set_label(struct connection *connection, const struct message *message, size_t size)
{
	size_t length = MIN(size - offsetof(struct message, label), MESSAGE_LABEL_SIZE);
	char text[MESSAGE_LABEL_SIZE + 1] = {};
	const char *label = text + 1;

	memcpy(text, message->label, length);
	if (connection->transport != TRANSPORT_UDP)
		label = strchr(text, ' ') ? strchr(text, ' ') + 1 : "";
	for (size_t at = 0, part; connection->transport == TRANSPORT_UDP && at < length && text[at];
	     at += part + 1) {
		part = (unsigned char)text[at];
		text[at] = '.';
	}
	free(connection->label);
	connection->label = strdup(label);
	return connection->label ? 0 : -ENOMEM;
}

static int add_transfer(struct history *history, struct connection *connection,
			const struct message *message)
{
	struct transfer transfer = {
		.time_ns = message->time_ns,
		.connection = connection,
		.tid = message->tid,
		.position = message->written,
		.goroutine = message->goroutine,
		.http = message->http,
		.event = message->event,
		.flags = message->flags,
	};
	struct thread_history *thread;

	if (message->event == MESSAGE_READ)
		take_arrival(connection, &transfer);
	if (message->flags & MESSAGE_IS_UNREAD && connection->peer)
		note_arrival(connection->peer, message->time_ns, 0);
	if (!message->pid)
		return timeline_add(connection->transfers, &transfer);
	thread = history_get_thread(history, message->pid, message->tid ?: message->pid,
				    MAX(message->time_ns, history->start_ns));
	if (!thread)
		return -ENOMEM;
	if (!message->tid) {
		thread->old_call =
			connection->is_server ? thread->old_call : connection->id.address;
		return timeline_add(connection->transfers, &transfer);
	}
	return timeline_add(connection->transfers, &transfer)
		       ?: timeline_add(thread->transfers, &transfer);
}

int history_add_message(struct history *history, const struct message *message, size_t size,
			struct connection **result)
{
	struct connection *connection = connection_get(history, message, message->socket,
						       message->flags & MESSAGE_OF_SERVER);
	int err = 0;

	if (!connection)
		return -ENOMEM;
	*result = connection;
	connection->last_ns = MAX(connection->last_ns, message->time_ns);
	connection->pid = message->pid ?: connection->pid;
	connection->written = message->written;
	connection->received = message->received;
	connection->has_moved_on = false;
	connection->is_tls |= !!(message->flags & MESSAGE_IS_TLS);
	if (!connection->peer && connection->transport == TRANSPORT_TCP &&
	    message->event != MESSAGE_CONNECTING)
		err = find_tcp_peer(history, connection);
	else if (!connection->peer && connection->transport == TRANSPORT_UNIX)
		err = find_unix_peer(history, connection, message);
	if (!err && size > offsetof(struct message, label))
		err = set_label(connection, message, size);
	if (err)
		return err;
	switch (message->event) {
	case MESSAGE_CONNECTED:
		connection->connected_ns = message->time_ns;
		return 0;
	case MESSAGE_RESET:
		connection->is_closed = true;
		return 0;
	case MESSAGE_ARRIVED:
		/* What seemed unread was taken by splice(), or the news of its read was lost. */
		if (message->was_drained)
			connection->unread_ns = 0;
		note_arrival(connection, message->time_ns, message->received);
		return 0;
	}
	return add_transfer(history, connection, message);
}

static void connection_free(struct history *history, struct connection *connection)
{
	leave_slot(connection);
	if (!connection->replaced_ns && history->by_address)
		HASH_DEL(history->by_address, connection);
	unpair(connection);
	free(connection->transfers.items);
	free(connection->name);
	free(connection->label);
	free(connection);
}

bool connection_awaits_reply(const struct connection *connection)
{
	return connection && connection->service && !connection->is_closed &&
	       !connection->has_moved_on && (connection->is_answering || connection->unread_ns);
}

bool connection_has_open_call(const struct connection *connection)
{
	size_t nr = connection ? connection->transfers.nr : 0;

	return nr && !connection->is_closed &&
	       transfer_is_call(&connection->transfers.items[nr - 1]);
}

/* The last transfer says whose turn it is. A request began with the last read of new data. */
static size_t first_needed(const struct connection *connection, uint64_t time_ns)
{
	size_t first = MAX(timeline_before(connection->transfers, time_ns), 1) - 1;
	const struct transfer *items = connection->transfers.items;

	while (first && connection->is_answering && items[first].event == MESSAGE_READ &&
	       !items[first].arrived_ns)
		first--;
	return first;
}

size_t connections_trim(struct history *history, uint64_t time_ns)
{
	size_t bytes = 0;

	for (struct connection **link = &history->connections, *each; (each = *link);) {
		bool is_waiting =
			connection_awaits_reply(each) ||
			(connection_has_open_call(each) && each->last_ns + CALL_KEPT_NS > time_ns);

		if (each->last_ns < time_ns && !is_waiting) {
			*link = each->next;
			connection_free(history, each);
			continue;
		}
		timeline_drop(each->transfers, first_needed(each, time_ns));
		bytes += sizeof(*each) + HEAP_OVERHEAD + timeline_bytes(each->transfers);
		link = &each->next;
	}
	return bytes;
}

void connections_clear(struct history *history)
{
	for (struct connection *next; history->connections; history->connections = next) {
		next = history->connections->next;
		connection_free(history, history->connections);
	}
	free(history->unpaired);
	history->unpaired = NULL;
}
