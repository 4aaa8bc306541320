// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* TCP retransmits and drops: as events while there is room for them, and else as totals. */
#include "sockets.bpf.h"

#include "growing_hash.bpf.h"
#include "ring.bpf.h"
#include "tcpretrans.h"

#define ETH_P_IP 0x0800
#define ETH_P_IPV6 0x86dd
#define IP_FRAGMENT_OFFSET 0x1fff
#define ICSK_TIME_LOSS_PROBE 5
#define SKB_DST_FLAGS 7UL
#define NSEC_PER_SEC 1000000000

const volatile __u32 lines_per_second; /* 0 for totals only */
const volatile __u32 detail;
const volatile bool skip_ipv4, skip_ipv6;
const volatile bool has_error_arg, has_receiver_arg;
const volatile __u32 reason_consumed;

__u64 unlisted;
__u64 segments_unseen;
static __u64 this_second, lines_this_second;

RING() events SEC(".maps");
GROWING_HASH(struct flow_key, struct flow_tally, 16384) flows SEC(".maps");
/* Per network namespace, for when there is no room for a flow. */
TALLY(struct flow_key, struct flow_tally, 2048) other_flows SEC(".maps");

static __always_inline bool list_event(const struct tcp_event *event)
{
	__u64 second = event->time_ns / NSEC_PER_SEC;
	struct tcp_event *record;

	if (second > this_second) {
		this_second = second;
		lines_this_second = 0;
	}
	if (lines_this_second++ >= lines_per_second)
		return false;
	record = ring_try_reserve(&events, sizeof(*record));
	if (!record)
		return false;
	*record = *event;
	ring_submit(record);
	return true;
}

static __always_inline struct flow_tally *tally_of(const struct tcp_event *event, __u32 epoch)
{
	struct flow_key key = { epoch, event->reason, event->flow, event->owner.key };
	struct flow_tally *tally;

	if (detail < DETAIL_FLOW)
		key.flow = (struct flow){ .daddr = event->flow.daddr, .netns = event->flow.netns };
	if (detail < DETAIL_PEER)
		key.flow.daddr = (struct ip_address){};
	tally = tally_try(&flows, &key);
	if (tally)
		return tally;
	key.flow = (struct flow){ .netns = event->flow.netns };
	key.owner = (struct task_key){ .uid = UID_UNKNOWN };
	return tally_get(&other_flows, &key);
}

static __always_inline bool version_wanted(const struct ip_address *address)
{
	return address_is_ipv4(address) ? !skip_ipv4 : !skip_ipv6;
}

static __always_inline void report(struct tcp_event *event)
{
	__u32 epoch = window_epoch(), kind = event->kind;
	struct flow_tally *tally;

	if (!epoch || !version_wanted(&event->flow.daddr))
		return;
	if (lines_per_second) {
		event->time_ns = bpf_ktime_get_ns();
		if (list_event(event))
			return;
		__sync_fetch_and_add(&unlisted, 1);
	}
	tally = tally_of(event, epoch);
	if (!tally || kind >= NR_KINDS)
		return;
	tally->label = event->owner.label;
	tally->rtt_us = event->rtt_us;
	tally->state = event->state;
	if (event->error) {
		__sync_fetch_and_add(&tally->failed, 1);
		return;
	}
	__sync_fetch_and_add(&tally->events, 1);
	__sync_fetch_and_add(&tally->segments[kind], event->segments);
}

/* Returns whether the event is wanted. @info is NULL if the owner is unknown. */
static __always_inline bool take_owner(struct tcp_event *event, const struct socket_info *info)
{
	if (!info) {
		event->owner.key.uid = UID_UNKNOWN;
		return target_is_everything();
	}
	event->owner = info->owner;
	return info->wanted;
}

/* @connection is @sk itself, or a request that @sk has yet to turn into a socket. */
static __always_inline bool describe(struct tcp_event *event, const struct socket_info *info,
				     const struct sock *sk, const struct sock_common *connection)
{
	if (!take_owner(event, info))
		return false;
	socket_local_address(&event->flow.saddr, connection);
	socket_peer_address(&event->flow.daddr, connection);
	event->flow.netns = socket_netns(sk);
	event->flow.sport = BPF_CORE_READ(connection, skc_num);
	event->flow.dport = bpf_ntohs(BPF_CORE_READ(connection, skc_dport));
	return true;
}

static __always_inline __u8 kind_of(const struct sock *sk)
{
	const struct inet_connection_sock *icsk = (const void *)sk;
	__u8 congestion = BPF_CORE_READ_BITFIELD_PROBED(icsk, icsk_ca_state);

	if (sk->__sk_common.skc_state == TCP_SYN_SENT)
		return KIND_SYN;
	if (congestion == TCP_CA_Loss)
		return KIND_TIMEOUT;
	if (congestion != TCP_CA_Recovery &&
	    BPF_CORE_READ(icsk, icsk_pending) == ICSK_TIME_LOSS_PROBE)
		return KIND_PROBE;
	return KIND_FAST;
}

/*
 * Older kernels do not trace an attempt that fails, and some leave out a few others. The socket's
 * own count shows how many segments those were, beyond the @seen that are being reported now.
 */
static __always_inline void count_unseen(struct socket_info *info, const struct sock *sk,
					 __u32 seen)
{
	const struct tcp_sock *tcp = (const void *)sk;
	__u32 total = BPF_CORE_READ(tcp, total_retrans);
	__s32 unseen = total - info->retransmits - seen;
	struct ip_address peer;

	socket_peer_address(&peer, &sk->__sk_common);
	if (info->knows_retransmits && unseen > 0 && window_epoch() && version_wanted(&peer))
		__sync_fetch_and_add(&segments_unseen, unseen);
	info->retransmits = total;
	info->knows_retransmits = true;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int from, int to)
{
	struct socket_info *info;

	/* Not from SYN_RECV on: a server's count starts with SYN-ACKs, which have a hook. */
	if (to != TCP_SYN_SENT && to != TCP_ESTABLISHED && to != TCP_CLOSE)
		return 0;
	info = socket_info_peek(sk);
	if (info && info->wanted)
		count_unseen(info, sk, 0);
	return 0;
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, const struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *control = (const void *)skb->cb;
	const struct tcp_sock *tcp = (const void *)sk;
	struct socket_info *info = socket_traced(sk);
	struct tcp_event event = {};

	if (!describe(&event, info, sk, &sk->__sk_common))
		return 0;
	event.state = sk->__sk_common.skc_state;
	event.kind = kind_of(sk);
	event.seq = BPF_CORE_READ(control, seq);
	event.segments = BPF_CORE_READ(control, tcp_gso_segs);
	event.rtt_us = BPF_CORE_READ(tcp, srtt_us) >> 3;
	if (has_error_arg)
		event.error = (int)ctx[2];
	if (info)
		count_unseen(info, sk, event.segments);
	report(&event);
	return 0;
}

SEC("tp_btf/tcp_retransmit_synack")
int BPF_PROG(on_synack, const struct sock *sk, const struct request_sock *request)
{
	const struct tcp_request_sock *tcp = (const void *)request;
	bool listens = sk->__sk_common.skc_state == TCP_LISTEN;
	struct tcp_event event = {};

	if (!describe(&event, listens ? socket_lookup(sk) : socket_traced(sk), sk,
		      &request->__req_common))
		return 0;
	event.state = TCP_SYN_RECV;
	event.kind = KIND_SYNACK;
	event.seq = BPF_CORE_READ(tcp, snt_isn);
	event.segments = 1;
	report(&event);
	return 0;
}

/* Fills in the addresses. Returns the TCP header, or NULL for any other packet. */
static __always_inline const void *parse_ip(struct flow *flow, const struct sk_buff *skb)
{
	const void *header = BPF_CORE_READ(skb, head) + skb->network_header;
	struct ipv6hdr ipv6;
	struct iphdr ipv4;

	if (skb->network_header >= skb->tail)
		return NULL;
	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		if (bpf_probe_read_kernel(&ipv4, sizeof(ipv4), header) ||
		    ipv4.protocol != IPPROTO_TCP || ipv4.frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
			return NULL;
		flow->saddr = ipv4_address(ipv4.saddr);
		flow->daddr = ipv4_address(ipv4.daddr);
		return header + (*(__u8 *)&ipv4 & 0xf) * 4L;
	}
	if (skb->protocol != bpf_htons(ETH_P_IPV6) ||
	    bpf_probe_read_kernel(&ipv6, sizeof(ipv6), header) || ipv6.nexthdr != IPPROTO_TCP)
		return NULL;
	__builtin_memcpy(&flow->saddr, &ipv6.saddr, sizeof(flow->saddr));
	__builtin_memcpy(&flow->daddr, &ipv6.daddr, sizeof(flow->daddr));
	return header + sizeof(ipv6);
}

/* A packet loses its device as it enters TCP, and its route a little later. */
static __always_inline __u32 packet_netns(const struct sk_buff *skb)
{
	const struct dst_entry *route = (void *)(skb->_skb_refdst & ~SKB_DST_FLAGS);

	return BPF_CORE_READ(skb, dev, nd_net.net, ns.inum)
		       ?: BPF_CORE_READ(route, dev, nd_net.net, ns.inum);
}

static __always_inline const struct socket_info *packet_socket(struct tcp_event *event,
							       const struct sock *sk)
{
	if (!sk)
		return NULL;
	event->flow.netns = socket_netns(sk);
	event->state = sk->__sk_common.skc_state;
	return socket_lookup(sk);
}

SEC("tp_btf/kfree_skb")
int BPF_PROG(on_drop, const struct sk_buff *skb, void *location, __u32 reason)
{
	const struct socket_info *info = NULL;
	struct tcp_event event = {};
	const void *header;
	struct tcphdr tcp;

	if (!reason || reason == reason_consumed)
		return 0;
	header = parse_ip(&event.flow, skb);
	if (!header || bpf_probe_read_kernel(&tcp, sizeof(tcp), header))
		return 0;
	event.flow.sport = bpf_ntohs(tcp.source);
	event.flow.dport = bpf_ntohs(tcp.dest);
	event.seq = bpf_ntohl(tcp.seq);
	event.reason = reason;
	if (has_receiver_arg)
		info = packet_socket(&event, (const struct sock *)ctx[3]);
	info = info ?: packet_socket(&event, skb->sk);
	event.flow.netns = event.flow.netns ?: packet_netns(skb);
	if (!info)
		info = listener_at(
			&(struct endpoint){ event.flow.daddr, event.flow.netns, event.flow.dport });
	if (take_owner(&event, info))
		report(&event);
	return 0;
}
