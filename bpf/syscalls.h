/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.h"
#include "hist_layout.h"
#include "local_rows.h"

/* A call is its number, plus CALL_COMPAT if it is 32-bit. Absurd numbers share CALL_OTHER. */
#define CALL_OTHER 1023
#define CALL_COMPAT 1024
#define NR_CALLS 2048

#define MAX_ERRNO 4095
/* In place of an errno, for a call that never returned. */
#define OUTCOME_UNFINISHED (MAX_ERRNO + 1)

#define SYSCALLS_LOCAL_ROWS 16

enum call_trait {
	CALL_LISTED = 1 << 0, /* by --syscall */
	CALL_EXECS = 1 << 1,
	CALL_EXITS = 1 << 2,
	CALL_MOVES_BYTES = 1 << 3,
};

struct syscalls_config {
	__u32 by;
	__u32 only_errno;
	bool only_failures;
	bool only_listed;
};

struct syscalls_key {
	__u32 epoch;
	__u16 call;
	__u16 outcome; /* 0, an errno, or OUTCOME_UNFINISHED */
	struct task_key task;
};

struct syscalls_row {
	struct task_label label;
	__u64 untimed;
	__u64 returned; /* the sum of the return values, which for a read or write is bytes */
	struct raw_hist latency;
};

typedef LOCAL_ROWS(struct syscalls_key, struct syscalls_row, SYSCALLS_LOCAL_ROWS) syscalls_local;

/* One call, for when there is no room for a row or the call is still going on. */
struct syscalls_call {
	struct syscalls_key key;
	struct task_label label;
	__s64 latency_ns; /* negative if its entry was not seen */
	__u64 returned;
};
