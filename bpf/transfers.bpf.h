/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Sees each send and receive on a socket as it returns, in the thread that made it. The includer
 * defines on_transfer(), and transfers_prepare() picks the hooks that this kernel has.
 *
 * Sockets here are for probe reads: the fallback finds them through a descriptor.
 */
#pragma once

#include "regs.bpf.h"
#include "target.bpf.h"
#include "transfers.h"

#include <bpf/bpf_endian.h>

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

#define S_IFMT 0170000
#define S_IFSOCK 0140000

#define MSG_PEEK 2

#define DNS_PORT 53
#define DNS_HEADER_SIZE 12

const volatile struct transfer_calls transfer_calls;

struct transfer {
	const struct sock *sk;
	__u32 bytes; /* 0 for a receive that finds the end of the stream */
	bool sends;
	bool reset;   /* that end is a reset */
	bool has_btf; /* a constant: sk is good for direct loads and helpers too */
};

#define transfer_sock_field(transfer, field)                                  \
	({                                                                    \
		const struct sock *_sk = (transfer)->sk;                      \
                                                                              \
		(transfer)->has_btf ? _sk->field : BPF_CORE_READ(_sk, field); \
	})

static __always_inline void on_transfer(const struct transfer *transfer);

static __always_inline const struct sock *unix_peer(const struct sock *sk)
{
	return BPF_CORE_READ((const struct unix_sock *)sk, peer);
}

static __always_inline const struct unix_address *unix_name(const struct sock *sk)
{
	return BPF_CORE_READ((const struct unix_sock *)sk, addr);
}

static __always_inline enum transport transport_of(const struct sock *sk)
{
	__u16 family = BPF_CORE_READ(sk, __sk_common.skc_family), protocol;

	if (family == AF_UNIX)
		return BPF_CORE_READ(sk, sk_type) != SOCK_DGRAM &&
				       (unix_name(sk) || unix_name(unix_peer(sk)))
			       ? TRANSPORT_UNIX
			       : TRANSPORT_OTHER;
	if (family != AF_INET && family != AF_INET6)
		return TRANSPORT_OTHER;
	protocol = BPF_CORE_READ(sk, sk_protocol);
	if (protocol == IPPROTO_TCP)
		return TRANSPORT_TCP;
	return protocol == IPPROTO_UDP ? TRANSPORT_UDP : TRANSPORT_OTHER;
}

/* An accepted connection keeps a copy of its listener's backlog. */
static __always_inline bool tcp_is_server(const struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_max_ack_backlog);
}

/* An accepted connection shares its listener's name. A client has none, or one of its own. */
static __always_inline bool unix_is_server(const struct sock *sk)
{
	const struct unix_address *own = unix_name(sk), *other = unix_name(unix_peer(sk));

	return BPF_CORE_READ(own, refcnt.refs.counter) > BPF_CORE_READ(other, refcnt.refs.counter);
}

static __always_inline __u32 transfer_call_of(struct task_struct *task, const struct pt_regs *regs)
{
	__u64 number = (__u32)syscall_number(regs);

	barrier_var(number);
	if (number >= NR_TRANSFER_CALLS || syscall_is_compat(task, regs))
		return 0;
	return transfer_calls.by_number[number];
}

/* Where a message of the current system call begins, in user memory. NULL if it has no such. */
static __always_inline const void *transfer_message(__u32 index)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = task_regs(task);
	__u32 call = transfer_call_of(task, regs);
	const __u64 args[] = { syscall_args(regs) };
	const void *at = (const void *)args[1];

	if (index && (!(call & CALL_HAS_MANY) || index >= (__u32)args[2]))
		return NULL;
	at += index * sizeof(struct mmsghdr);
	if (call & CALL_HAS_MSGHDR)
		bpf_probe_read_user(&at, sizeof(at),
				    at + bpf_core_field_offset(struct user_msghdr, msg_iov));
	if (call & (CALL_HAS_MSGHDR | CALL_HAS_IOVEC))
		bpf_probe_read_user(&at, sizeof(at), at);
	return call & (CALL_HAS_MSGHDR | CALL_HAS_IOVEC | CALL_HAS_BUFFER) ? at : NULL;
}

/* Where the current transfer's data begins. NULL for sendfile() or io_uring. */
static __always_inline const void *transfer_data(void)
{
	return transfer_message(0);
}

/* The struct sockaddr, in user memory, that the current send was given. NULL if none was. */
static __always_inline const void *transfer_destination(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = task_regs(task);
	__u32 call = transfer_call_of(task, regs);
	const __u64 args[] = { syscall_args(regs), syscall_fifth_arg(regs) };
	const void *name = NULL;

	if (call & CALL_HAS_MSGHDR) /* it starts with msg_name */
		bpf_probe_read_user(&name, sizeof(name), (const void *)args[1]);
	return call & CALL_HAS_ADDRESS ? (const void *)args[4] : name;
}

/* The first bytes of a transfer. They stay in the kernel: only what is told from them leaves it. */
union transfer_head {
	__u64 words[2];
	__u8 bytes[16];
};

static __always_inline union transfer_head transfer_head(const void *data)
{
	union transfer_head head = {};

	if (data)
		bpf_probe_read_user(&head, sizeof(head), data);
	return head;
}

/* @text is a literal of at most 8 bytes. Both architectures are little-endian. */
#define head_starts_with(head, text)                                      \
	({                                                                \
		__u64 _word = 0;                                          \
                                                                          \
		__builtin_memcpy(&_word, text, sizeof(text) - 1);         \
		!(((head)->words[0] ^ _word) << (72 - 8 * sizeof(text))); \
	})

static __always_inline enum http_method http_method_of(const union transfer_head *head)
{
	if (head_starts_with(head, "GET /"))
		return HTTP_GET;
	if (head_starts_with(head, "POST /"))
		return HTTP_POST;
	if (head_starts_with(head, "PUT /"))
		return HTTP_PUT;
	if (head_starts_with(head, "HEAD /"))
		return HTTP_HEAD;
	if (head_starts_with(head, "DELETE /"))
		return HTTP_DELETE;
	if (head_starts_with(head, "PATCH /"))
		return HTTP_PATCH;
	if (head_starts_with(head, "OPTIONS "))
		return HTTP_OPTIONS;
	return head_starts_with(head, "PRI * HT") ? HTTP_2 : HTTP_NONE;
}

/* From "HTTP/1.1 200". 0 for anything else. */
static __always_inline __u32 http_status_of(const union transfer_head *head)
{
	__u8 hundreds = head->bytes[9] - '0', tens = head->bytes[10] - '0';
	__u8 ones = head->bytes[11] - '0';

	if (!head_starts_with(head, "HTTP/1.") || hundreds > 5 || tens > 9 || ones > 9)
		return 0;
	return hundreds * 100 + tens * 10 + ones;
}

/* musl does not connect its resolver's socket, so there the header has to tell: one question. */
static __always_inline bool udp_is_dns_client(const struct sock *sk,
					      const union transfer_head *head)
{
	__u16 peer_port = bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
	bool is_query_opcode = !(head->bytes[2] & 0x78);

	if (peer_port)
		return peer_port == DNS_PORT;
	return BPF_CORE_READ(sk, __sk_common.skc_num) > 32767 && is_query_opcode &&
	       head->bytes[2] & 1 && !head->bytes[4] && head->bytes[5] == 1 && !head->bytes[6] &&
	       !head->bytes[8] && !head->bytes[10];
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, const struct sock *sk, int bytes)
{
	if (bytes > 0)
		on_transfer(&(struct transfer){ sk, bytes, .sends = true, .has_btf = true });
	return 0;
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(on_recv, const struct sock *sk, int bytes, int flags)
{
	if ((bytes >= 0 || bytes == -ECONNRESET) && !(flags & MSG_PEEK))
		on_transfer(&(struct transfer){ sk, max(bytes, 0), .reset = bytes < 0,
						.has_btf = true });
	return 0;
}

static __always_inline bool call_peeks(__u32 call, const __u64 *args)
{
	if (call & (CALL_HAS_ADDRESS | CALL_HAS_MANY))
		return args[3] & MSG_PEEK;
	return call & CALL_HAS_MSGHDR && args[2] & MSG_PEEK;
}

/* For kernels before 6.3. It runs for every system call, and misses io_uring. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_call_exit, const struct pt_regs *regs, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 call = result < 0 && result != -ECONNRESET ? 0 : transfer_call_of(task, regs);
	const __u64 args[] = { syscall_args(regs) };
	bool sends = call & CALL_SENDS;
	__u32 bytes = max(result, 0);
	const struct socket *socket;
	struct file *file;

	if (!call || (sends ? result <= 0 : call_peeks(call, args)))
		return 0;
	file = task_file(task, args[0]);
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;
	socket = BPF_CORE_READ(file, private_data);
	/* These return a number of messages. The first stands for all. */
	if (call & CALL_HAS_MANY && result > 0)
		bpf_probe_read_user(&bytes, sizeof(bytes),
				    (void *)args[1] +
					    bpf_core_field_offset(struct mmsghdr, msg_len));
	on_transfer(
		&(struct transfer){ BPF_CORE_READ(socket, sk), bytes, sends, .reset = result < 0 });
	return 0;
}
