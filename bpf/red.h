/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "hist_layout.h"
#include "local_rows.h"
#include "sockets.h"

/* A service has this many tallies at most, so that its CPUs seldom write to the same one. */
#define SERVICE_SHARDS 16

enum service_error {
	ERROR_RESET,
	ERROR_TIMEOUT,
	ERROR_UNANSWERED,
	ERROR_LISTEN_DROP, /* taken from the listener by user space */
	NR_SERVICE_ERRORS,
};

struct __attribute__((aligned(8))) service_key {
	__u32 epoch;
	__u32 netns;
	__u32 pid; /* only with --by */
	__u16 port;
	__u16 shard;
};

struct service_tally {
	__u64 requests;
	__u64 described;
	struct raw_hist duration_ns;
	__u64 errors[NR_SERVICE_ERRORS];
	struct owner owner;
};

typedef LOCAL_ROWS(struct service_key, struct service_tally, 8) service_rows;
