/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Finds a socket's owner. sockets.bpf.c fills these maps, and sockets_load() shares them. */
#pragma once

#include "target.bpf.h"

#include "growing_hash.bpf.h"
#include "sockets.h"

#include <bpf/bpf_endian.h>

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

/* Both by the socket's address: new kernels keep an iterator away from a socket's storage. */
GROWING_HASH(__u64, struct socket_info, MAX_LISTENERS) asp_listeners SEC(".maps");
GROWING_HASH(__u64, struct socket_info, 1) asp_old_sockets SEC(".maps");
/* The listeners again, for when there is only an address to go by. */
GROWING_HASH(struct endpoint, struct served_port, MAX_LISTENERS) asp_ports SEC(".maps");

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
	const struct socket_info *listener = bpf_map_lookup_elem(&asp_listeners, &original);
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
	info->wanted |= listener->wanted;
	if (!held)
		info->owner = listener->owner;
}

/* What is known of the TCP connection @sk, or NULL if its owner is not the target. */
static __always_inline struct socket_info *socket_traced(const struct sock *sk)
{
	struct socket_info *info = socket_info_create(sk);

	if (!info)
		return NULL;
	if (info->role == ROLE_UNKNOWN)
		socket_adopt(info, sk);
	return info->wanted ? info : NULL;
}

/* For a socket of any kind or state. Leaves nothing on it, and does not apply the target. */
static __always_inline const struct socket_info *socket_lookup(const struct sock *sk)
{
	__u64 address = (__u64)sk;

	if (sk->__sk_common.skc_state == TCP_LISTEN)
		return bpf_map_lookup_elem(&asp_listeners, &address);
	return socket_info_peek(sk) ?: bpf_map_lookup_elem(&asp_old_sockets, &address);
}
