/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Many clients send a last message that needs no reply: a TLS close_notify, or a database's quit.
 * No payload is read, so it is told from a request by its size, by the sizes of the requests
 * before it, and by how soon the close follows.
 */
#pragma once

#include "common.bpf.h"

/* A quit and a close_notify together, in the most wasteful cipher. */
#define GOODBYE_MAX_BYTES 160
/* A client that closes this soon after a message has not waited for a reply. */
#define NO_WAIT_NS 10000000
/* The same with time for a busy machine, for messages that have the size of a known goodbye. */
#define SHORT_WAIT_NS 100000000

#define SQL_QUIT 5       /* PostgreSQL's Terminate and MySQL's COM_QUIT */
#define MEMCACHED_QUIT 6 /* and redis's, in its inline form */
#define REDIS_QUIT 14    /* as long as its PING, so it is a goodbye only once it is answered */
#define TLS_ALERT 2

#define SQL_LOGIN_MIN_BYTES 16
/* Sizes from here on are not told apart. Every TLS ClientHello is among them. */
#define LONG_BYTES 63

/* What a client has sent since the last reply, as its connection starts to close. */
struct last_message {
	__u64 age_ns;
	__u64 answered_sizes; /* the size_bit() of each earlier request */
	__u32 bytes;
	bool follows_reply; /* the server had written something before it */
	bool answered;
	bool refused; /* the server has reset the connection, as it does with data unread */
};

static __always_inline __u64 size_bit(__u32 bytes)
{
	return 1ULL << min(bytes, LONG_BYTES);
}

static __always_inline bool follows_request_of(const struct last_message *message, __u32 min_bytes)
{
	return message->answered_sizes >= size_bit(min_bytes);
}

static __always_inline bool repeats_a_request(const struct last_message *message)
{
	return !message->answered && message->bytes < LONG_BYTES &&
	       message->answered_sizes & size_bit(message->bytes);
}

/* Whether it is as long as @bytes of plain text in that many TLS @records. */
static __always_inline bool has_tls_size(const struct last_message *message, __u32 bytes,
					 __u32 records)
{
	return follows_request_of(message, LONG_BYTES) &&
	       (message->bytes == bytes + records * 22 || /* TLS 1.3 */
		message->bytes == bytes + records * 29 || /* TLS 1.2 with AES-GCM */
		message->bytes == bytes + records * 21);  /* TLS 1.2 with ChaCha20 */
}

/* MySQL's COM_PING and PostgreSQL's Sync are as long, so an earlier answer proves nothing. */
static __always_inline bool has_sql_quit_size(const struct last_message *message)
{
	if (message->bytes == SQL_QUIT)
		return !message->refused && follows_request_of(message, SQL_LOGIN_MIN_BYTES);
	return has_tls_size(message, SQL_QUIT, 1) || has_tls_size(message, SQL_QUIT + TLS_ALERT, 2);
}

static __always_inline bool has_goodbye_size(const struct last_message *message)
{
	if (has_sql_quit_size(message))
		return true;
	return !repeats_a_request(message) &&
	       ((message->bytes == MEMCACHED_QUIT && !message->refused) ||
		(message->bytes == REDIS_QUIT && message->answered) ||
		has_tls_size(message, TLS_ALERT, 1));
}

static __always_inline bool may_be_goodbye(const struct last_message *message)
{
	bool like_ping = message->bytes == REDIS_QUIT || message->bytes == MEMCACHED_QUIT ||
			 has_sql_quit_size(message);

	return message->follows_reply && message->bytes <= GOODBYE_MAX_BYTES &&
	       message->age_ns < SHORT_WAIT_NS && (like_ping || !repeats_a_request(message));
}

/*
 * When the server closes first, the client may be waiting for a reply or just about to close, and
 * only the size is left to go by.
 */
static __always_inline bool is_goodbye(const struct last_message *message, bool client_closed)
{
	return may_be_goodbye(message) &&
	       (has_goodbye_size(message) || (client_closed && message->age_ns < NO_WAIT_NS));
}
