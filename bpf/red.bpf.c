// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Requests and replies, told from the direction of a connection's data alone. A request starts
 * with the first new data to arrive, and is answered when the server next writes.
 */
#include "sockets.bpf.h"

#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "local_rows.bpf.h"
#include "red.h"

#define TCPHDR_FIN 1
#define MAX_STAMP_NS 1000000000
#define EPIPE 32
#define ECONNABORTED 103
#define ECONNRESET 104

enum exchange {
	EXCHANGE_IDLE,
	EXCHANGE_NEW,     /* nothing seen yet; request_ns is when the connection was made */
	EXCHANGE_PENDING, /* a request waits for its reply */
	EXCHANGE_FAILED,  /* a connection is one error at most */
};

GROWING_HASH(struct service_key, struct service_tally, 1) tallies SEC(".maps");

/* The two programs that run for each packet can interrupt each other, so each has its own. */
typedef PERCPU_TALLY(service_rows) local_tally;
local_tally receive_rows SEC(".maps");
local_tally transmit_rows SEC(".maps");

/* Spares the packets of all other sockets a look at their storage, which is seldom in the cache. */
static bool traced_ports[1 << 16];

/* @local is the program's own rows, or NULL. */
static __always_inline struct service_tally *tally_of(const struct socket_info *info,
						      local_tally *local)
{
	struct service_key key = {
		.epoch = window_epoch(),
		.netns = info->netns,
		.pid = target.by ? info->owner.key.pid : 0,
		.port = info->port,
	};
	struct service_tally *tally;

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
	struct service_tally *tally = tally_of(info, local);

	info->exchange = tally ? EXCHANGE_PENDING : EXCHANGE_IDLE;
	if (tally)
		__sync_fetch_and_add(&tally->requests, 1);
}

static __always_inline void count_error(struct socket_info *info, enum service_error error)
{
	struct service_tally *tally = tally_of(info, NULL);

	info->exchange = EXCHANGE_FAILED;
	if (tally)
		__sync_fetch_and_add(&tally->errors[error], 1);
}

/* @sent_ns saves reading the clock, if it is a time at all. */
static __always_inline void notice_reply(struct socket_info *info, __u32 write_seq, __u64 sent_ns,
					 local_tally *local)
{
	struct service_tally *tally;

	if (info->exchange != EXCHANGE_PENDING || write_seq == info->request_write_seq)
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
		info->request_write_seq =
			BPF_CORE_READ(tcp, snd_una) - BPF_CORE_READ(tcp, bytes_acked);
		count_request(info, NULL);
	}
	if (info->exchange == EXCHANGE_PENDING)
		notice_reply(info, BPF_CORE_READ(tcp, write_seq), sent_ns, local);
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_receive, struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	__u32 data_end = control->end_seq - (control->tcp_flags & TCPHDR_FIN);
	struct socket_info *info;
	struct tcp_sock *tcp;

	if (!traced_ports[sk->__sk_common.skc_num] || data_end == control->seq)
		return 0;
	info = socket_traced(sk);
	if (!info || info->role != ROLE_SERVER)
		return 0;
	tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp || (__s32)(data_end - tcp->rcv_nxt) <= 0)
		return 0;
	notice_reply(info, tcp->write_seq, 0, NULL);
	if (info->exchange >= EXCHANGE_PENDING)
		return 0;
	info->request_ns = bpf_ktime_get_ns();
	info->request_write_seq = tcp->write_seq;
	count_request(info, &receive_rows);
	return 0;
}

SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_transmit, const struct sk_buff *skb)
{
	const struct sock *sk = skb->sk;
	struct socket_info *info;

	if (!sk || !traced_ports[sk->__sk_common.skc_num])
		return 0;
	info = socket_info_peek(sk);
	/* TCP stamps each packet with the time at which it is to leave. */
	if (info)
		catch_up(info, sk, skb->tstamp, &transmit_rows);
	return 0;
}

/*
 * With Fast Open, the reply can leave before the handshake ends. track_owner() was attached first,
 * and so has just filled in @info.
 */
static __always_inline void connection_made(struct socket_info *info, const struct sock *sk)
{
	traced_ports[sk->__sk_common.skc_num] = true;
	/* A listener that was never bound had no port yet when it was recorded. */
	info->port = info->port ?: socket_port(sk);
	info->request_ns = bpf_ktime_get_ns();
	info->exchange = EXCHANGE_NEW;
}

static __always_inline void connection_ends(struct socket_info *info, const struct sock *sk,
					    int from, int to)
{
	bool was_open = from == TCP_SYN_RECV || from == TCP_ESTABLISHED || from == TCP_CLOSE_WAIT;
	int error = to == TCP_CLOSE ? sk->sk_err : 0;

	catch_up(info, sk, 0, NULL);
	if (error == ECONNRESET || error == EPIPE || error == ECONNABORTED)
		count_error(info, ERROR_RESET);
	else if (error) /* ETIMEDOUT, or the last ICMP error before it */
		count_error(info, ERROR_TIMEOUT);
	else if (was_open && to == TCP_CLOSE) /* with no FIN: the server sends the reset */
		count_error(info, ERROR_RESET);
	else if (info->exchange == EXCHANGE_PENDING)
		count_error(info, ERROR_UNANSWERED);
	else
		info->exchange = EXCHANGE_IDLE;
}

static __always_inline bool was_connected(const struct sock *sk, int state)
{
	const struct tcp_sock *tcp = (const void *)sk;

	/* With Fast Open it is in use already. Otherwise the kernel has failed to set it up. */
	if (state == TCP_SYN_RECV)
		return sk->sk_err || BPF_CORE_READ(tcp, bytes_received);
	return state != TCP_LISTEN && state != TCP_CLOSE;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int from, int to)
{
	bool made = from == TCP_LISTEN && to == TCP_SYN_RECV;
	bool ends = to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK ||
		    (to == TCP_CLOSE && was_connected(sk, from));
	struct socket_info *info;

	if (sk->sk_protocol != IPPROTO_TCP || (!made && !ends))
		return 0;
	info = socket_traced(sk);
	if (!info || info->role != ROLE_SERVER || info->exchange == EXCHANGE_FAILED)
		return 0;
	if (made)
		connection_made(info, sk);
	else
		connection_ends(info, sk, from, to);
	return 0;
}

/* Never attached: asp runs it for each listener, for the connections that are already open. */
SEC("raw_tp")
int BPF_PROG(trace_port, const struct sock *listener)
{
	traced_ports[BPF_CORE_READ(listener, __sk_common.skc_num)] = true;
	return 0;
}
