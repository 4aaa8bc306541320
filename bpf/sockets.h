/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What is known of TCP sockets and Unix listeners: whose they are, and where they listen. */
#pragma once

#include "common.h"

#define MAX_LISTENERS 16384
#define UNIX_NAME_SIZE 108

/* IPv4 addresses are mapped: ::ffff:a.b.c.d. */
struct ip_address {
	__be32 words[4];
};

struct endpoint {
	struct ip_address address;
	__u32 netns;
	__u32 port;
};

/* The process that opened a socket, or was found to hold it. All but uid are 0 if unknown. */
struct owner {
	struct task_key key;
	struct task_label label;
};

/* Which of several processes that hold a socket is named as its owner: the highest. */
enum claim {
	CLAIM_NONE,
	CLAIM_INIT, /* it keeps the listeners of the services that it activates */
	CLAIM_HOLDER,
	CLAIM_TARGET,
};

enum socket_role {
	ROLE_UNKNOWN, /* older than the trace, and not seen since */
	ROLE_CLIENT,  /* or of a listener that asp cannot see */
	ROLE_SERVER,  /* a listener, or a connection made to one */
};

/*
 * Kept on each connection. One that is made to a listener starts with a copy of the listener's.
 * What each packet needs comes first, in the cache line that the lookup has fetched.
 */
struct socket_info {
	/* asp-red's, which saves it a second allocation per connection. */
	__u64 request_ns;
	__u64 answered_sizes;
	__u32 request_seq; /* where the request starts */
	__u32 reply_seq;   /* and where its reply will */
	__u8 exchange;
	__u8 follows_reply;
	__u8 closing;
	__u8 pairing_tries;

	__u32 netns;
	__u32 handovers; /* the machine's count of them that its owner is up to date with */
	__u16 port;      /* the listener's */
	__u8 role;
	__u8 wanted;
	struct owner owner;
	__u64 listener; /* an ID that is never used again, unlike the address */
	__u64 listener_address;
	__u32 scan;        /* in which the claim was made */
	__u32 retransmits; /* asp-tcpretrans's: the socket's own count, when it last looked */
	__u8 knows_retransmits;
	__u8 claim;
	__u8 is_tcp;      /* of a listener */
	__u8 short_lived; /* asp-red's: a client whose owner is grouped by name */
};

enum listener_kind {
	LISTENER_TCP,
	LISTENER_UNIX_STREAM,
	LISTENER_UNIX_SEQPACKET,
};

/* A listener as it is at the end of an interval, or as it closes. */
struct listener_state {
	__u64 id;
	struct owner owner;
	struct endpoint endpoint; /* of a Unix listener, its namespace and unix_endpoint() */
	__u32 ifindex;
	__u32 backlog;
	__u32 somaxconn;
	__u32 depth;
	__u32 drops; /* since it began to listen */
	__u32 epoch; /* in which it closed */
	__u8 kind;
	__u8 closed;
	__u8 wanted;
	__u8 takes_ipv4;
	__u8 takes_ipv6;

	/* The highest that the interval's samples found. */
	__u32 peak_depth;
	__u64 nonempty_ns;

	/* Of a Unix listener. An abstract name starts with a NUL. */
	__u64 inode;
	__u32 name_size;
	char name[UNIX_NAME_SIZE];
};
