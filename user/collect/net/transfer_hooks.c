// SPDX-License-Identifier: MIT
#include "collect/net/transfer_hooks.h"

#include <sys/syscall.h>

#include "sys/kernel.h"

#include "transfers.h"

static const struct transfer_calls socket_calls = { {
	[SYS_write] = CALL_SENDS | CALL_HAS_BUFFER,
	[SYS_sendto] = CALL_SENDS | CALL_HAS_BUFFER | CALL_HAS_ADDRESS,
	[SYS_writev] = CALL_SENDS | CALL_HAS_IOVEC,
	[SYS_sendmsg] = CALL_SENDS | CALL_HAS_MSGHDR,
	[SYS_sendmmsg] = CALL_SENDS | CALL_HAS_MSGHDR | CALL_HAS_MANY,
	[SYS_sendfile] = CALL_SENDS,
	[SYS_read] = CALL_RECEIVES | CALL_HAS_BUFFER,
	[SYS_recvfrom] = CALL_RECEIVES | CALL_HAS_BUFFER | CALL_HAS_ADDRESS,
	[SYS_readv] = CALL_RECEIVES | CALL_HAS_IOVEC,
	[SYS_recvmsg] = CALL_RECEIVES | CALL_HAS_MSGHDR,
	[SYS_recvmmsg] = CALL_RECEIVES | CALL_HAS_MSGHDR | CALL_HAS_MANY,
} };

static void use(struct bpf_object *object, const char *program, bool used)
{
	bpf_program__set_autoload(bpf_object__find_program_by_name(object, program), used);
}

void transfers_prepare(struct session *session, const struct tracer *tracer,
		       struct bpf_object *object, struct transfer_calls *calls)
{
	bool has_own_hooks = kernel_tracepoint_args(tracer_btf(tracer), "sock_send_length");

	*calls = socket_calls;
	use(object, "on_send", has_own_hooks);
	use(object, "on_recv", has_own_hooks);
	use(object, "on_call_exit", !has_own_hooks);
	session_method(session, "sends and receives",
		       has_own_hooks ? "sock_send_length and sock_recv_length" : "sys_exit");
}
