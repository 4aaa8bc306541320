/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "hist_layout.h"
#include "local_rows.h"
#include "sockets.h"

/* A row has this many tallies at most, so that its CPUs seldom write to the same one. */
#define SERVICE_SHARDS 16
#define ROW_SHARDS 4

enum request_error {
	ERROR_RESET,
	ERROR_TIMEOUT,
	ERROR_UNANSWERED,
	ERROR_LISTEN_DROP, /* taken from the listener by user space */
	ERROR_HTTP_5XX,
	ERROR_REFUSED,
	ERROR_UNREACHABLE,
	ERROR_DNS_FAILURE,
	NR_REQUEST_ERRORS,
};

struct request_tally {
	__s64 requests; /* a goodbye is taken back, perhaps in another shard */
	__u64 goodbyes;
	__u64 described;
	struct raw_hist duration_ns;
	__u64 errors[NR_REQUEST_ERRORS];
	__u64 nxdomain;
	struct owner owner;
};

/* Of a TCP service. It is short, since each packet of a busy server needs it. */
struct __attribute__((aligned(8))) service_key {
	__u32 epoch;
	__u32 netns;
	__u32 pid; /* only with --by */
	__u16 port;
	__u16 shard;
};

typedef LOCAL_ROWS(struct service_key, struct request_tally, 8) service_rows;

enum row_kind {
	ROW_UNIX_SERVICE,
	ROW_UNIX_CALL,
	ROW_TCP_CALL,
	ROW_DNS_CALL,
};

/* Of every other row. */
struct row_key {
	__u32 epoch;
	__u16 kind;
	__u16 shard;
	struct task_key task; /* the caller, or the owner of a service */
	/* As that task sees it. For a Unix socket, the address is a key to unix_paths. */
	struct endpoint server;
};

struct callee_key {
	struct endpoint server;
	__u32 kind;
};

struct unix_path {
	char name[UNIX_NAME_SIZE] __attribute__((aligned(8)));
	__u32 size;
};
