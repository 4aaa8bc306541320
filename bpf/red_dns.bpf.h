/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * DNS lookups over UDP. One lasts from its query until the target reads an answer with the same ID
 * from the same socket, so a query that is sent again is still the same lookup.
 */
#pragma once

#include "red_calls.bpf.h"

/* By when glibc, with its two tries of 5 s, has given up. */
#define LOOKUP_TIMEOUT_NS 10000000000
/* glibc asks for IPv4 and IPv6 addresses in one sendmmsg(). */
#define QUERIES_PER_SEND 2

#define DNS_IS_ANSWER 0x80 /* in the header's third byte */
#define DNS_CODE_MASK 0x0f /* in its fourth */
#define DNS_NXDOMAIN 3

struct lookup_key {
	__u64 inode; /* of the socket */
	__u64 id;
};

struct lookup {
	struct row row;
	__u64 query_ns;
	__u64 sk;
};

GROWING_HASH(struct lookup_key, struct lookup, 8192) lookups SEC(".maps");
static bool has_lookups;
/* The inodes of sockets. On loopback, the refusal comes before the query's send has returned. */
LRU_HASH(__u64, bool, 4096) refused_sockets SEC(".maps");

static __always_inline struct lookup_key lookup_key(const struct sock *sk,
						    const union transfer_head *head)
{
	return (struct lookup_key){ socket_inode(sk), (__u16)head->words[0] };
}

/* Where the current send went. musl does not connect its resolver's socket. */
static __always_inline void destination_of(struct endpoint *endpoint, const struct sock *sk)
{
	const void *name = transfer_destination();
	struct sockaddr_in to;

	peer_endpoint(endpoint, sk);
	if (!name || bpf_probe_read_user(&to, sizeof(to), name))
		return;
	endpoint->port = bpf_ntohs(to.sin_port);
	if (to.sin_family == AF_INET6)
		bpf_probe_read_user(&endpoint->address, sizeof(endpoint->address),
				    name + bpf_core_field_offset(struct sockaddr_in6, sin6_addr));
	else
		endpoint->address = ipv4_address(to.sin_addr.s_addr);
}

__noinline int udp_sent(__u64 address)
{
	struct lookup lookup = { .row.key = { .epoch = window_epoch(), .kind = ROW_DNS_CALL },
				 .sk = address };
	const struct sock *sk = (const void *)address;

	if (!lookup.row.key.epoch || !current_is_target())
		return 0;
	destination_of(&lookup.row.key.server, sk);
	if (lookup.row.key.server.port != DNS_PORT)
		return 0;
	lookup.query_ns = bpf_ktime_get_ns();
	row_set_current_caller(&lookup.row);
	for (__u32 i = 0; i < QUERIES_PER_SEND; i++) {
		const void *query = transfer_message(i);
		union transfer_head head = transfer_head(query);
		struct lookup_key key = lookup_key(sk, &head);
		long err;

		if (!query || head.bytes[2] & DNS_IS_ANSWER)
			break;
		err = bpf_map_update_elem(&lookups, &key, &lookup, BPF_NOEXIST);
		sweep_request(&has_lookups);
		if (!err)
			row_count_request(&lookup.row);
		else if (err != -EEXIST)
			count_lost(LOST_MAP_FULL);
	}
	return 0;
}

/* Whether it is the one to remove the lookup, and so to count it. */
static __always_inline bool take_lookup(struct lookup *lookup, const struct lookup_key *key)
{
	const struct lookup *found = bpf_map_lookup_elem(&lookups, key);

	if (!found)
		return false;
	*lookup = *found;
	return !bpf_map_delete_elem(&lookups, key);
}

static __always_inline void note_resolver(const struct sock *sk)
{
	struct callee_key key = { .kind = ROW_DNS_CALL };
	struct owner owner = {};

	socket_endpoint(&key.server, sk);
	current_owner(&owner);
	note_callee(&key, &owner);
}

__noinline int udp_received(__u64 address)
{
	const struct sock *sk = (const void *)address;
	__u16 peer_port = bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
	struct request_tally *tally;
	union transfer_head head;
	struct lookup_key key;
	struct lookup lookup;
	__u8 code;

	if (socket_port(sk) == DNS_PORT)
		note_resolver(sk);
	if ((peer_port && peer_port != DNS_PORT) || !current_is_target())
		return 0;
	head = transfer_head(transfer_data());
	key = lookup_key(sk, &head);
	if (!(head.bytes[2] & DNS_IS_ANSWER) || !take_lookup(&lookup, &key))
		return 0;
	lookup.row.key.epoch = window_epoch();
	row_count_reply(&lookup.row, lookup.query_ns);
	code = head.bytes[3] & DNS_CODE_MASK;
	if (code != DNS_NXDOMAIN)
		return code ? row_count_error(&lookup.row, ERROR_DNS_FAILURE) : 0;
	tally = row_tally(&lookup.row);
	if (tally)
		__sync_fetch_and_add(&tally->nxdomain, 1);
	return 0;
}

static __always_inline void lookups_are_refused(const struct sock *sk)
{
	__u64 inode = socket_inode(sk);

	if (sk->__sk_common.skc_dport == bpf_htons(DNS_PORT))
		bpf_map_update_elem(&refused_sockets, &inode, &(bool){ true }, BPF_ANY);
}

/* By now its socket may be any memory. */
static long sweep_lookup(void *map, const struct lookup_key *key, const struct lookup *waiting,
			 const struct sweep *sweep)
{
	struct lookup lookup;
	bool refused;

	if (socket_inode((const struct sock *)waiting->sk) == key->inode &&
	    (__s64)(sweep->now_ns - waiting->query_ns) < LOOKUP_TIMEOUT_NS) {
		sweep_request(&has_lookups);
		return 0;
	}
	refused = bpf_map_lookup_elem(&refused_sockets, &key->inode);
	if (!take_lookup(&lookup, key))
		return 0;
	lookup.row.key.epoch = sweep->epoch;
	row_count_error(&lookup.row, refused ? ERROR_REFUSED : ERROR_TIMEOUT);
	return 0;
}
