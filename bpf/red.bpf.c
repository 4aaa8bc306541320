// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Requests and replies, told from the direction of a connection's data alone. TCP is followed by
 * its packets, which show when a request arrives, however late it is read. Unix sockets, DNS and
 * the status of an HTTP reply show only in the sends and receives.
 */
#include "red_calls.bpf.h"
#include "red_dns.bpf.h"
#include "red_services.bpf.h"
#include "red_unix.bpf.h"

#define TCPHDR_FIN 1

/* Spares the packets of all other sockets a look at their storage, which is seldom in the cache. */
static bool traced_ports[1 << 16];

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_receive, struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	__u32 data_end = control->end_seq - (control->tcp_flags & TCPHDR_FIN);
	struct socket_info *info;
	struct tcp_sock *tcp;

	if (!traced_ports[sk->__sk_common.skc_num] || data_end == control->seq)
		return 0;
	tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp || (__s32)(data_end - tcp->rcv_nxt) <= 0)
		return 0;
	info = socket_known(sk);
	if (!info)
		return 0;
	if (info->role != ROLE_SERVER) {
		call_is_answered(info, sk);
		return 0;
	}
	if (info->pairing_tries < SERVER_PAIRING_TRIES)
		pair_with_caller(info, control->seq, control->ack_seq);
	if (info->wanted)
		request_arrives(info, tcp);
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
	if (info && info->role == ROLE_SERVER)
		catch_up(info, sk, skb->tstamp, &transmit_rows);
	else if (!info || info->wanted)
		client_transmits(sk);
	return 0;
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
	const struct tcp_sock *tcp = (const void *)sk;
	bool made = from == TCP_LISTEN && to == TCP_SYN_RECV;
	bool closes = to == TCP_CLOSE_WAIT || to == TCP_LAST_ACK || to == TCP_FIN_WAIT1 ||
		      to == TCP_FIN_WAIT2 || to == TCP_CLOSING ||
		      (to == TCP_CLOSE && was_connected(sk, from));
	struct socket_info *info;

	if (sk->sk_protocol != IPPROTO_TCP ||
	    (!made && !closes && to != TCP_SYN_SENT && to != TCP_ESTABLISHED))
		return 0;
	/* Whoever owns it now, the target may take it over. */
	if (made)
		traced_ports[sk->__sk_common.skc_num] = true;
	info = socket_known(sk);
	if (!info)
		return 0;
	/* With TCP_DEFER_ACCEPT, the first request passes no other hook. */
	if (info->role == ROLE_SERVER && to == TCP_ESTABLISHED)
		pair_with_caller(info, BPF_CORE_READ(tcp, rcv_nxt), BPF_CORE_READ(tcp, snd_nxt));
	if (!info->wanted || info->exchange == EXCHANGE_OVER)
		return 0;
	if (info->role == ROLE_SERVER) {
		if (made)
			connection_made(info);
		else if (closes)
			connection_closes(info, sk, from, to);
	} else if (!tcp_is_server(sk)) {
		if (to == TCP_ESTABLISHED)
			traced_ports[sk->__sk_common.skc_num] = true;
		client_changes_state(info, sk, from, to);
	}
	return 0;
}

/* For the fallback, which cannot reach a socket's storage and has to work out what is there. */
__noinline int note_reply_at(__u64 address, bool is_5xx)
{
	struct socket_info info = {};

	socket_adopt(&info, (const struct sock *)address);
	return note_reply(&info, is_5xx);
}

static __always_inline void check_status(const struct transfer *transfer)
{
	bool is_server = transfer_sock_field(transfer, sk_max_ack_backlog);
	bool may_look;

	if (transfer->bytes < HTTP_STATUS_SIZE || transfer->sends != is_server)
		return;
	may_look = current_is_target();
	if (may_look ? !transfer_is_5xx() : !is_server || has_unread_replies)
		return;
	if (transport_of(transfer->sk) != TRANSPORT_TCP)
		return;
	if (!is_server)
		count_failed_call(address_of(transfer->sk));
	else if (transfer->has_btf)
		note_reply(socket_info_peek(transfer->sk), may_look);
	else
		note_reply_at(address_of(transfer->sk), may_look);
}

static __always_inline void on_transfer(const struct transfer *transfer)
{
	__u16 protocol = transfer_sock_field(transfer, sk_protocol);
	__u64 address;
	enum transport transport;

	if (protocol == IPPROTO_TCP) {
		check_status(transfer);
		return;
	}
	transport = transport_of(transfer->sk);
	address = address_of(transfer->sk);
	if (transport == TRANSPORT_UNIX && transfer->sends)
		unix_sent(address, transfer->bytes);
	else if (transport == TRANSPORT_UNIX && transfer->bytes)
		unix_received(address, transfer->bytes);
	else if (transport == TRANSPORT_UNIX)
		unix_ended(address, transfer->reset);
	else if (transport == TRANSPORT_UDP && transfer->bytes >= DNS_HEADER_SIZE)
		transfer->sends ? udp_sent(address) : udp_received(address);
}

SEC("tp_btf/inet_sk_error_report")
int BPF_PROG(on_error, const struct sock *sk)
{
	if (sk->sk_protocol == IPPROTO_UDP && sk->sk_err == ECONNREFUSED)
		lookups_are_refused(sk);
	return 0;
}

/*
 * Never attached: asp runs it ten times a second, since Unix and UDP sockets close with no
 * tracepoint. It runs for an @ended_epoch too, before that is read.
 */
SEC("raw_tp")
int BPF_PROG(sweep, __u32 ended_epoch)
{
	static __u32 sweeps;
	struct sweep sweep = { .now_ns = bpf_ktime_get_ns(),
			       .epoch = ended_epoch ?: window_epoch(),
			       .is_thorough = ended_epoch || ++sweeps % THOROUGH_SWEEP == 0 };

	if (sweep.is_thorough || has_new_exchanges) {
		WRITE_ONCE(has_new_exchanges, false);
		bpf_for_each_map_elem(&unix_exchanges, sweep_exchange, &sweep, 0);
	}
	if (sweep.is_thorough || has_lookups) {
		WRITE_ONCE(has_lookups, false);
		bpf_for_each_map_elem(&lookups, sweep_lookup, &sweep, 0);
	}
	return 0;
}

/* Likewise for each listener, for the connections that are already open. */
SEC("raw_tp")
int BPF_PROG(trace_port, const struct sock *listener)
{
	if (BPF_CORE_READ(listener, __sk_common.skc_family) != AF_UNIX)
		traced_ports[BPF_CORE_READ(listener, __sk_common.skc_num)] = true;
	return 0;
}

/* Once, for the target's open connections, and any made since the scan that found their owners. */
SEC("iter/task_file")
int trace_clients(struct bpf_iter__task_file *ctx)
{
	struct file *file = ctx->file;
	struct socket *socket = file ? bpf_sock_from_file(file) : NULL;
	const struct sock *sk = socket ? socket->sk : NULL;
	const struct socket_info *held;

	if (!sk || transport_of(sk) != TRANSPORT_TCP)
		return 0;
	held = bpf_map_lookup_elem(&asp_old_sockets, &(__u64){ (__u64)sk });
	if (!held || held->wanted)
		traced_ports[sk->__sk_common.skc_num] = true;
	return 0;
}
