// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* The depth of each accept queue as a connection joins it, and how long the connection stays. */
#include "sockets.bpf.h"

#include "accept.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "regs.bpf.h"

#define MAX_QUEUED 131072
#define WALK_STEP 16

struct queued {
	__u64 listener;
	__u64 since_ns;
};

const volatile bool time_waits;

__u64 accepts_unseen;

GROWING_HASH(struct accept_key, struct accept_tally, 4096) tallies SEC(".maps");

/* By the socket's address, since a kprobe cannot reach a socket's own storage. */
GROWING_HASH(__u64, struct queued, MAX_QUEUED) queued SEC(".maps");

static __always_inline struct accept_tally *tally_of(__u64 listener)
{
	struct accept_key key = { .epoch = window_epoch(), .listener = listener };

	return key.epoch ? tally_get(&tallies, &key) : NULL;
}

static __always_inline void start_wait(const struct sock *sk, __u64 listener)
{
	struct queued entry = { .listener = listener, .since_ns = bpf_ktime_get_ns() };

	if (bpf_map_update_elem(&queued, &sk, &entry, BPF_ANY))
		count_lost(LOST_MAP_FULL);
}

static __always_inline void end_wait(const struct sock *sk)
{
	const struct queued *found = bpf_map_lookup_elem(&queued, &sk);
	struct accept_tally *tally;
	struct queued entry;
	__u64 opened_ns;

	if (!found)
		return;
	entry = *found;
	if (bpf_map_delete_elem(&queued, &sk))
		return;
	tally = tally_of(entry.listener);
	opened_ns = window_opened_ns();
	if (tally)
		hist_record(&tally->wait_ns, bpf_ktime_get_ns() - max(entry.since_ns, opened_ns));
}

/* The new socket is still a copy of its listener, and so holds the listener's queue length. */
static __always_inline void join_queue(const struct sock *sk)
{
	const struct socket_info *info = listener_of(sk);
	struct accept_tally *tally;

	if (!info || !info->wanted)
		return;
	tally = tally_of(info->listener);
	if (tally)
		hist_record(&tally->depth, sk->sk_ack_backlog + 1);
	if (time_waits)
		start_wait(sk, info->listener);
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int from, int to)
{
	if (sk->sk_protocol != IPPROTO_TCP)
		return 0;
	if (from == TCP_LISTEN && to == TCP_SYN_RECV)
		join_queue(sk);
	/* A socket with a file was accepted; if it still seems to wait, the hook missed that. */
	else if (time_waits && (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK || to == TCP_CLOSE) &&
		 sk->sk_socket && !bpf_map_delete_elem(&queued, &sk) && window_epoch())
		__sync_fetch_and_add(&accepts_unseen, 1);
	return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_destroy, struct sock *sk)
{
	bpf_map_delete_elem(&queued, &sk);
	return 0;
}

/*
 * accept() calls this once it has a connection. A hook on its return would miss the servers
 * that were already blocked in it when asp started.
 */
SEC("fentry/security_sock_graft")
int BPF_PROG(on_graft, struct sock *sk)
{
	end_wait(sk);
	return 0;
}

SEC("kprobe/security_sock_graft")
int BPF_KPROBE(on_graft_kprobe, struct sock *sk)
{
	end_wait(sk);
	return 0;
}

/* With those of 32-bit programs. If a number means another call, its result is no queued socket. */
static __always_inline bool is_accept(const struct pt_regs *regs)
{
	int nr = syscall_number(regs);

#ifdef __TARGET_ARCH_arm64
	return nr == 202 || nr == 242 || nr == 285 || nr == 366;
#else
	return nr == 43 || nr == 288 || nr == 102 || nr == 364;
#endif
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_sys_exit, struct pt_regs *regs, long fd)
{
	struct socket *socket;
	struct file *file;

	if (!is_accept(regs) || fd < 0)
		return 0;
	file = task_file(bpf_get_current_task_btf(), fd);
	socket = BPF_CORE_READ(file, private_data);
	end_wait(BPF_CORE_READ(socket, sk));
	return 0;
}

/* A long queue is walked in steps, each a run of the program, which keeps it quick to verify. */
static struct request_sock *walk_at;
static __u32 walk_left;

/* Never attached: starts the waits that are older than the trace. Returns whether more remain. */
SEC("raw_tp")
int BPF_PROG(find_queued, const struct inet_connection_sock *listener)
{
	const struct socket_info *info = bpf_map_lookup_elem(&asp_listeners, &listener);
	struct request_sock *request = walk_at;

	if (!info || !info->wanted) {
		walk_left = 0;
		return false;
	}
	if (!walk_left) {
		request = BPF_CORE_READ(listener, icsk_accept_queue.rskq_accept_head);
		walk_left = BPF_CORE_READ(listener, icsk_inet.sk.sk_ack_backlog) / WALK_STEP + 1;
	}
	for (int i = 0; i < WALK_STEP && request; i++) {
		const struct sock *sk = BPF_CORE_READ(request, sk);

		/* The queue is not locked, and the server may be emptying it. */
		if (sk && !BPF_CORE_READ(sk, sk_socket))
			start_wait(sk, info->listener);
		request = BPF_CORE_READ(request, dl_next);
	}
	walk_at = request;
	walk_left = request ? walk_left - 1 : 0;
	return walk_left != 0;
}
