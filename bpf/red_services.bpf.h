/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The server's end of TCP. A request starts with the first new data to arrive, and is answered
 * when the server next writes.
 */
#pragma once

#include "local_rows.bpf.h"
#include "red_goodbye.bpf.h"
#include "red_rows.bpf.h"

#define MAX_STAMP_NS 1000000000

/* Whether a request was waiting at the first FIN or reset, from either side. */
enum closing {
	CLOSING_NOT_YET,
	CLOSING_IDLE,
	CLOSING_PENDING,
};

GROWING_HASH(struct service_key, struct request_tally, 1) tallies SEC(".maps");

/* The two programs that run for each packet can interrupt each other, so each has its own. */
typedef PERCPU_TALLY(service_rows) local_tally;
local_tally receive_rows SEC(".maps");
local_tally transmit_rows SEC(".maps");

/* @local is the program's own rows, or NULL. */
static __always_inline struct request_tally *tally_of(const struct socket_info *info,
						      local_tally *local)
{
	struct service_key key = {
		.epoch = window_epoch(),
		.netns = info->netns,
		.pid = target.by ? info->owner.key.pid : 0,
		.port = info->port,
	};
	struct request_tally *tally;

	if (!key.epoch)
		return NULL;
	tally = local ? local_row(local, &key) : NULL;
	if (!tally) {
		key.shard = bpf_get_smp_processor_id() % SERVICE_SHARDS;
		tally = tally_get(&tallies, &key);
	}
	if (tally && !tally->described) {
		tally->owner = info->owner;
		tally->described = true;
	}
	return tally;
}

static __always_inline void count_request(struct socket_info *info, local_tally *local)
{
	struct request_tally *tally = tally_of(info, local);

	info->exchange = tally ? EXCHANGE_PENDING : EXCHANGE_IDLE;
	if (tally)
		__sync_fetch_and_add(&tally->requests, 1);
}

static __always_inline void count_error(struct socket_info *info, enum request_error error)
{
	struct request_tally *tally = tally_of(info, NULL);

	info->exchange = EXCHANGE_OVER;
	if (tally)
		__sync_fetch_and_add(&tally->errors[error], 1);
}

static __always_inline void accept_goodbye(struct socket_info *info)
{
	info->exchange = EXCHANGE_OVER;
	if (info->closing == CLOSING_PENDING)
		tally_goodbye(tally_of(info, NULL), window_epoch(), info->request_ns);
}

/* @sent_ns saves reading the clock, if it is a time at all. */
static __always_inline void notice_reply(struct socket_info *info, __u32 write_seq, __u64 sent_ns,
					 local_tally *local)
{
	struct request_tally *tally;

	if (info->exchange != EXCHANGE_PENDING || write_seq == info->reply_seq)
		return;
	info->exchange = EXCHANGE_IDLE;
	if (sent_ns - info->request_ns > MAX_STAMP_NS)
		sent_ns = bpf_ktime_get_ns();
	tally = tally_of(info, local);
	if (tally)
		hist_record(&tally->duration_ns, sent_ns - info->request_ns);
}

/* Data that comes with the handshake, by TCP_DEFER_ACCEPT or Fast Open, passes no tracepoint. */
static __always_inline void catch_up(struct socket_info *info, const struct sock *sk, __u64 sent_ns,
				     local_tally *local)
{
	const struct tcp_sock *tcp = (const void *)sk;

	if (info->exchange == EXCHANGE_NEW && BPF_CORE_READ(tcp, data_segs_in) &&
	    BPF_CORE_READ(tcp, bytes_received)) {
		info->reply_seq = BPF_CORE_READ(tcp, snd_una) - BPF_CORE_READ(tcp, bytes_acked);
		count_request(info, NULL);
	}
	if (info->exchange == EXCHANGE_PENDING)
		notice_reply(info, BPF_CORE_READ(tcp, write_seq), sent_ns, local);
}

static __always_inline void request_arrives(struct socket_info *info, const struct tcp_sock *tcp)
{
	notice_reply(info, tcp->write_seq, 0, NULL);
	if (info->exchange >= EXCHANGE_PENDING)
		return;
	/* If the start of the last request was not seen, it passes for a long one. */
	if (info->exchange == EXCHANGE_IDLE)
		info->answered_sizes |= size_bit(tcp->rcv_nxt - info->request_seq);
	info->request_ns = bpf_ktime_get_ns();
	info->reply_seq = tcp->write_seq;
	info->request_seq = tcp->rcv_nxt;
	info->follows_reply = tcp->bytes_sent != 0;
	count_request(info, &receive_rows);
}

/*
 * With Fast Open, the reply can leave before the handshake ends. track_owner() was attached first,
 * and so has just filled in @info.
 */
static __always_inline void connection_made(struct socket_info *info)
{
	info->request_ns = bpf_ktime_get_ns();
	info->exchange = EXCHANGE_NEW;
}

static __always_inline void closing_starts(struct socket_info *info, const struct sock *sk, int to)
{
	const struct tcp_sock *tcp = (const void *)sk;
	bool client_closed = to == TCP_CLOSE_WAIT;
	struct last_message message = {
		.age_ns = bpf_ktime_get_ns() - info->request_ns,
		/* A FIN takes a sequence number. */
		.bytes = BPF_CORE_READ(tcp, rcv_nxt) - info->request_seq - client_closed,
		.answered_sizes = info->answered_sizes,
		.refused = to == TCP_CLOSE && !sk->sk_err,
		.follows_reply = info->follows_reply,
		.answered = info->exchange != EXCHANGE_PENDING,
	};

	info->closing = message.answered ? CLOSING_IDLE : CLOSING_PENDING;
	/* A client that closes once its reply has started may have given up on the rest. */
	if (is_goodbye(&message, client_closed && !message.answered))
		accept_goodbye(info);
	else if (to == TCP_FIN_WAIT1 && !message.answered && may_be_goodbye(&message))
		info->exchange = EXCHANGE_UNCLEAR;
}

/* When both sides of an idle connection close, one's close_notify often finds the other gone. */
static __always_inline bool reset_is_harmless(const struct socket_info *info, const struct sock *sk,
					      int from)
{
	const struct tcp_sock *tcp = (const void *)sk;

	return info->closing == CLOSING_IDLE && from != TCP_ESTABLISHED && from != TCP_SYN_RECV &&
	       BPF_CORE_READ(tcp, write_seq) - BPF_CORE_READ(tcp, snd_una) <= GOODBYE_MAX_BYTES;
}

static __always_inline void connection_closes(struct socket_info *info, const struct sock *sk,
					      int from, int to)
{
	bool was_open = from == TCP_SYN_RECV || from == TCP_ESTABLISHED || from == TCP_CLOSE_WAIT;
	int error = to == TCP_CLOSE ? sk->sk_err : 0;
	/* With no error and no FIN, it is the server that sends the reset. */
	bool reset = error == ECONNRESET || error == EPIPE || error == ECONNABORTED ||
		     (!error && was_open && to == TCP_CLOSE);

	catch_up(info, sk, 0, NULL);
	if (info->closing == CLOSING_NOT_YET) {
		closing_starts(info, sk, to);
		if (to == TCP_CLOSE_WAIT || info->exchange == EXCHANGE_UNCLEAR)
			return;
	} else if (info->exchange == EXCHANGE_UNCLEAR && to == TCP_CLOSING) {
		/* The FINs have crossed, so the client did not wait to hear from the server. */
		accept_goodbye(info);
	}
	if (info->exchange == EXCHANGE_OVER || (reset && reset_is_harmless(info, sk, from)))
		return;
	if (reset)
		count_error(info, ERROR_RESET);
	else if (error) /* ETIMEDOUT, or the last ICMP error before it */
		count_error(info, ERROR_TIMEOUT);
	else if (info->exchange == EXCHANGE_PENDING || info->exchange == EXCHANGE_UNCLEAR)
		count_error(info, ERROR_UNANSWERED);
	else
		info->exchange = EXCHANGE_IDLE;
}

/* For a reply that is a 5xx, or else one that was sent from outside the target. */
static __always_inline int note_reply(const struct socket_info *info, bool is_5xx)
{
	struct request_tally *tally;

	if (!info || info->role != ROLE_SERVER || !info->wanted)
		return 0;
	if (!is_5xx) {
		has_unread_replies |= info->owner.key.pid != 0;
		return 0;
	}
	tally = tally_of(info, NULL);
	if (tally)
		__sync_fetch_and_add(&tally->errors[ERROR_HTTP_5XX], 1);
	return 0;
}
