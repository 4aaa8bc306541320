/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* A transfer is one send or receive on a socket. This is what user space knows of them. */
#pragma once

#define NR_TRANSFER_CALLS 512

/* What a system call does with its first argument, and where its second one keeps the data. */
enum transfer_call {
	CALL_SENDS = 1 << 0,
	CALL_RECEIVES = 1 << 1,
	CALL_HAS_BUFFER = 1 << 2,
	CALL_HAS_IOVEC = 1 << 3,
	CALL_HAS_MSGHDR = 1 << 4,
	CALL_HAS_ADDRESS = 1 << 5, /* sendto() and recvfrom() */
	CALL_HAS_MANY = 1 << 6,    /* an array of struct mmsghdr */
};

struct transfer_calls {
	__u8 by_number[NR_TRANSFER_CALLS];
};

enum transport {
	TRANSPORT_OTHER,
	TRANSPORT_TCP,
	TRANSPORT_UNIX, /* a connection to a listener: a socketpair() is as good as a pipe */
	TRANSPORT_UDP,
};

enum http_method {
	HTTP_NONE,
	HTTP_GET,
	HTTP_HEAD,
	HTTP_POST,
	HTTP_PUT,
	HTTP_DELETE,
	HTTP_PATCH,
	HTTP_OPTIONS,
	HTTP_2, /* the preface of a connection */
	NR_HTTP_METHODS,
};
