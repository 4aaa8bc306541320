/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What happens on a connection, event by event, as asp-why hears of it. */
#pragma once

#include "sockets.h"
#include "transfers.h"

#define MESSAGE_LABEL_SIZE 96

enum message_event {
	MESSAGE_ARRIVED, /* data was queued for this socket's reader */
	MESSAGE_READ,
	MESSAGE_WRITTEN,
	MESSAGE_ACKED, /* an ACK came while written data was held back, or was being resent */
	MESSAGE_CONNECTING,
	MESSAGE_CONNECTED,
	MESSAGE_RESET,
};

enum message_flags {
	MESSAGE_OF_SERVER = 1 << 0,
	MESSAGE_OF_TARGET = 1 << 1,
	MESSAGE_IS_END = 1 << 2,    /* of the stream, in place of data */
	MESSAGE_IS_HELD = 1 << 3,   /* written: TCP has kept back a small last part */
	MESSAGE_IS_UNREAD = 1 << 4, /* written: it waits in the queue of a Unix socket's peer */
	MESSAGE_IS_RESENT = 1 << 5, /* acked: of data that had to be sent again */
	MESSAGE_IS_TLS = 1 << 6,    /* it begins a record of TLS */
	MESSAGE_IS_OLD = 1 << 7, /* it happened before the trace, in some thread of the process */
};

/* What the kernel answers when asp asks about a socket. The last two are only of TCP. */
enum socket_state {
	SOCKET_IS_OPEN = 1 << 0,
	SOCKET_IS_DRAINED = 1 << 1, /* it has nothing to read */
	SOCKET_HAS_SENT = 1 << 2,   /* more than asp knows of, and all of it has been received */
};

/* Names a socket for as long as it is open. Its address alone is soon used again. */
struct socket_id {
	__u64 address;
	__u64 peer; /* a Unix socket's peer, by address; else both ports */
};

/* Tells apart the goroutines of a process, by the address of their g. */
static inline __u32 goroutine_tag(__u64 g)
{
	return g >> 4;
}

/* A record ends after the last member that it needs. */
struct message {
	__u64 time_ns;
	struct socket_id socket;
	__u32 pid, tid;  /* 0 in an interrupt */
	__u32 goroutine; /* by goroutine_tag(); it means nothing in other programs than Go's */
	/* In which the server's name is unique: a network namespace, or a file's inode. */
	__u32 scope;
	/* TCP's sequence numbers, which are the same at the other end, even behind a NAT. */
	__u32 written, received;
	__u16 port, peer_port;
	__u16 http; /* the method of a request that is read, or the status of a reply */
	__u8 event, transport, flags;
	__u8 name_size;
	bool was_drained; /* arrived: all that came before had been read */
	union {
		struct ip_address peer_address; /* of a client */
		char name[UNIX_NAME_SIZE];      /* the server's, at either end */
	};
	char label[MESSAGE_LABEL_SIZE]; /* a path with no query, or a name as DNS encodes it */
};
