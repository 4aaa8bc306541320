/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.h"
#include "file_calls.h"
#include "file_name.h"
#include "hist_layout.h"
#include "local_rows.h"

#define FILES_PATH_LIMIT 4096
#define FILES_LOCAL_ROWS 16
#define FILES_MAX_PERIOD (1ULL << 32)

enum files_interface {
	VIA_CALL, /* or a page fault */
	VIA_IO_URING,
	VIA_AIO,
	NR_INTERFACES,
};

enum files_weight {
	NO_STACKS,
	WEIGH_TIME,
	WEIGH_BYTES,
};

struct files_config {
	__u32 by;
	__u32 page_size;
	__u32 stacks; /* of enum files_weight */
	__u32 times_all;
	__u32 asp_pid, helper_pid;
};

struct files_key {
	__u32 epoch;
	__u8 op;
	__u8 via : 7;
	__u8 slept : 1; /* for those that count only if they sleep or fail */
	__u16 error;
	__u64 file; /* its file_id() */
	struct task_key task;
};

struct files_sums {
	__u64 count;
	__u64 bytes;
	__u64 blocked_ns;
	__u64 misses;
	__u64 missed_bytes;
};

struct files_row {
	struct task_label label;
	struct files_sums sums;
	struct raw_hist latency;
};

typedef LOCAL_ROWS(struct files_key, struct files_row, FILES_LOCAL_ROWS) files_local;

/* One operation. */
struct files_io {
	struct files_key key;
	struct task_label label;
	struct files_sums sums;
	__s64 latency_ns; /* negative if it was not timed */
	__u64 token;      /* of its stack; 0 if none was taken */
	__u64 weight;     /* that the stack stands for */
};

enum files_record {
	FILES_STACK,
	FILES_EVENT,
	FILES_FIRST_OF_ROW, /* an event, whose name is also that of a new row in the kernel */
};

/* Ends with the last of its names. */
struct files_event {
	__u64 kind;
	struct files_io io;
	FILE_NAME(FILES_PATH_LIMIT) name;
};

/* Followed by a struct stack_sample. The event that has the same token comes later. */
struct files_stack {
	__u64 kind;
	__u64 token;
	struct task_key task;
};
