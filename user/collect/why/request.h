/* SPDX-License-Identifier: MIT */
/*
 * A request is told from the direction of a connection's data alone. It is what a server has read
 * by the time that it next writes:
 *
 *	start_ns      arrived_ns       read_ns             replied_ns        end_ns
 *	   |-- network --|-- not yet read --|-- being handled --|-- reply held up --|
 */
#pragma once

#include "collect/why/history.h"

/* TCP takes longer than this to resend, or to send a delayed ACK. */
#define MIN_HELD_UP_NS 15000000

/* Why data took long from one end to the other. */
enum transit {
	TRANSIT_SLOW,
	TRANSIT_HELD, /* by Nagle's algorithm */
	TRANSIT_RESENT,
};

struct request {
	struct connection *connection; /* the server's end */
	uint64_t start_ns, arrived_ns, read_ns, replied_ns, end_ns;
	uint32_t reader, writer; /* threads; 0 if unknown, or if that has not happened */
	uint16_t method, status;
	bool is_unread, is_unanswered;
	bool is_opaque; /* nothing is known of its protocol */
	enum transit request_transit, reply_transit;
};

static inline uint64_t request_length(const struct request *request)
{
	return request->end_ns - request->start_ns;
}

/* The request that @reply, one of a server's transfers, answers. False if none was seen. */
bool request_answered_by(const struct transfer *reply, struct request *request);
/* The request that @connection had left unanswered at @now_ns, if any. */
bool request_outstanding(struct connection *connection, uint64_t now_ns, struct request *request);
/* Moves its end to when the last of the reply got through, if TCP held that up. */
void request_note_delivery(struct request *request);

/* The write at the other end whose data @read was first to take, or NULL. */
const struct transfer *transfer_source(const struct transfer *read);
/* For a @write whose data took until @arrived_ns. */
enum transit transfer_transit(const struct transfer *write, uint64_t arrived_ns);
/* The first write of the call that @read takes a reply to, or NULL. */
const struct transfer *transfer_call(const struct transfer *read);
