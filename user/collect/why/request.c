// SPDX-License-Identifier: MIT
#include "collect/why/request.h"

#include <sys/param.h>

#include "util.h"

/* From data's arrival to the return of the call that wrote it, at most. */
#define MAX_WRITE_NS (50 * NSEC_PER_MSEC)
/* A search through a connection's transfers gives up after this many. */
#define MAX_SEARCH 256

static bool is_write(const struct transfer *transfer)
{
	return transfer->event == MESSAGE_WRITTEN;
}

static bool covers(const struct transfer *write, const struct transfer *read)
{
	return (int32_t)(write->position - read->position) > 0;
}

const struct transfer *transfer_source(const struct transfer *read)
{
	const struct connection *peer = read->connection->peer;
	const struct transfer *earlier = NULL, *later = NULL;
	bool has_positions =
		peer && peer->transport == TRANSPORT_TCP && !(read->flags & MESSAGE_IS_END);
	size_t split = peer ? timeline_before(peer->transfers, read->arrived_ns) : 0;

	/* A write is noted as it returns, which on one machine is after its data has arrived. */
	for (size_t i = split; peer && !later && i < MIN(peer->transfers.nr, split + MAX_SEARCH);
	     i++)
		later = is_write(&peer->transfers.items[i]) ? &peer->transfers.items[i] : NULL;
	for (size_t i = split; i && split - i < MAX_SEARCH; i--) {
		const struct transfer *write = &peer->transfers.items[i - 1];

		if (!is_write(write))
			continue;
		if (has_positions ? !covers(write, read) : !!earlier)
			break;
		earlier = write;
	}
	/* If the peer was being watched by then and had written nothing, no other can be meant. */
	if (later && later->time_ns - read->arrived_ns > MAX_WRITE_NS &&
	    !(has_positions ? covers(later, read) : split && !earlier))
		later = NULL;
	if (!earlier || !later || has_positions)
		return earlier ?: later;
	return read->arrived_ns - earlier->time_ns < later->time_ns - read->arrived_ns ? earlier
										       : later;
}

enum transit transfer_transit(const struct transfer *write, uint64_t arrived_ns)
{
	const struct connection *connection = write->connection;
	size_t first = timeline_before(connection->transfers, write->time_ns);

	for (size_t i = first; i < MIN(connection->transfers.nr, first + MAX_SEARCH); i++) {
		const struct transfer *each = &connection->transfers.items[i];

		if (each->event == MESSAGE_READ && each->time_ns > arrived_ns)
			break;
		if (each->flags & MESSAGE_IS_RESENT)
			return TRANSIT_RESENT;
	}
	return write->flags & MESSAGE_IS_HELD ? TRANSIT_HELD : TRANSIT_SLOW;
}

const struct transfer *transfer_call(const struct transfer *read)
{
	const struct connection *connection = read->connection;
	size_t end = timeline_before(connection->transfers, read->time_ns);
	const struct transfer *first = NULL;

	for (size_t i = end; i && end - i < MAX_SEARCH; i--) {
		const struct transfer *each = &connection->transfers.items[i - 1];

		if (first && each->event == MESSAGE_READ)
			break;
		first = is_write(each) ? each : first;
	}
	return first;
}

/*
 * The last read before @time_ns that found new data. Whatever came earlier was the start of an
 * upload or needed no reply, and until that read it was the client's turn.
 */
static const struct transfer *last_new_read(const struct connection *connection, uint64_t time_ns,
					    uint16_t *method)
{
	size_t end = timeline_before(connection->transfers, time_ns);
	const struct transfer *found = NULL;

	for (size_t i = end; i && end - i < MAX_SEARCH; i--) {
		const struct transfer *each = &connection->transfers.items[i - 1];

		if (found && is_write(each))
			break;
		if (each->event != MESSAGE_READ || each->flags & MESSAGE_IS_END)
			continue;
		*method = *method ?: each->http;
		found = found ?: each->arrived_ns ? each : NULL;
	}
	return found;
}

static bool request_read_before(struct connection *connection, uint64_t time_ns,
				struct request *request)
{
	const struct transfer *read, *source;

	*request = (struct request){ connection, .replied_ns = time_ns, .end_ns = time_ns };
	read = last_new_read(connection, time_ns, &request->method);
	if (!read)
		return false;
	request->start_ns = request->arrived_ns = read->arrived_ns;
	request->read_ns = read->time_ns;
	request->reader = read->tid;
	request->is_opaque = connection->is_tls || !(read->flags & MESSAGE_OF_TARGET);
	source = connection->transport == TRANSPORT_TCP ? transfer_source(read) : NULL;
	if (source && source->time_ns + MIN_HELD_UP_NS < read->arrived_ns) {
		request->start_ns = source->time_ns;
		request->request_transit = transfer_transit(source, read->arrived_ns);
	}
	return true;
}

bool request_answered_by(const struct transfer *reply, struct request *request)
{
	if (!request_read_before(reply->connection, reply->time_ns, request))
		return false;
	request->writer = reply->tid;
	request->status = reply->http;
	return true;
}

bool request_outstanding(struct connection *connection, uint64_t now_ns, struct request *request)
{
	size_t end = timeline_before(connection->transfers, now_ns);
	const struct transfer *last = end ? &connection->transfers.items[end - 1] : NULL;
	const struct transfer *next =
		end < connection->transfers.nr ? &connection->transfers.items[end] : NULL;
	uint64_t unread_ns = next ? next->arrived_ns : connection->unread_ns;

	if (last && last->event == MESSAGE_READ) {
		if (!request_read_before(connection, now_ns, request))
			return false;
	} else if (unread_ns && unread_ns < now_ns) {
		*request = (struct request){ connection, unread_ns, unread_ns,        now_ns,
					     now_ns,     now_ns,    .is_unread = true };
	} else {
		return false;
	}
	request->is_unanswered = true;
	return true;
}

void request_note_delivery(struct request *request)
{
	const struct connection *connection = request->connection;
	size_t first = timeline_before(connection->transfers, request->replied_ns);
	const struct transfer *write = NULL;

	for (size_t i = first; i < MIN(connection->transfers.nr, first + MAX_SEARCH); i++) {
		const struct transfer *each = &connection->transfers.items[i];

		if (each->event == MESSAGE_READ)
			break;
		/* A later part of a reply that is streamed is not waited for. */
		if (is_write(each) && each->time_ns > request->replied_ns + MIN_HELD_UP_NS)
			break;
		if (is_write(each)) {
			write = each;
		} else if (write && each->time_ns > write->time_ns + MIN_HELD_UP_NS &&
			   (each->flags & MESSAGE_IS_RESENT || write->flags & MESSAGE_IS_HELD)) {
			request->end_ns = each->time_ns;
			request->reply_transit =
				each->flags & MESSAGE_IS_RESENT ? TRANSIT_RESENT : TRANSIT_HELD;
			break;
		}
	}
}
