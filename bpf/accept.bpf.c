// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* The depth of each accept queue as a connection joins it, and how long the connection stays. */
#include "accept_timer.bpf.h"
#include "accept_waits.bpf.h"

#define WALK_STEP 16

const volatile bool time_waits;

enum accept_clock clock; /* set once asp knows which hooks attach */

/* Global, so that it is verified once. A socket can be passed to such a function only in memory. */
__noinline int start_timing(const __u64 *address, const struct socket_info *listener)
{
	const struct sock *sk;
	__u64 now;

	if (!time_waits || clock == ACCEPTS_UNTIMED || !address || !listener)
		return 0;
	sk = (const void *)*address;
	now = bpf_ktime_get_ns();
	if (start_wait(sk, listener, now) && clock == ACCEPTS_BY_TIMER)
		watch_wait(sk, listener->listener_address, now);
	return 0;
}

/* The new socket is still a copy of its listener, and so holds the listener's queue length. */
static __always_inline void join_queue(const struct sock *sk)
{
	const struct socket_info *listener = listener_of(sk);
	struct accept_tally *tally;

	if (!listener || !listener->wanted)
		return;
	tally = tally_of(listener->listener, window_epoch());
	if (tally)
		hist_record(&tally->depth, sk->sk_ack_backlog + 1);
	start_timing(&(__u64){ (__u64)sk }, listener);
}

/* It was accepted. If it still seems to wait, the timer is late, or the hook missed it. */
static __always_inline void accepted_socket_closes(const struct sock *sk)
{
	const struct queued *entry = bpf_map_lookup_elem(&queued, &sk);

	if (entry && clock == ACCEPTS_BY_TIMER)
		notice_accept(sk, entry);
	else if (entry)
		lose_wait(sk, window_epoch());
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, const struct sock *sk, int from, int to)
{
	if (sk->sk_protocol != IPPROTO_TCP)
		return 0;
	if (from == TCP_LISTEN && to == TCP_SYN_RECV)
		join_queue(sk);
	else if (time_waits && from == TCP_LISTEN)
		unwatch_listener(sk);
	else if (time_waits && (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK || to == TCP_CLOSE) &&
		 sk->sk_socket)
		accepted_socket_closes(sk);
	return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_destroy, struct sock *sk)
{
	const struct queued *entry = bpf_map_lookup_elem(&queued, &sk);

	if (!entry)
		return 0;
	/* One reset in the queue stays there until it is accepted or its listener closes. */
	if (clock == ACCEPTS_BY_TIMER && listener_by_address(entry->listener_address))
		notice_accept(sk, entry);
	bpf_map_delete_elem(&queued, &sk);
	return 0;
}

static __always_inline void socket_accepted(const struct sock *sk)
{
	const struct queued *entry = bpf_map_lookup_elem(&queued, &sk);

	if (entry)
		end_wait(sk, entry, bpf_ktime_get_ns(), window_epoch());
}

/*
 * accept() calls this once it has a connection. A hook on its return would miss the servers
 * that were already blocked in it when asp started.
 */
SEC("fentry/security_sock_graft")
int BPF_PROG(on_graft, struct sock *sk)
{
	socket_accepted(sk);
	return 0;
}

SEC("kprobe/security_sock_graft")
int BPF_KPROBE(on_graft_kprobe, struct sock *sk)
{
	socket_accepted(sk);
	return 0;
}

/* A long queue is walked in steps, each a run of the program, which keeps it quick to verify. */
static struct request_sock *walk_at;
static __u32 walk_left;

/*
 * Starts the waits that are older than the trace. Returns whether more remain. asp runs this and
 * the next program itself; a raw_tp would not be allowed near a timer.
 */
SEC("syscall")
int BPF_PROG(find_queued, const struct inet_connection_sock *listener)
{
	const struct socket_info *info = listener_by_address((__u64)listener);
	struct request_sock *request = walk_at;

	if (!info || !info->wanted || !info->is_tcp) {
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
		if (sk && !is_accepted(sk))
			start_timing(&(__u64){ (__u64)sk }, info);
		request = BPF_CORE_READ(request, dl_next);
	}
	walk_at = request;
	walk_left = request ? walk_left - 1 : 0;
	return walk_left != 0;
}

static long end_last_wait(void *map, const struct sock **sk, const struct queued *entry,
			  const __u32 *epoch)
{
	if (is_accepted(*sk))
		end_wait_since_check(*sk, entry, *epoch);
	return 0;
}

/* For the connections that were accepted between a timer's last check and the window's close. */
SEC("syscall")
int BPF_PROG(end_last_waits, __u32 epoch)
{
	bpf_for_each_map_elem(&queued, end_last_wait, &epoch, 0);
	return 0;
}
