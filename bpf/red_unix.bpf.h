/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Both ends of Unix connections. There are no packets, and a send is seen only as it returns, by
 * when the peer may have read the data and answered it. So data has arrived at the first of two
 * events: its send returns and finds it unread, or it is read.
 *
 * Each end that is traced has an entry in unix_exchanges while a request waits. Whichever event
 * adds or removes the entry is the one to count it.
 */
#pragma once

#include "red_goodbye.bpf.h"
#include "red_rows.bpf.h"

#define SHUTDOWN_MASK 3

struct unix_exchange {
	struct row row;
	__u64 request_ns;
	__u64 client;
	__u64 client_inode; /* tells this connection from a later one at the same addresses */
	__u32 bytes;
	bool has_waited; /* too long for a goodbye */
	/* These two, only at the server's end. */
	bool is_read;
	bool is_answered; /* it stays while the server reads the rest, as FastCGI's do */
};

/* By the address of that end's socket. */
GROWING_HASH(__u64, struct unix_exchange, 32768) unix_exchanges SEC(".maps");
static bool has_new_exchanges;
LRU_HASH(struct ip_address, struct unix_path, 4096) unix_paths SEC(".maps");

static __always_inline bool has_unread_data(const struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_receive_queue.qlen);
}

/* Stores the path of the socket at @server, and makes its @key: where its name is, and a hash. */
__noinline int unix_path_key(struct ip_address *key, __u64 server)
{
	const struct unix_address *name = unix_name((const struct sock *)server);
	__u64 size = BPF_CORE_READ(name, len) - sizeof(sa_family_t), hash = 0;
	struct ip_address id = unix_endpoint(name).address;
	struct unix_path path = {};

	if (!key)
		return 0;
	barrier_var(size);
	if (size > UNIX_NAME_SIZE)
		size = UNIX_NAME_SIZE;
	bpf_probe_read_kernel(path.name, size, (void *)name->name + sizeof(sa_family_t));
	path.size = size;
	for (__u32 i = 0; i < sizeof(path) / 8; i++)
		hash = (hash ^ hash >> 32 ^ ((const __u64 *)&path)[i]) * 0x9e3779b97f4a7c15;
	id.words[2] = hash;
	id.words[3] = hash >> 32;
	if (!bpf_map_lookup_elem(&unix_paths, &id))
		bpf_map_update_elem(&unix_paths, &id, &path, BPF_NOEXIST);
	*key = id;
	return 0;
}

static __always_inline const struct socket_info *unix_listener(const struct sock *server)
{
	const struct unix_address *name = unix_name(server);
	struct endpoint endpoint = unix_endpoint(name);
	const struct served_port *port = bpf_map_lookup_elem(&asp_ports, &endpoint);
	const struct sock *listener = port ? (const void *)port->first.listener_address : NULL;

	/* It may have closed since it was last reviewed, and left its memory to another. */
	return port && unix_name(listener) == name &&
			       BPF_CORE_READ(listener, __sk_common.skc_state) == TCP_LISTEN
		       ? &port->first
		       : NULL;
}

/*
 * Fills in the service's @row, and returns whether it is the target's. Until a scan has found the
 * listener, the process that serves the connection stands for its owner.
 */
__noinline int unix_service_row(struct row *row, __u64 server, bool in_server)
{
	const struct socket_info *listener = unix_listener((const struct sock *)server);
	struct task_struct *task = bpf_get_current_task_btf();
	struct owner owner = {};

	if (!row || (listener ? !listener->wanted : !in_server || !target_wants(task)))
		return false;
	if (listener)
		owner = listener->owner;
	else
		current_owner(&owner);
	*row = (struct row){
		.key = { .epoch = window_epoch(), .kind = ROW_UNIX_SERVICE, .task = owner.key },
		.label = owner.label
	};
	row->key.server.netns =
		listener ? listener->netns : BPF_CORE_READ(task, nsproxy, net_ns, ns.inum);
	return true;
}

static __always_inline void unix_call_row(struct row *row, const struct sock *client)
{
	*row = (struct row){ .key = { .epoch = window_epoch(), .kind = ROW_UNIX_CALL } };
	row_set_current_caller(row);
	row->key.server.netns = socket_netns(client);
}

/* In the server, as it reads a request of the client at @client. */
__noinline int note_unix_callee(__u64 client)
{
	const struct unix_exchange *call = bpf_map_lookup_elem(&unix_exchanges, &client);
	struct callee_key key = { .kind = ROW_UNIX_CALL };
	struct owner owner = {};

	if (!call)
		return 0;
	key.server = call->row.key.server;
	if (bpf_map_lookup_elem(&callees, &key))
		return 0;
	current_owner(&owner);
	note_callee(&key, &owner);
	return 0;
}

/* How else an exchange can end than with an error. */
enum {
	OUTCOME_REPLY = NR_REQUEST_ERRORS,
	OUTCOME_GOODBYE,
};

/* Ends the exchange at @end with an error or such an outcome, unless another CPU just has. */
__noinline int exchange_ends(__u64 end, __u32 outcome, __u32 epoch)
{
	const struct unix_exchange *found = bpf_map_lookup_elem(&unix_exchanges, &end);
	struct unix_exchange exchange;
	bool has_rest;

	if (!found)
		return 0;
	exchange = *found;
	exchange.row.key.epoch = epoch;
	/* Once the entry has gone, unread data may be the next request. */
	has_rest = exchange.is_read && has_unread_data((const struct sock *)end);
	if (bpf_map_delete_elem(&unix_exchanges, &end) || exchange.is_answered)
		return 0;
	if (outcome == OUTCOME_GOODBYE)
		return row_count_goodbye(&exchange.row, exchange.request_ns);
	if (outcome != OUTCOME_REPLY)
		return row_count_error(&exchange.row, outcome);
	exchange.is_answered = true;
	if (has_rest)
		bpf_map_update_elem(&unix_exchanges, &end, &exchange, BPF_NOEXIST);
	return row_count_reply(&exchange.row, exchange.request_ns);
}

/* A client that was waiting for a reply would have read the end of the stream instead. */
static __always_inline __u32 outcome_of_close(const struct unix_exchange *exchange)
{
	return exchange->bytes <= GOODBYE_MAX_BYTES && !exchange->has_waited ? OUTCOME_GOODBYE
									     : ERROR_UNANSWERED;
}

/* The exchange at @end of the connection of @client. An earlier connection's is ended. */
static __always_inline struct unix_exchange *exchange_at(const struct sock *end,
							 const struct sock *client)
{
	struct unix_exchange *exchange = bpf_map_lookup_elem(&unix_exchanges, &end);
	__u64 inode = exchange ? socket_inode(client) : 0;

	if (!exchange ||
	    (exchange->client == (__u64)client && (!inode || inode == exchange->client_inode)))
		return exchange;
	exchange_ends((__u64)end, outcome_of_close(exchange), window_epoch());
	return NULL;
}

/* For an exchange whose row lacks only its path. */
static __always_inline void exchange_starts(struct unix_exchange *exchange, const struct sock *end,
					    const struct sock *client, const struct sock *server)
{
	long err;

	exchange->request_ns = bpf_ktime_get_ns();
	exchange->client = (__u64)client;
	exchange->client_inode = socket_inode(client);
	/* A client that has shut down reading, as one that writes a log does, wants no reply. */
	if (!exchange->row.key.epoch || !exchange->client_inode ||
	    BPF_CORE_READ(client, sk_shutdown) == RCV_SHUTDOWN)
		return;
	unix_path_key(&exchange->row.key.server.address, (__u64)server);
	/* If the server has read it already, it has been counted there. */
	if (end == server && !exchange->is_read && !has_unread_data(server))
		return;
	err = bpf_map_update_elem(&unix_exchanges, &end, exchange, BPF_NOEXIST);
	sweep_request(&has_new_exchanges);
	if (!err)
		row_count_request(&exchange->row);
	else if (err != -EEXIST)
		count_lost(LOST_MAP_FULL);
}

__noinline int unix_request_starts(__u64 address, __u32 bytes, bool in_server)
{
	struct unix_exchange exchange = { .bytes = bytes, .is_read = in_server };
	const struct sock *server = (const void *)address;

	if (unix_service_row(&exchange.row, address, in_server))
		exchange_starts(&exchange, server, unix_peer(server), server);
	return 0;
}

__noinline int unix_call_starts(__u64 address, __u32 bytes)
{
	const struct sock *client = (const void *)address, *server = unix_peer(client);
	struct unix_exchange exchange = { .bytes = bytes };
	const struct socket_info *listener;

	unix_call_row(&exchange.row, client);
	exchange_starts(&exchange, client, client, server);
	listener = unix_listener(server);
	if (listener)
		note_callee(&(struct callee_key){ exchange.row.key.server, ROW_UNIX_CALL },
			    &listener->owner);
	return 0;
}

/* Adds to the request that waits at @end, if there is one. */
static __always_inline bool exchange_grows(const struct sock *end, const struct sock *client,
					   __u32 bytes)
{
	struct unix_exchange *exchange = exchange_at(end, client);

	/* With the reply unread, this is the late return of the send that was answered. */
	if (exchange && exchange->is_answered && !has_unread_data(client)) {
		bpf_map_delete_elem(&unix_exchanges, &end);
		return false;
	}
	if (exchange)
		exchange->bytes = min(exchange->bytes + bytes, GOODBYE_MAX_BYTES + 1);
	return exchange;
}

/* For the server's send of a reply, or the client's receive of one. */
__noinline int unix_check_status(__u64 address, bool in_server)
{
	const struct sock *sk = (const void *)address;
	bool may_look = current_is_target();
	struct row row = {};

	if (may_look ? !transfer_is_5xx() : !in_server || has_unread_replies)
		return 0;
	if (!in_server)
		unix_call_row(&row, sk);
	else if (!unix_service_row(&row, address, true))
		return 0;
	if (!may_look) {
		has_unread_replies = row.key.task.pid;
		return 0;
	}
	unix_path_key(&row.key.server.address, in_server ? address : (__u64)unix_peer(sk));
	return row_count_error(&row, ERROR_HTTP_5XX);
}

static __always_inline int unix_sent(__u64 address, __u32 bytes)
{
	const struct sock *sk = (const void *)address, *peer = unix_peer(sk);
	const struct unix_exchange *exchange;

	if (!unix_is_server(sk)) {
		if (target_wants(bpf_get_current_task_btf()) && !exchange_grows(sk, sk, bytes))
			unix_call_starts(address, bytes);
		return exchange_grows(peer, sk, bytes)
			       ? 0
			       : unix_request_starts((__u64)peer, bytes, false);
	}
	/* If this comes late, what waits now is the next request, which it does not answer. */
	exchange = exchange_at(sk, peer);
	if (exchange && !exchange->is_answered && (exchange->is_read || !has_unread_data(sk)))
		exchange_ends(address, OUTCOME_REPLY, window_epoch());
	if (exchange_at(peer, peer) && has_unread_data(peer))
		exchange_ends((__u64)peer, OUTCOME_REPLY, window_epoch());
	return bytes >= HTTP_STATUS_SIZE ? unix_check_status(address, true) : 0;
}

static __always_inline int unix_received(__u64 address, __u32 bytes)
{
	const struct sock *sk = (const void *)address, *peer = unix_peer(sk);
	struct unix_exchange *exchange;

	if (unix_is_server(sk)) {
		note_unix_callee((__u64)peer);
		exchange = exchange_at(sk, peer);
		if (!exchange)
			return unix_request_starts(address, bytes, true);
		exchange->is_read = true;
		if (exchange->is_answered && !has_unread_data(sk))
			bpf_map_delete_elem(&unix_exchanges, &sk);
		return 0;
	}
	if (exchange_at(sk, sk))
		exchange_ends(address, OUTCOME_REPLY, window_epoch());
	exchange = exchange_at(peer, sk);
	if (exchange && exchange->is_read && !exchange->is_answered)
		exchange_ends((__u64)peer, OUTCOME_REPLY, window_epoch());
	return bytes >= HTTP_STATUS_SIZE ? unix_check_status(address, false) : 0;
}

/* A receive has found the end of the stream: a @reset if the peer closed with data unread. */
__noinline int unix_ended(__u64 address, bool reset)
{
	const struct sock *sk = (const void *)address, *peer = unix_peer(sk);
	__u32 error = reset ? ERROR_RESET : ERROR_UNANSWERED;

	if (unix_is_server(sk) || !(BPF_CORE_READ(sk, sk_shutdown) & RCV_SHUTDOWN))
		return 0;
	if (exchange_at(sk, sk))
		exchange_ends(address, error, window_epoch());
	if (exchange_at(peer, sk))
		exchange_ends((__u64)peer, error, window_epoch());
	return 0;
}

/* By now the client's socket may be any memory. */
static long sweep_exchange(void *map, const __u64 *end, struct unix_exchange *exchange,
			   const struct sweep *sweep)
{
	const struct sock *client = (const void *)exchange->client;
	bool is_old = (__s64)(sweep->now_ns - exchange->request_ns) > SHORT_WAIT_NS;

	if (!exchange->has_waited)
		sweep_request(&has_new_exchanges);
	if (exchange->row.key.epoch > sweep->epoch || (exchange->has_waited && !sweep->is_thorough))
		return 0;
	if (socket_inode(client) != exchange->client_inode)
		exchange_ends(*end, outcome_of_close(exchange), sweep->epoch);
	else if (BPF_CORE_READ(client, sk_shutdown) == SHUTDOWN_MASK && exchange->has_waited)
		exchange_ends(*end, ERROR_UNANSWERED, sweep->epoch);
	else
		exchange->has_waited = is_old;
	return 0;
}
