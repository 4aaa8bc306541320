// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * A socket does not record its process. Those opened during the trace get their owner in
 * listen() and connect(), or from their listener; older ones from a scan of all open files.
 * Further scans follow the listeners that change hands, and find new Unix listeners, which pass
 * no tracepoint.
 */
#include "sockets_listeners.bpf.h"

/* How far a process that has just become the target is searched. Scans find the rest. */
#define MAX_DESCRIPTORS 256

const volatile bool track_connections;
const volatile bool track_unix;

__u32 scan;
bool scan_connections;
struct listener_state described;

/* The last scan in which a thread of a process was the target. Threads share their sockets. */
LRU_HASH(pid_t, __u32, 16384) wanted_processes SEC(".maps");

static __always_inline bool process_is_wanted(struct task_struct *task)
{
	const __u32 *seen;

	/* It may be newer than the scan's list. */
	if (target_wants(task))
		return true;
	seen = bpf_map_lookup_elem(&wanted_processes, &(pid_t){ task->tgid });
	return seen && *seen == scan;
}

static __always_inline void set_owner(struct socket_info *info, struct task_struct *task,
				      bool wanted)
{
	owner_fill(&info->owner, task);
	info->wanted = wanted;
}

static __always_inline __u8 claim_of(struct task_struct *task, bool wanted)
{
	if (wanted && !target_is_everything())
		return CLAIM_TARGET;
	return task_pid(task) == 1 ? CLAIM_INIT : CLAIM_HOLDER;
}

/* Of a scan's equal claims the first stands, which is the lowest PID's: as a rule, the parent. */
static __always_inline bool claim_socket(struct socket_info *info, struct task_struct *task)
{
	bool wanted = process_is_wanted(task);
	__u8 claim = claim_of(task, wanted);

	if (info->scan == scan && claim <= info->claim)
		return false;
	set_owner(info, task, wanted);
	info->claim = claim;
	info->scan = scan;
	return true;
}

static __always_inline void open_socket(struct socket_info *info)
{
	struct task_struct *task = bpf_get_current_task_btf();

	set_owner(info, task, target_wants(task));
	info->claim = claim_of(task, info->wanted);
	info->scan = scan;
}

/* A listen() that finds the port taken has been through TCP_LISTEN too, but was never hashed. */
static __always_inline bool ever_listened(const struct sock *sk)
{
	__u64 flags = BPF_CORE_READ(sk, __sk_common.skc_flags);

	return flags >> bpf_core_enum_value(enum sock_flags, SOCK_RCU_FREE) & 1;
}

static __always_inline void listener_opened(const struct sock *sk)
{
	struct tracked_listener *listener;

	bpf_map_delete_elem(&asp_listeners, &sk);
	listener = listener_get(sk);
	if (!listener)
		return;
	open_socket(&listener->info);
	listener->earlier_drops = BPF_CORE_READ(sk, sk_drops.counter);
	publish_port(sk, listener);
	__sync_fetch_and_add(&listener_changes, 1);
}

static __always_inline void listener_closed(const struct sock *sk)
{
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &sk);

	if (!listener)
		return;
	if (ever_listened(sk)) {
		describe(sk, listener);
		report_closed(listener);
	}
	withdraw_port(sk, listener);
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
		/* A socket that was never bound had no port yet when it was recorded. */
		info->port = info->port ?: socket_port(sk);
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

/* Go listens with MPTCP by default. Connections arrive at a TCP socket that no file refers to. */
static __always_inline const struct sock *listening_socket(const struct sock *sk)
{
	const struct mptcp_sock *mptcp = (const void *)sk;

	if (bpf_core_type_exists(struct mptcp_sock) &&
	    BPF_CORE_READ(sk, sk_protocol) == IPPROTO_MPTCP)
		return BPF_CORE_READ(mptcp, first);
	return sk;
}

static __always_inline void forget_if_closed(const struct sock *sk)
{
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &sk);

	if (!listener || listener->info.is_tcp || still_listens(sk, listener))
		return;
	report_closed(listener);
	withdraw_port(sk, listener);
	bpf_map_delete_elem(&asp_listeners, &sk);
}

static __always_inline void claim_listener(const struct sock *sk, struct task_struct *task,
					   struct file *file, __u32 fd)
{
	struct tracked_listener *listener;

	if (!sk)
		return;
	forget_if_closed(sk);
	listener = listener_get(sk);
	if (listener && claim_socket(&listener->best_claim, task))
		listener->descriptor = (struct descriptor){ .task = task, .file = file, .fd = fd };
}

SEC("iter/task_file")
int find_holders(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *file = ctx->file;
	__u32 fd = READ_ONCE(ctx->fd); /* later, clang would add to ctx, which is not allowed */
	struct socket *socket = task && file ? bpf_sock_from_file(file) : NULL;
	const struct sock *sk = socket ? socket->sk : NULL;
	struct socket_info *info;
	bool is_tcp, is_mptcp;
	__u32 family, state;

	if (!sk)
		return 0;
	family = sk->__sk_common.skc_family;
	state = sk->__sk_common.skc_state;
	if (family != AF_INET && family != AF_INET6 && (family != AF_UNIX || !track_unix))
		return 0;
	is_tcp = sk->sk_type == SOCK_STREAM && sk->sk_protocol == IPPROTO_TCP;
	is_mptcp = sk->sk_protocol == IPPROTO_MPTCP;
	if (state == TCP_LISTEN && (is_tcp || is_mptcp || family == AF_UNIX)) {
		claim_listener(listening_socket(sk), task, file, fd);
	} else if (scan_connections && is_tcp && state != TCP_CLOSE) {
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
	const struct sock *sk = (const void *)ctx->sk_common;
	struct tracked_listener *listener;

	if (!sk || BPF_CORE_READ(sk, __sk_common.skc_state) != TCP_LISTEN)
		return 0;
	listener = listener_get(sk);
	if (listener)
		publish_port(sk, listener);
	return 0;
}

/* Gives @heir the current task's descriptor @fd, if that is a listener from outside the target. */
__noinline int inherit_descriptor(__u32 fd, const struct socket_info *heir)
{
	struct file *file = task_file(bpf_get_current_task_btf(), fd);
	const struct socket_info *listener;
	const struct socket *socket;
	const struct sock *sk;

	socket = file ? BPF_CORE_READ(file, private_data) : NULL;
	if (!socket || BPF_CORE_READ(socket, file) != file)
		return 0;
	sk = listening_socket(BPF_CORE_READ(socket, sk));
	listener = listener_by_address((__u64)sk);
	if (listener && !listener->wanted && listener->is_tcp) {
		set_listener_owner((__u64)sk, heir);
		__sync_fetch_and_add(&listener_changes, 1);
	}
	return 0;
}

/* A server that starts with its listener open may be serving before the next scan. */
static __always_inline void inherit_listeners(struct socket_info *heir, struct task_struct *task)
{
	heir->claim = CLAIM_TARGET;
	heir->scan = scan;
	for (__u32 fd = 0; fd < MAX_DESCRIPTORS && fd < task->files->fdt->max_fds; fd++)
		inherit_descriptor(fd, heir);
}

/* For --comm. It fires before the task has its new name, and for an exec too. */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *comm)
{
	struct socket_info heir = {};
	struct task_label name = {};

	bpf_probe_read_kernel_str(name.comm, sizeof(name.comm), comm);
	if (!comm_is_target(name.comm) || task != bpf_get_current_task_btf() ||
	    task != task->group_leader || !target_names(task) ||
	    (target.cgroup_id && !task_in_target_cgroup(task)))
		return 0;
	set_owner(&heir, task, true);
	heir.owner.label = name;
	if (target.by & BY_COMM && !task_is_outsider(task))
		__builtin_memcpy(heir.owner.key.comm, name.comm, sizeof(name.comm));
	inherit_listeners(&heir, task);
	return 0;
}

/* For --cgroup and -- COMMAND. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	struct socket_info heir = {};

	if (!target_wants(task))
		return 0;
	set_owner(&heir, task, true);
	inherit_listeners(&heir, task);
	return 0;
}

struct file___with_ref {
	struct {
		atomic64_t refcnt;
	} f_ref;
} __attribute__((preserve_access_index));

static __always_inline __u64 file_refs(const struct file *file)
{
	const struct file___with_ref *newer = (const void *)file;

	if (bpf_core_field_exists(newer->f_ref))
		return BPF_CORE_READ(newer, f_ref.refcnt.counter);
	return BPF_CORE_READ(file, f_count.counter);
}

/* Whether its owner has closed it or ended, or one more process may have it open. */
static __always_inline bool may_have_moved(struct descriptor *descriptor)
{
	struct task_struct *task = descriptor->task;
	__u64 refs, earlier_refs = descriptor->file_refs;
	struct file *file;

	if (!task)
		return false;
	bpf_probe_read_kernel(&file, sizeof(void *),
			      BPF_CORE_READ(task, files, fdt, fd) + descriptor->fd);
	if (file != descriptor->file) {
		descriptor->task = NULL;
		return true;
	}
	/* One more, to keep 0 for none seen: newer kernels count from it. */
	refs = file_refs(file) + 1;
	descriptor->file_refs = max(refs, earlier_refs);
	return earlier_refs && refs > earlier_refs;
}

/* Sent by SCM_RIGHTS and not yet received, no process has it. Scans look out for it a few times. */
static __always_inline bool is_in_flight(const struct tracked_listener *listener)
{
	__u32 found = listener->best_claim.scan;

	return found && found != scan && scan - found <= 3;
}

/* Those of the last scan. To walk the hash is to read all its buckets, too slow to do often. */
static __u64 listed[MAX_LISTENERS];
static __u32 nr_listed;

static long list_listener(void *map, const __u64 *address, void *listener, void *ctx)
{
	__u32 index = nr_listed;

	if (index >= MAX_LISTENERS)
		return 1;
	listed[index] = *address;
	nr_listed = index + 1;
	return 0;
}

/* asp runs the remaining programs itself: this one after each scan. */
SEC("raw_tp")
int list_listeners(void *ctx)
{
	nr_listed = 0;
	bpf_for_each_map_elem(&asp_listeners, list_listener, NULL, 0);
	return 0;
}

static long review_listener(__u32 index, void *ctx)
{
	__u64 address = listed[index % MAX_LISTENERS];
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &address);
	const struct sock *sk = (const void *)address;

	if (!listener)
		return 0;
	if (!still_listens(sk, listener)) {
		forget_if_closed(sk);
		return 0;
	}
	/* An owner that it has got since the scan began is better than what the scan found. */
	if (listener->best_claim.scan == scan && listener->info.scan != scan)
		set_listener_owner(address, &listener->best_claim);
	if (may_have_moved(&listener->descriptor) || is_in_flight(listener))
		__sync_fetch_and_add(&listener_changes, 1);
	if (report_listeners)
		sample_queue(sk, listener);
	return 0;
}

/* After that, and ten times a second. */
SEC("raw_tp")
int review_listeners(void *ctx)
{
	bpf_loop(nr_listed, review_listener, NULL, 0);
	return 0;
}

static long forget_if_gone(void *map, const __u64 *address, struct socket_info *info, void *ctx)
{
	if (info->scan != scan)
		bpf_map_delete_elem(&asp_old_sockets, address);
	return 0;
}

/* After a scan of the connections, which began when there had been @count handovers. */
SEC("raw_tp")
int BPF_PROG(publish_handovers, __u32 count)
{
	bpf_for_each_map_elem(&asp_old_sockets, forget_if_gone, NULL, 0);
	return bpf_map_update_elem(&asp_handovers, &(__u32){ 0 }, &count, BPF_ANY);
}

/* For each listener, as an interval ends. Returns whether it has filled in described. */
SEC("raw_tp")
int BPF_PROG(describe_listener, const struct sock *sk)
{
	struct tracked_listener *listener = bpf_map_lookup_elem(&asp_listeners, &sk);

	if (!listener || !still_listens(sk, listener))
		return false;
	describe(sk, listener);
	take_state(&described, listener);
	return true;
}
