/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * The client's end of TCP. A call starts when new data leaves, and is answered by the next to
 * arrive.
 *
 * A server on this machine is recognised by the sequence numbers of a connection's first calls.
 * Unlike addresses, they are the same in every network namespace and after NAT.
 */
#pragma once

#include "red_goodbye.bpf.h"
#include "red_rows.bpf.h"

/* More than one, since a call may be under way as the trace starts. */
#define CLIENT_PAIRING_TRIES 2
#define SERVER_PAIRING_TRIES 8

LRU_HASH(__u64, struct callee_key, 4096) first_calls SEC(".maps");

static __always_inline void pair_with_caller(struct socket_info *server, __u32 seq, __u32 ack)
{
	const struct callee_key *key;

	if (!window_epoch())
		return;
	key = bpf_map_lookup_elem(&first_calls, &(__u64){ (__u64)seq << 32 | ack });
	server->pairing_tries = key ? SERVER_PAIRING_TRIES : server->pairing_tries + 1;
	if (key)
		note_callee(key, &server->owner);
}

static __always_inline void peer_endpoint(struct endpoint *endpoint, const struct sock *sk)
{
	socket_peer_address(&endpoint->address, &sk->__sk_common);
	endpoint->netns = socket_netns(sk);
	endpoint->port = bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
}

static __always_inline void call_row(struct row *row, const struct socket_info *info,
				     const struct sock *sk)
{
	*row = (struct row){ .key = { .epoch = window_epoch(), .kind = ROW_TCP_CALL } };
	row_set_caller(row, &info->owner, info->short_lived);
	peer_endpoint(&row->key.server, sk);
}

static __always_inline void call_is_answered(struct socket_info *info, const struct sock *sk)
{
	struct row row;

	if (info->exchange != EXCHANGE_PENDING)
		return;
	info->exchange = EXCHANGE_IDLE;
	call_row(&row, info, sk);
	row_count_reply(&row, info->request_ns);
}

static __always_inline void call_starts(struct socket_info *info, const struct sock *sk, __u32 seq)
{
	const struct tcp_sock *tcp = (const void *)sk;
	struct row row;

	call_row(&row, info, sk);
	if (!row.key.epoch)
		return;
	/* If the start of the last call was not seen, it passes for a long one. */
	if (info->exchange == EXCHANGE_IDLE)
		info->answered_sizes |= size_bit(seq - info->request_seq);
	info->exchange = EXCHANGE_PENDING;
	info->request_seq = seq;
	info->reply_seq = BPF_CORE_READ(tcp, rcv_nxt);
	info->follows_reply = BPF_CORE_READ(tcp, data_segs_in) != 0;
	row_count_request(&row);
	if (info->pairing_tries >= CLIENT_PAIRING_TRIES)
		return;
	info->pairing_tries++;
	bpf_map_update_elem(&first_calls, &(__u64){ (__u64)seq << 32 | info->reply_seq },
			    &(struct callee_key){ row.key.server, ROW_TCP_CALL }, BPF_ANY);
}

/* snd_nxt has not counted the packet yet. */
static __always_inline void client_transmits(const struct sock *sk)
{
	const struct tcp_sock *tcp = (const void *)sk;
	struct socket_info *info;
	__u32 seq;

	if (sk->__sk_common.skc_state != TCP_ESTABLISHED || sk->sk_max_ack_backlog ||
	    sk->sk_protocol != IPPROTO_TCP || sk->sk_type != SOCK_STREAM)
		return;
	seq = BPF_CORE_READ(tcp, snd_nxt);
	if (seq == BPF_CORE_READ(tcp, write_seq))
		return;
	info = socket_traced(sk);
	if (!info || info->role != ROLE_CLIENT || info->exchange >= EXCHANGE_PENDING)
		return;
	info->request_ns = bpf_ktime_get_ns();
	call_starts(info, sk, seq);
}

/* It counts as a call too, so that a row's errors are a share of its calls. */
static __always_inline void connect_fails(const struct socket_info *info, const struct sock *sk)
{
	int error = sk->sk_err;
	struct row row;

	/* A client that tries several addresses at once drops all but the quickest. */
	if (!error && bpf_ktime_get_ns() - info->request_ns < SHORT_WAIT_NS)
		return;
	call_row(&row, info, sk);
	row_count_request(&row);
	row_count_error(&row, error == ECONNREFUSED          ? ERROR_REFUSED
			      : !error || error == ETIMEDOUT ? ERROR_TIMEOUT
							     : ERROR_UNREACHABLE);
	if (error == ECONNREFUSED)
		bpf_map_delete_elem(&callees, &(struct callee_key){ row.key.server, ROW_TCP_CALL });
}

/* For data that passed no tcp_probe, as after a shutdown(). A FIN takes a sequence number. */
static __always_inline bool reply_has_come(const struct socket_info *info, const struct sock *sk)
{
	const struct tcp_sock *tcp = (const void *)sk;
	__u64 flags = BPF_CORE_READ(sk, __sk_common.skc_flags);

	return BPF_CORE_READ(tcp, rcv_nxt) - info->reply_seq >
	       (flags >> bpf_core_enum_value(enum sock_flags, SOCK_DONE) & 1);
}

static __always_inline void client_closes(struct socket_info *info, const struct sock *sk, int from,
					  int to)
{
	const struct tcp_sock *tcp = (const void *)sk;
	int error = to == TCP_CLOSE ? sk->sk_err : 0;
	bool client_closed = to == TCP_FIN_WAIT1 || (to == TCP_CLOSE && !error);
	struct last_message message = {
		.age_ns = bpf_ktime_get_ns() - info->request_ns,
		.bytes = BPF_CORE_READ(tcp, write_seq) - info->request_seq,
		.answered_sizes = info->answered_sizes,
		.refused = error,
		.follows_reply = info->follows_reply,
	};
	bool is_pending;
	struct row row;

	if (reply_has_come(info, sk))
		call_is_answered(info, sk);
	is_pending = info->exchange == EXCHANGE_PENDING;
	if (!is_pending && (!error || from != TCP_ESTABLISHED))
		return;
	/* It has shut down only its own half, and still listens. */
	if (to != TCP_CLOSE && !(sk->sk_shutdown & RCV_SHUTDOWN))
		return;
	info->exchange = EXCHANGE_OVER;
	call_row(&row, info, sk);
	if (is_pending && from == TCP_ESTABLISHED && is_goodbye(&message, client_closed))
		row_count_goodbye(&row, info->request_ns);
	else
		row_count_error(&row, !error                                  ? ERROR_UNANSWERED
				      : error == ECONNRESET || error == EPIPE ? ERROR_RESET
									      : ERROR_TIMEOUT);
}

static __always_inline void client_changes_state(struct socket_info *info, const struct sock *sk,
						 int from, int to)
{
	const struct tcp_sock *tcp = (const void *)sk;

	if (to == TCP_SYN_SENT) {
		info->exchange = EXCHANGE_NEW;
		info->request_ns = bpf_ktime_get_ns();
		info->short_lived = task_is_short_lived(bpf_get_current_task_btf());
	} else if (to == TCP_ESTABLISHED) {
		/* With Fast Open, the first call has left with the SYN. */
		if (info->exchange == EXCHANGE_NEW && BPF_CORE_READ(tcp, bytes_acked) > 1)
			call_starts(info, sk,
				    BPF_CORE_READ(tcp, snd_una) - BPF_CORE_READ(tcp, bytes_acked) +
					    1);
	} else if (from == TCP_SYN_SENT) {
		connect_fails(info, sk);
	} else {
		client_closes(info, sk, from, to);
	}
}

/* The current thread has read a 5xx from the socket at @address. */
__noinline int count_failed_call(__u64 address)
{
	struct row row = { .key = { .epoch = window_epoch(), .kind = ROW_TCP_CALL } };

	row_set_current_caller(&row);
	peer_endpoint(&row.key.server, (const struct sock *)address);
	return row_count_error(&row, ERROR_HTTP_5XX);
}
