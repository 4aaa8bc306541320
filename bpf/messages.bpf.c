// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Sends asp-why every event on every connection. It keeps nothing on a socket, so that asp can
 * detach it whenever that costs too much, and attach it again later.
 */
#include "ring.bpf.h"
#include "sockets.bpf.h"
#include "transfers.bpf.h"

#include "messages.h"

#define TCPHDR_FIN 1
#define SHUTDOWN_MASK 3
#define TLS_HANDSHAKE "\x16\x03"
#define TLS_DATA "\x17\x03\x03"

#define SHORT_MESSAGE offsetof(struct message, name)
#define ADDRESSED_MESSAGE (SHORT_MESSAGE + sizeof(struct ip_address))
#define NAMED_MESSAGE offsetof(struct message, label)

const volatile bool takes_labels;

RING() messages SEC(".maps");

/* A load costs far less than a probe read, but takes a pointer that BTF vouches for. */
#define read_field(is_direct, pointer, field) \
	((is_direct) ? (pointer)->field : BPF_CORE_READ(pointer, field))

static __always_inline __u64 both_ports(const struct inet_sock *inet, const bool is_direct)
{
	return (__u64)bpf_ntohs(read_field(is_direct, inet, inet_sport)) << 16 |
	       bpf_ntohs(read_field(is_direct, inet, sk.__sk_common.skc_dport));
}

static __always_inline void describe_ports(struct message *message, const struct inet_sock *inet,
					   const bool is_direct)
{
	message->socket = (struct socket_id){ (__u64)inet, both_ports(inet, is_direct) };
	message->port = message->socket.peer >> 16;
	message->peer_port = message->socket.peer;
}

/* These two return the size of the record so far. */
static __always_inline __u64 describe_tcp(struct message *message, const struct tcp_sock *tcp,
					  const bool is_direct)
{
	const struct sock *sk = (const void *)tcp;
	__u32 unsent;

	describe_ports(message, (const void *)tcp, is_direct);
	message->transport = TRANSPORT_TCP;
	message->written = read_field(is_direct, tcp, write_seq);
	message->received = read_field(is_direct, tcp, rcv_nxt);
	/* Less than a segment is what Nagle's algorithm holds back. More is the network's pace. */
	unsent = message->event == MESSAGE_WRITTEN
			 ? message->written - read_field(is_direct, tcp, snd_nxt)
			 : 0;
	if (unsent && unsent < read_field(is_direct, tcp, mss_cache))
		message->flags |= MESSAGE_IS_HELD;
	if (is_direct ? sk->sk_max_ack_backlog : tcp_is_server(sk)) {
		message->flags |= MESSAGE_OF_SERVER;
		message->scope =
			is_direct ? sk->__sk_common.skc_net.net->ns.inum : socket_netns(sk);
		return SHORT_MESSAGE;
	}
	if (is_direct && sk->__sk_common.skc_family == AF_INET)
		message->peer_address = ipv4_address(sk->__sk_common.skc_daddr);
	else
		socket_peer_address(&message->peer_address, &sk->__sk_common);
	return ADDRESSED_MESSAGE;
}

static __always_inline __u64 describe_unix(struct message *message, const struct sock *sk)
{
	const struct sock *peer = unix_peer(sk), *server = unix_is_server(sk) ? sk : peer;
	const struct unix_address *name = unix_name(server);
	__u64 size = BPF_CORE_READ(name, len) - sizeof(short);

	message->socket = (struct socket_id){ (__u64)sk, (__u64)peer };
	message->flags |= server == sk ? MESSAGE_OF_SERVER : 0;
	/* An accepted socket is in its client's namespace, which a file can be shared across. */
	message->scope =
		BPF_CORE_READ((const struct unix_sock *)server, path.dentry, d_inode, i_ino)
			?: socket_netns(server);
	barrier_var(size);
	if (size > UNIX_NAME_SIZE)
		size = UNIX_NAME_SIZE;
	message->name_size = size;
	bpf_core_read(message->name, size, &name->name[0].sun_path);
	return NAMED_MESSAGE;
}

static __always_inline void send(struct message *message, __u64 size)
{
	barrier_var(size);
	if (size <= sizeof(*message))
		ring_output(&messages, message, size, message->time_ns);
}

/* Returns how much of the label to send. A path that does not end within it is cut. */
__noinline int path_length(const struct message *message, __u32 bytes)
{
	int spaces = 0, length = 0;

	if (!takes_labels || !message)
		return 0;
	for (; length < MESSAGE_LABEL_SIZE && length < (int)bytes; length++) {
		char c = message->label[length];

		if (c == '?' || c == '#' || c == ';' || c < ' ' || (c == ' ' && spaces++))
			break;
	}
	return length;
}

/* Returns the size of the record if it has gained a label, else 0. */
static __always_inline __u64 note_protocol(struct message *message, const struct transfer *transfer)
{
	const void *data = transfer_data();
	union transfer_head head = transfer_head(data);

	if (transfer->sends) {
		message->http = http_status_of(&head);
		return 0;
	}
	message->flags |=
		head_starts_with(&head, TLS_HANDSHAKE) || head_starts_with(&head, TLS_DATA)
			? MESSAGE_IS_TLS
			: 0;
	message->http = transfer->bytes >= sizeof(head) ? http_method_of(&head) : HTTP_NONE;
	if (!takes_labels || !message->http)
		return 0;
	bpf_probe_read_user(message->label, sizeof(message->label), data);
	return NAMED_MESSAGE + path_length(message, transfer->bytes);
}

static __always_inline __u64 describe_lookup(struct message *message,
					     const struct transfer *transfer, bool is_target)
{
	const void *data = is_target ? transfer_data() : NULL;
	union transfer_head head = transfer_head(data);
	__u64 size = ADDRESSED_MESSAGE;
	long length;

	if (!udp_is_dns_client(transfer->sk, &head))
		return 0;
	describe_ports(message, (const void *)transfer->sk, false);
	socket_peer_address(&message->peer_address, &transfer->sk->__sk_common);
	if (!takes_labels || !transfer->sends || !data)
		return size;
	length = bpf_probe_read_user_str(message->label, sizeof(message->label),
					 data + DNS_HEADER_SIZE);
	if (length <= 0 || transfer->bytes <= DNS_HEADER_SIZE)
		return size;
	return NAMED_MESSAGE + min(length, transfer->bytes - DNS_HEADER_SIZE);
}

static __always_inline void on_transfer(const struct transfer *transfer)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct sock *sk = transfer->sk;
	const struct tcp_sock *tcp = transfer->has_btf ? bpf_skc_to_tcp_sock((void *)sk) : NULL;
	enum transport transport = tcp ? TRANSPORT_TCP : transport_of(sk);
	__u32 tid = transport ? task_tid(task) : 0;
	struct message message = {};
	bool is_target;
	__u64 size;

	if (!tid)
		return;
	is_target = target_wants(task);
	/* Before the look at the peer's queue, so that a read which empties it comes later. */
	message.time_ns = bpf_ktime_get_ns();
	message.pid = task_pid(task);
	message.tid = tid;
	message.goroutine = goroutine_tag(go_g_register(task_regs(task)));
	message.event = transfer->sends ? MESSAGE_WRITTEN : MESSAGE_READ;
	message.transport = transport;
	message.flags =
		(is_target ? MESSAGE_OF_TARGET : 0) | (transfer->bytes ? 0 : MESSAGE_IS_END);
	if (tcp) {
		size = describe_tcp(&message, tcp, true);
	} else if (transport == TRANSPORT_TCP) {
		size = describe_tcp(&message, (const void *)sk, false);
	} else if (transport == TRANSPORT_UDP) {
		size = describe_lookup(&message, transfer, is_target);
	} else {
		const struct sock *peer = unix_peer(sk);

		size = describe_unix(&message, sk);
		if (transfer->sends && BPF_CORE_READ(peer, sk_receive_queue.qlen))
			message.flags |= MESSAGE_IS_UNREAD;
	}
	if (is_target && transfer->bytes && message.flags & MESSAGE_OF_SERVER)
		size = note_protocol(&message, transfer) ?: size;
	if (size)
		send(&message, size);
}

static __always_inline void send_tcp_event(const struct tcp_sock *tcp, __u32 event, __u32 flags,
					   struct task_struct *task)
{
	struct message message = {
		.time_ns = bpf_ktime_get_ns(),
		.pid = task ? task_pid(task) : 0,
		.tid = task ? task_tid(task) : 0,
		.event = event,
		.flags = flags,
		.was_drained = tcp->copied_seq + !!(flags & MESSAGE_IS_END) == tcp->rcv_nxt,
	};

	send(&message, describe_tcp(&message, tcp, true));
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_packet, struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	__u32 data_end = control->end_seq - (control->tcp_flags & TCPHDR_FIN);
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	__u32 unsent;

	if (!tcp)
		return 0;
	unsent = tcp->write_seq - tcp->snd_nxt;
	if ((__s32)(control->ack_seq - tcp->snd_una) > 0 &&
	    (tcp->retrans_stamp || tcp->tlp_high_seq || (unsent && unsent < tcp->mss_cache)))
		send_tcp_event(tcp, MESSAGE_ACKED,
			       tcp->retrans_stamp || tcp->tlp_high_seq ? MESSAGE_IS_RESENT : 0,
			       NULL);
	/* What comes after a gap cannot be read yet. */
	if ((__s32)(data_end - tcp->rcv_nxt) > 0 && (__s32)(control->seq - tcp->rcv_nxt) <= 0)
		send_tcp_event(tcp, MESSAGE_ARRIVED, 0, NULL);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int from, int to)
{
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock((void *)sk);

	if (!tcp)
		return 0;
	if (to == TCP_SYN_SENT)
		send_tcp_event(tcp, MESSAGE_CONNECTING, 0, bpf_get_current_task_btf());
	else if (to == TCP_ESTABLISHED)
		send_tcp_event(tcp, MESSAGE_CONNECTED, 0, NULL);
	else if (to == TCP_CLOSE_WAIT)
		send_tcp_event(tcp, MESSAGE_ARRIVED, MESSAGE_IS_END, NULL);
	else if (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK)
		send_tcp_event(tcp, MESSAGE_WRITTEN, MESSAGE_IS_END, bpf_get_current_task_btf());
	else if (to == TCP_CLOSE &&
		 (from == TCP_ESTABLISHED || from == TCP_CLOSE_WAIT || from == TCP_SYN_SENT))
		send_tcp_event(tcp, MESSAGE_RESET, 0, NULL);
	return 0;
}

/* Which way data went last. Within one tick, only a bare ACK leaves snd_wl1 at rcv_nxt. */
static __always_inline bool tcp_received_last(const struct tcp_sock *tcp)
{
	__s32 later =
		BPF_CORE_READ(tcp, inet_conn.icsk_ack.lrcvtime) - BPF_CORE_READ(tcp, lsndtime);

	if (!BPF_CORE_READ(tcp, data_segs_in) || !BPF_CORE_READ(tcp, data_segs_out))
		return BPF_CORE_READ(tcp, data_segs_in);
	return later ? later > 0
		     : BPF_CORE_READ(tcp, snd_una) == BPF_CORE_READ(tcp, write_seq) &&
			       BPF_CORE_READ(tcp, snd_wl1) != BPF_CORE_READ(tcp, rcv_nxt);
}

/* The last event of a connection that waits for a reply or for its first word, or else -1. */
static __always_inline int event_awaiting_answer(const struct sock *sk)
{
	const struct tcp_sock *tcp = (const void *)sk;
	bool is_silent = !BPF_CORE_READ(tcp, data_segs_in) && !BPF_CORE_READ(tcp, data_segs_out);

	if (!tcp_is_server(sk))
		return is_silent || tcp_received_last(tcp) ? -1 : MESSAGE_WRITTEN;
	if (is_silent)
		return MESSAGE_CONNECTED;
	if (!tcp_received_last(tcp))
		return -1;
	return BPF_CORE_READ(tcp, copied_seq) == BPF_CORE_READ(tcp, rcv_nxt) ? MESSAGE_READ
									     : MESSAGE_ARRIVED;
}

/* Writes that event of each TCP connection. */
SEC("iter/task_file")
int find_waiting(struct bpf_iter__task_file *ctx)
{
	struct file *file = ctx->file;
	struct socket *socket = file ? bpf_sock_from_file(file) : NULL;
	struct message message = { .flags = MESSAGE_IS_OLD };
	struct task_struct *task = ctx->task;
	const struct sock *sk;
	int event;

	if (!task || !socket)
		return 0;
	sk = socket->sk;
	if (!sk || transport_of(sk) != TRANSPORT_TCP ||
	    sk->__sk_common.skc_state != TCP_ESTABLISHED)
		return 0;
	event = event_awaiting_answer(sk);
	if (event < 0)
		return 0;
	describe_tcp(&message, (const void *)sk, false);
	/* That of its last packet, in microseconds of the same clock. */
	message.time_ns = BPF_CORE_READ((const struct tcp_sock *)sk, tcp_mstamp) * 1000;
	message.pid = task_pid(task);
	message.event = event;
	message.flags |= target_wants(task) ? MESSAGE_OF_TARGET : 0;
	bpf_seq_write(ctx->meta->seq, &message, sizeof(message));
	return 0;
}

/*
 * Never attached: asp asks before it calls a request hung. No hook sees a Unix socket close, or
 * splice() read, and events can be lost. Takes a struct socket_id and the last known write_seq.
 */
SEC("raw_tp")
int ask_socket(__u64 *ctx)
{
	const struct sock *sk = (const void *)ctx[0];
	const struct tcp_sock *tcp = (const void *)sk;
	bool is_unix = transport_of(sk) == TRANSPORT_UNIX;
	__u64 peer = is_unix ? (__u64)unix_peer(sk) : both_ports((const void *)sk, false);
	__u32 written = BPF_CORE_READ(tcp, write_seq), state = SOCKET_IS_OPEN;

	if (peer != ctx[1] || BPF_CORE_READ(sk, __sk_common.skc_state) != TCP_ESTABLISHED ||
	    BPF_CORE_READ(sk, sk_shutdown) == SHUTDOWN_MASK)
		return 0;
	if (is_unix)
		return state;
	if (BPF_CORE_READ(tcp, copied_seq) == BPF_CORE_READ(tcp, rcv_nxt))
		state |= SOCKET_IS_DRAINED;
	if (written != (__u32)ctx[2] && written == BPF_CORE_READ(tcp, snd_una))
		state |= SOCKET_HAS_SENT;
	return state;
}
