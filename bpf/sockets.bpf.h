/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Finds a socket's owner. sockets.bpf.c fills these maps, and sockets_load() shares them. */
#pragma once

#include "target.bpf.h"

#include "growing_hash.bpf.h"
#include "sockets.h"

#include <bpf/bpf_endian.h>

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct socket_info);
} asp_sockets SEC(".maps");

struct served_port {
	struct socket_info first;
	__s64 listeners;
};

/* Where a scan found a listener open. The pointers are for probe reads, and may be stale. */
struct descriptor {
	struct task_struct *task;
	struct file *file;
	__u64 file_refs; /* the most that have been seen */
	__u32 fd;
};

/* All but info are for sockets.bpf.c alone. */
struct tracked_listener {
	struct socket_info info;
	struct socket_info best_claim; /* of the latest scan; it counts once that scan is over */
	struct descriptor descriptor;
	struct listener_state state;
	__u64 nonempty_since_ns;
	__u32 earlier_drops; /* a socket that is shut down and listens again keeps its counter */
	bool published;      /* it counts among its port's listeners */
};

/* Both by the socket's address: new kernels keep an iterator away from a socket's storage. */
GROWING_HASH(__u64, struct tracked_listener, MAX_LISTENERS) asp_listeners SEC(".maps");
GROWING_HASH(__u64, struct socket_info, 1) asp_old_sockets SEC(".maps");
/* The listeners again, for when there is only an address to go by. */
GROWING_HASH(struct endpoint, struct served_port, MAX_LISTENERS) asp_ports SEC(".maps");

/* How many times a listener had changed hands when asp_old_sockets was last filled. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} asp_handovers SEC(".maps");

static __always_inline void owner_fill(struct owner *owner, struct task_struct *task)
{
	struct task_struct *process = task->group_leader;

	task_key_fill(&owner->key, process, (target.by | BY_PID) & ~(BY_TID | BY_CPU));
	task_label_fill(&owner->label, process, BY_PID);
}

static __always_inline struct ip_address ipv4_address(__be32 address)
{
	return (struct ip_address){ { 0, 0, bpf_htonl(0xffff), address } };
}

static __always_inline bool address_is_ipv4(const struct ip_address *address)
{
	return !address->words[0] && !address->words[1] && address->words[2] == bpf_htonl(0xffff);
}

/* The accessors down to socket_endpoint() take any pointer, not just one that BTF vouches for. */
static __always_inline bool socket_is_ipv6(const struct sock_common *sk)
{
	return bpf_core_field_exists(sk->skc_v6_daddr) && BPF_CORE_READ(sk, skc_family) == AF_INET6;
}

static __always_inline void socket_local_address(struct ip_address *address,
						 const struct sock_common *sk)
{
	if (socket_is_ipv6(sk))
		BPF_CORE_READ_INTO(address, sk, skc_v6_rcv_saddr);
	else
		*address = ipv4_address(BPF_CORE_READ(sk, skc_rcv_saddr));
}

static __always_inline void socket_peer_address(struct ip_address *address,
						const struct sock_common *sk)
{
	if (socket_is_ipv6(sk))
		BPF_CORE_READ_INTO(address, sk, skc_v6_daddr);
	else
		*address = ipv4_address(BPF_CORE_READ(sk, skc_daddr));
}

static __always_inline __u32 socket_netns(const struct sock *sk)
{
	return BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
}

/* Unlike skc_num, this is still set while the socket closes. */
static __always_inline __u16 socket_port(const struct sock *sk)
{
	const struct inet_sock *inet = (const void *)sk;

	return bpf_ntohs(BPF_CORE_READ(inet, inet_sport));
}

static __always_inline void socket_endpoint(struct endpoint *endpoint, const struct sock *sk)
{
	socket_local_address(&endpoint->address, &sk->__sk_common);
	endpoint->netns = socket_netns(sk);
	endpoint->port = socket_port(sk);
}

/* 0 unless a process has it open. */
static __always_inline __u64 socket_inode(const struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_socket, file, f_inode, i_ino);
}

/* A Unix listener's key in asp_ports. Its connections share its very @name, in any namespace. */
static __always_inline struct endpoint unix_endpoint(const struct unix_address *name)
{
	return (struct endpoint){ .address.words = { (__u64)name, (__u64)name >> 32 } };
}

static __always_inline const struct socket_info *listener_by_address(__u64 address)
{
	const struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &address);

	return listener ? &listener->info : NULL;
}

/* The listener that takes connections to @endpoint, which is overwritten. */
static __always_inline const struct socket_info *listener_at(struct endpoint *endpoint)
{
	const struct served_port *port = bpf_map_lookup_elem(&asp_ports, endpoint);

	if (!port && address_is_ipv4(&endpoint->address)) {
		endpoint->address = ipv4_address(0);
		port = bpf_map_lookup_elem(&asp_ports, endpoint);
	}
	if (!port) {
		endpoint->address = (struct ip_address){};
		port = bpf_map_lookup_elem(&asp_ports, endpoint);
	}
	return port ? &port->first : NULL;
}

/*
 * The listener of a connection that is just leaving TCP_LISTEN. The new socket is still a copy of
 * that listener, so a list head that points to itself there leads back to it.
 */
static __always_inline const struct socket_info *listener_of(const struct sock *sk)
{
	const struct tcp_sock *tcp = (const void *)sk;
	__u64 original = (__u64)BPF_CORE_READ(tcp, tsq_node.next) -
			 bpf_core_field_offset(struct tcp_sock, tsq_node);
	const struct socket_info *listener = listener_by_address(original);
	struct endpoint endpoint;

	if (listener)
		return listener;
	socket_endpoint(&endpoint, sk);
	return listener_at(&endpoint);
}

static __always_inline struct socket_info *socket_info_peek(const struct sock *sk)
{
	return bpf_sk_storage_get(&asp_sockets, (void *)sk, NULL, 0);
}

/* Zeroed if it is new. */
static __always_inline struct socket_info *socket_info_create(const struct sock *sk)
{
	struct socket_info *info =
		bpf_sk_storage_get(&asp_sockets, (void *)sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (!info)
		count_lost(LOST_NO_STORAGE);
	return info;
}

/* Works out what a connection that is older than the trace is, the first time that it is seen. */
static __always_inline void socket_adopt(struct socket_info *info, const struct sock *sk)
{
	const struct socket_info *held = bpf_map_lookup_elem(&asp_old_sockets, &sk), *listener;
	struct endpoint endpoint;

	if (held)
		*info = *held;
	else
		info->owner.key.uid = BPF_CORE_READ(sk, sk_uid.val);
	socket_endpoint(&endpoint, sk);
	listener = listener_at(&endpoint);
	info->netns = endpoint.netns;
	info->port = endpoint.port;
	info->role = listener ? ROLE_SERVER : ROLE_CLIENT;
	info->wanted |= target_is_everything();
	/* In a SO_REUSEPORT group, the connection may have come through any member. */
	if (!listener || (held && BPF_CORE_READ_BITFIELD_PROBED(sk, __sk_common.skc_reuseport)))
		return;
	info->listener_address = listener->listener_address;
	/* After a handover, a connection that the old owner has kept is not the new one's. */
	if (!held || !listener->handovers)
		info->wanted |= listener->wanted;
	if (!held)
		info->owner = listener->owner;
}

/*
 * A connection whose listener has changed hands goes to the process that has it open, or if it was
 * still queued, to the listener's new owner.
 */
static __always_inline void socket_follow(struct socket_info *info, const struct sock *sk)
{
	const __u32 *handovers = bpf_map_lookup_elem(&asp_handovers, &(__u32){ 0 });
	const struct socket_info *listener, *heir;

	if (!handovers || info->handovers >= *handovers)
		return;
	listener = listener_by_address(info->listener_address);
	if (listener && listener->port == info->port && listener->handovers > info->handovers) {
		heir = bpf_map_lookup_elem(&asp_old_sockets, &sk) ?: listener;
		info->owner = heir->owner;
		info->wanted = heir->wanted || (info->wanted && listener->wanted);
	}
	info->handovers = *handovers;
}

/* What is known of the TCP connection @sk, whoever owns it. */
static __always_inline struct socket_info *socket_known(const struct sock *sk)
{
	struct socket_info *info = socket_info_create(sk);

	if (!info)
		return NULL;
	if (info->role == ROLE_UNKNOWN)
		socket_adopt(info, sk);
	socket_follow(info, sk);
	return info;
}

/* The same, or NULL if its owner is not the target. */
static __always_inline struct socket_info *socket_traced(const struct sock *sk)
{
	struct socket_info *info = socket_known(sk);

	return info && info->wanted ? info : NULL;
}

/* For a socket of any kind or state. Leaves nothing on it, and does not apply the target. */
static __always_inline const struct socket_info *socket_lookup(const struct sock *sk)
{
	__u64 address = (__u64)sk;
	struct socket_info *info;

	if (sk->__sk_common.skc_state == TCP_LISTEN)
		return listener_by_address(address);
	info = socket_info_peek(sk);
	if (info)
		socket_follow(info, sk);
	return info ?: bpf_map_lookup_elem(&asp_old_sockets, &address);
}
