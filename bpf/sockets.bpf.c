// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * A socket does not record its process. Those opened during the trace get their owner in
 * listen() and connect(), or from their listener; older ones from a scan of all open files.
 */
#include "sockets.bpf.h"

const volatile bool track_connections;
const volatile bool report_listeners;

__u32 scan; /* the first finds the old sockets; later ones follow listeners that changed hands */
__u64 listener_changes;
struct listener_state described;

RING(256 << 10) closed_listeners SEC(".maps");

/* The last scan in which a thread of a process was the target. Threads share their sockets. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, pid_t);
	__type(value, __u32);
} wanted_processes SEC(".maps");

static __always_inline bool process_is_wanted(struct task_struct *task)
{
	const __u32 *seen;

	if (target_is_everything())
		return true;
	seen = bpf_map_lookup_elem(&wanted_processes, &(pid_t){ task->tgid });
	return seen && *seen == scan;
}

static __always_inline void set_owner(struct socket_info *info, struct task_struct *task,
				      bool wanted)
{
	struct task_struct *process = task->group_leader;

	task_key_fill(&info->owner.key, process, (target.by | BY_PID) & ~(BY_TID | BY_CPU));
	task_label_fill(&info->owner.label, process, BY_PID);
	info->wanted = wanted;
}

static __always_inline __u8 claim_of(struct task_struct *task, bool wanted)
{
	if (wanted && !target_is_everything())
		return CLAIM_TARGET;
	return task_pid(task) == 1 ? CLAIM_INIT : CLAIM_HOLDER;
}

/* Of equal claims the first stands, which is that of the lowest PID: as a rule, the parent. */
static __always_inline void claim_socket(struct socket_info *info, struct task_struct *task)
{
	bool wanted = process_is_wanted(task);
	__u8 claim = claim_of(task, wanted);

	if (claim < info->claim || (claim == info->claim && info->scan == scan))
		return;
	set_owner(info, task, wanted);
	info->claim = claim;
	info->scan = scan;
}

static __always_inline void open_socket(struct socket_info *info)
{
	struct task_struct *task = bpf_get_current_task_btf();

	set_owner(info, task, target_wants(task));
	info->claim = claim_of(task, info->wanted);
	info->scan = scan;
}

static __always_inline struct socket_info *listener_get(const struct sock *sk)
{
	struct socket_info *info = bpf_map_lookup_elem(&asp_listeners, &sk);

	if (info)
		return info;
	info = tally_get(&asp_listeners, &sk);
	if (!info)
		return NULL;
	info->listener = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
	info->role = ROLE_SERVER;
	info->netns = socket_netns(sk);
	info->port = socket_port(sk);
	info->owner.key.uid = BPF_CORE_READ(sk, sk_uid.val);
	info->wanted = target_is_everything();
	return info;
}

/* A socket that was never bound has no port until listen() returns; the next scan adds it. */
static __always_inline void publish_port(const struct sock *sk, struct socket_info *info)
{
	struct endpoint endpoint;
	struct served_port *port;

	socket_endpoint(&endpoint, sk);
	port = endpoint.port ? tally_get(&asp_ports, &endpoint) : NULL;
	if (!port)
		return;
	if (!info->published)
		__sync_fetch_and_add(&port->listeners, 1);
	info->published = true;
	if (!port->first.listener || port->first.listener == info->listener)
		port->first = *info;
}

static __always_inline void withdraw_port(const struct sock *sk, const struct socket_info *info)
{
	struct endpoint endpoint;
	struct served_port *port;

	socket_endpoint(&endpoint, sk);
	port = info->published ? bpf_map_lookup_elem(&asp_ports, &endpoint) : NULL;
	if (!port)
		return;
	__sync_fetch_and_add(&port->listeners, -1);
	if (READ_ONCE(port->listeners) <= 0) {
		bpf_map_delete_elem(&asp_ports, &endpoint);
	} else if (port->first.listener == info->listener) {
		/* Its owner stands in for the others until a scan finds one of them. */
		port->first.listener = 0;
		__sync_fetch_and_add(&listener_changes, 1);
	}
}

/* A listen() that finds the port taken has been through TCP_LISTEN too, but was never hashed. */
static __always_inline bool ever_listened(const struct sock *sk)
{
	__u64 flags = BPF_CORE_READ(sk, __sk_common.skc_flags);

	return flags >> bpf_core_enum_value(enum sock_flags, SOCK_RCU_FREE) & 1;
}

static __always_inline void describe(struct listener_state *state, const struct sock *sk,
				     const struct socket_info *info)
{
	*state = (struct listener_state){
		.id = info->listener,
		.owner = info->owner,
		.wanted = info->wanted,
		.ifindex = BPF_CORE_READ(sk, __sk_common.skc_bound_dev_if),
		.backlog = BPF_CORE_READ(sk, sk_max_ack_backlog),
		.somaxconn = BPF_CORE_READ(sk, __sk_common.skc_net.net, core.sysctl_somaxconn),
		.depth = BPF_CORE_READ(sk, sk_ack_backlog),
		.drops = BPF_CORE_READ(sk, sk_drops.counter) - info->earlier_drops,
	};
	socket_endpoint(&state->endpoint, sk);
	state->takes_ipv6 = !address_is_ipv4(&state->endpoint.address);
	state->takes_ipv4 =
		!state->takes_ipv6 || !BPF_CORE_READ_BITFIELD_PROBED(sk, __sk_common.skc_ipv6only);
}

static __always_inline void listener_opened(const struct sock *sk)
{
	struct socket_info *info;

	bpf_map_delete_elem(&asp_listeners, &sk);
	info = listener_get(sk);
	if (!info)
		return;
	open_socket(info);
	info->earlier_drops = BPF_CORE_READ(sk, sk_drops.counter);
	publish_port(sk, info);
	__sync_fetch_and_add(&listener_changes, 1);
}

static __always_inline void listener_closed(const struct sock *sk)
{
	const struct socket_info *info = bpf_map_lookup_elem(&asp_listeners, &sk);
	const struct window *window = window_get();
	struct listener_state *state = NULL;

	if (!info || !window)
		return;
	if (report_listeners && ever_listened(sk))
		state = ring_reserve(&closed_listeners, sizeof(*state));
	if (state) {
		describe(state, sk, info);
		state->closed = true;
		state->epoch = READ_ONCE(window->epoch);
		ring_submit(&closed_listeners, state);
	}
	withdraw_port(sk, info);
	bpf_map_delete_elem(&asp_listeners, &sk);
}

static __always_inline void client_opened(const struct sock *sk)
{
	struct socket_info *info = socket_info_create(sk);

	if (!info)
		return;
	*info = (struct socket_info){ .role = ROLE_CLIENT };
	open_socket(info);
}

static __always_inline void connection_made(const struct sock *sk)
{
	const struct socket_info *listener = listener_of(sk);
	struct socket_info *info = socket_info_create(sk);

	if (!info)
		return;
	if (listener) {
		*info = *listener;
		return;
	}
	*info = (struct socket_info){ .role = ROLE_CLIENT, .wanted = target_is_everything() };
	info->owner.key.uid = sk->sk_uid.val;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(track_owner, const struct sock *sk, int from, int to)
{
	if (sk->sk_protocol != IPPROTO_TCP)
		return 0;
	if (to == TCP_LISTEN)
		listener_opened(sk);
	else if (from == TCP_LISTEN && to == TCP_CLOSE)
		listener_closed(sk);
	else if (to == TCP_SYN_SENT && track_connections)
		client_opened(sk);
	else if (from == TCP_LISTEN && to == TCP_SYN_RECV && track_connections)
		connection_made(sk);
	return 0;
}

SEC("iter/task")
int find_wanted(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (task && !target_is_everything() && target_wants(task))
		bpf_map_update_elem(&wanted_processes, &(pid_t){ task->tgid }, &scan, BPF_ANY);
	return 0;
}

/* With no @task, the owner stays as it is. */
static __always_inline void claim_listener(const struct sock *sk, struct task_struct *task)
{
	struct socket_info *info = sk ? listener_get(sk) : NULL;

	if (!info)
		return;
	if (task)
		claim_socket(info, task);
	publish_port(sk, info);
}

/* Go listens with MPTCP by default. Connections arrive at a TCP socket that no file refers to. */
static __always_inline const struct sock *mptcp_listener(const struct sock *sk)
{
	const struct mptcp_sock *mptcp = (const void *)sk;

	if (!bpf_core_type_exists(struct mptcp_sock) || sk->sk_protocol != IPPROTO_MPTCP)
		return NULL;
	return BPF_CORE_READ(mptcp, first);
}

SEC("iter/task_file")
int find_holders(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *file = ctx->file;
	struct socket *socket = task && file ? bpf_sock_from_file(file) : NULL;
	const struct sock *sk = socket ? socket->sk : NULL;
	struct socket_info *info;
	__u32 family, state;

	if (!sk || sk->sk_type != SOCK_STREAM)
		return 0;
	family = sk->__sk_common.skc_family;
	state = sk->__sk_common.skc_state;
	if ((family != AF_INET && family != AF_INET6) || state == TCP_CLOSE)
		return 0;
	if (state == TCP_LISTEN) {
		claim_listener(sk->sk_protocol == IPPROTO_TCP ? sk : mptcp_listener(sk), task);
	} else if (track_connections && scan == 1 && sk->sk_protocol == IPPROTO_TCP) {
		info = tally_get(&asp_old_sockets, &(__u64){ (__u64)sk });
		if (info)
			claim_socket(info, task);
	}
	return 0;
}

/* In asp's own network namespace: the kernel's listeners, and those of processes out of sight. */
SEC("iter/tcp")
int find_unheld(struct bpf_iter__tcp *ctx)
{
	const struct sock_common *sk = ctx->sk_common;

	if (sk && sk->skc_state == TCP_LISTEN)
		claim_listener((const struct sock *)sk, NULL);
	return 0;
}

/* Never attached: asp runs it for each listener. Returns whether it has filled in described. */
SEC("raw_tp")
int BPF_PROG(describe_listener, const struct sock *sk)
{
	const struct socket_info *info = bpf_map_lookup_elem(&asp_listeners, &sk);

	if (!info || BPF_CORE_READ(sk, __sk_common.skc_state) != TCP_LISTEN)
		return false;
	describe(&described, sk, info);
	return true;
}
