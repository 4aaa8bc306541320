/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The life of an entry in asp_listeners: it opens, is sampled, may change hands, and closes. */
#pragma once

#include "ring.bpf.h"
#include "sockets.bpf.h"

const volatile bool report_listeners;

__u64 listener_changes; /* events that call for a scan of the open files */
__u32 handovers;

RING() closed_listeners SEC(".maps");

static __always_inline __u64 random_id(void)
{
	return (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
}

static __always_inline void read_unix_name(struct listener_state *state, const struct sock *sk)
{
	const struct unix_sock *unix_sk = (const void *)sk;
	const struct unix_address *address;
	__u64 size;

	if (!bpf_core_type_exists(struct unix_sock))
		return;
	address = BPF_CORE_READ(unix_sk, addr);
	size = BPF_CORE_READ(address, len) - sizeof(sa_family_t);
	size = min(size, sizeof(state->name));
	bpf_probe_read_kernel(state->name, size, (void *)address->name + sizeof(sa_family_t));
	state->name_size = size;
	state->endpoint.address = unix_endpoint(address).address;
}

static __always_inline struct tracked_listener *listener_get(const struct sock *sk)
{
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &sk);
	struct socket_info *info;

	if (listener)
		return listener;
	listener = tally_get(&asp_listeners, &sk);
	if (!listener)
		return NULL;
	info = &listener->info;
	info->listener = random_id();
	info->listener_address = (__u64)sk;
	info->role = ROLE_SERVER;
	info->netns = socket_netns(sk);
	info->owner.key.uid = BPF_CORE_READ(sk, sk_uid.val);
	info->wanted = target_is_everything();
	info->is_tcp = BPF_CORE_READ(sk, __sk_common.skc_family) != AF_UNIX;
	if (info->is_tcp) {
		info->port = socket_port(sk);
	} else {
		listener->state.kind = BPF_CORE_READ(sk, sk_type) == SOCK_STREAM
					       ? LISTENER_UNIX_STREAM
					       : LISTENER_UNIX_SEQPACKET;
		listener->state.endpoint.netns = info->netns;
		listener->state.inode = socket_inode(sk);
		read_unix_name(&listener->state, sk);
	}
	return listener;
}

static __always_inline void port_key(struct endpoint *key, const struct sock *sk,
				     const struct tracked_listener *listener)
{
	if (listener->info.is_tcp)
		socket_endpoint(key, sk);
	else
		*key = (struct endpoint){ .address = listener->state.endpoint.address };
}

/* A socket that was never bound has no port until listen() returns; the next scan adds it. */
static __always_inline void publish_port(const struct sock *sk, struct tracked_listener *listener)
{
	struct endpoint endpoint;
	struct served_port *port;

	port_key(&endpoint, sk, listener);
	port = endpoint.port || !listener->info.is_tcp ? tally_get(&asp_ports, &endpoint) : NULL;
	if (!port)
		return;
	if (!listener->published)
		__sync_fetch_and_add(&port->listeners, 1);
	listener->published = true;
	listener->info.port = endpoint.port;
	if (!port->first.listener_address || port->first.listener_address == (__u64)sk)
		port->first = listener->info;
}

static __always_inline void withdraw_port(const struct sock *sk,
					  const struct tracked_listener *listener)
{
	struct endpoint endpoint;
	struct served_port *port;

	port_key(&endpoint, sk, listener);
	port = listener->published ? bpf_map_lookup_elem(&asp_ports, &endpoint) : NULL;
	if (!port)
		return;
	__sync_fetch_and_add(&port->listeners, -1);
	if (READ_ONCE(port->listeners) <= 0) {
		bpf_map_delete_elem(&asp_ports, &endpoint);
	} else if (port->first.listener_address == (__u64)sk) {
		/* Its owner stands in for the others until a scan finds one of them. */
		port->first.listener = port->first.listener_address = 0;
		__sync_fetch_and_add(&listener_changes, 1);
	}
}

/* Nothing tells of a Unix listener's closing, so by now @sk may be any memory. */
static __always_inline bool still_listens(const struct sock *sk,
					  const struct tracked_listener *listener)
{
	return BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_LISTEN &&
	       (listener->info.is_tcp || socket_inode(sk) == listener->state.inode);
}

static __always_inline void sample_queue(const struct sock *sk, struct tracked_listener *listener)
{
	struct listener_state *state = &listener->state;
	__u64 now;

	state->backlog = BPF_CORE_READ(sk, sk_max_ack_backlog);
	state->somaxconn = BPF_CORE_READ(sk, __sk_common.skc_net.net, core.sysctl_somaxconn);
	state->depth = listener->info.is_tcp ? BPF_CORE_READ(sk, sk_ack_backlog)
					     : BPF_CORE_READ(sk, sk_receive_queue.qlen);
	state->peak_depth = max(state->peak_depth, state->depth);
	if (!state->depth) {
		listener->nonempty_since_ns = 0;
		return;
	}
	now = bpf_ktime_get_ns();
	listener->nonempty_since_ns = listener->nonempty_since_ns ?: now;
	state->nonempty_ns = max(state->nonempty_ns, now - listener->nonempty_since_ns);
}

/* Brings the whole of its state up to date. */
static __always_inline void describe(const struct sock *sk, struct tracked_listener *listener)
{
	struct listener_state *state = &listener->state;

	sample_queue(sk, listener);
	if (!listener->info.is_tcp)
		return;
	state->ifindex = BPF_CORE_READ(sk, __sk_common.skc_bound_dev_if);
	state->drops = BPF_CORE_READ(sk, sk_drops.counter) - listener->earlier_drops;
	socket_endpoint(&state->endpoint, sk);
	state->takes_ipv6 = !address_is_ipv4(&state->endpoint.address);
	state->takes_ipv4 =
		!state->takes_ipv6 || !BPF_CORE_READ_BITFIELD_PROBED(sk, __sk_common.skc_ipv6only);
}

/* Hands over its state, and starts the next interval's. */
static __always_inline void take_state(struct listener_state *state,
				       struct tracked_listener *listener)
{
	*state = listener->state;
	state->id = listener->info.listener;
	state->owner = listener->info.owner;
	state->wanted = listener->info.wanted;
	listener->state.peak_depth = 0;
	listener->state.nonempty_ns = 0;
}

static __always_inline void report_closed(struct tracked_listener *listener)
{
	const struct window *window = window_get();
	struct listener_state *state = NULL;

	if (report_listeners && window)
		state = ring_reserve(&closed_listeners, sizeof(*state));
	if (!state)
		return;
	take_state(state, listener);
	state->closed = true;
	state->epoch = READ_ONCE(window->epoch);
	ring_submit(state);
}

/* The fields that --by leaves out are zero, except for the PID. */
static __always_inline bool share_a_row(const struct task_key *a, const struct task_key *b)
{
	const __u64 *comm_a = (const void *)a->comm, *comm_b = (const void *)b->comm;

	return (!(target.by & BY_PID) || a->pid == b->pid) && a->cgroup == b->cgroup &&
	       a->uid == b->uid && a->pidns == b->pidns && comm_a[0] == comm_b[0] &&
	       comm_a[1] == comm_b[1];
}

/*
 * Gives the listener at @address to the owner in @heir. If that moves it into or out of the target,
 * or to another row, it is reported as if it had closed and another had opened.
 */
__noinline int set_listener_owner(__u64 address, const struct socket_info *heir)
{
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &address);
	const struct sock *sk = (const void *)address;
	struct socket_info *info;
	bool stays;

	if (!listener || !heir)
		return 0;
	info = &listener->info;
	stays = info->wanted == heir->wanted && share_a_row(&info->owner.key, &heir->owner.key);
	if (info->claim != CLAIM_NONE && !stays) {
		describe(sk, listener);
		report_closed(listener);
		listener->earlier_drops += listener->state.drops;
		info->listener = random_id();
	}
	if (info->claim != CLAIM_NONE && info->is_tcp &&
	    (!stays || info->owner.key.pid != heir->owner.key.pid)) {
		__sync_fetch_and_add(&handovers, 1);
		info->handovers = handovers;
	}
	info->owner = heir->owner;
	info->wanted = heir->wanted;
	info->claim = heir->claim;
	info->scan = heir->scan;
	publish_port(sk, listener);
	return 0;
}
