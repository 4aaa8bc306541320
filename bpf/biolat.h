/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "common.h"
#include "hist_layout.h"
#include "stack.h"

#define DISK_NAME_SIZE 32
#define BIOLAT_MAX_PATTERNS 4

/* As many rows as fit in the 32 KiB that a per-CPU value may have. */
#define BIOLAT_LOCAL_ROWS 8

enum biolat_op {
	BIOLAT_READ,
	BIOLAT_WRITE,
	BIOLAT_FLUSH,
	BIOLAT_DISCARD,
	BIOLAT_OTHER,
	NR_BIOLAT_OPS,
};

union disk_name {
	char text[DISK_NAME_SIZE];
	__u32 words[DISK_NAME_SIZE / 4];
};

/* The mask also hides the stray bytes that SCSI leaves after a name. */
struct disk_pattern {
	union disk_name name;
	union disk_name mask;
};

struct biolat_config {
	struct disk_pattern patterns[BIOLAT_MAX_PATTERNS];
	__u32 nr_patterns; /* 0 for every disk */
	__u64 slower_ns;
	__u32 flush_seq_flag; /* RQF_FLUSH_SEQ */
	__u32 io_stat_flag;   /* RQF_IO_STAT */
	__u32 by;             /* the task fields that split rows */
	__u32 slot_mask;
	bool list_slow;
	bool with_total;
	bool with_owners;
	bool with_stacks;
};

struct biolat_key {
	__u32 epoch;
	__u32 dev;
	__u32 op;
	__u32 has_task;
	struct task_key task;
};

struct biolat_row {
	union disk_name disk;
	struct task_label label;
	__u64 requests;
	__u64 bytes;
	__u64 errors;
	struct raw_hist queue;
	struct raw_hist device;
	struct raw_hist total;
};

/* The first pairs of disk and operation that a CPU meets in an epoch. */
struct biolat_local {
	__u64 ids[BIOLAT_LOCAL_ROWS]; /* the device above the operation plus one; 0 if free */
	struct biolat_row rows[BIOLAT_LOCAL_ROWS];
};

/* One finished request. A time that is not known is negative. */
struct biolat_request {
	__u64 ended_ns;
	__s64 queue_ns;
	__s64 device_ns;
	__u64 sector;
	__u32 bytes;
	__u8 op;
	bool failed;
};

/* A request whose row found no room. */
struct biolat_overflow {
	struct biolat_key key;
	struct biolat_request request;
	union disk_name disk;
	struct task_label label;
};

struct biolat_event {
	struct biolat_request request;
	union disk_name disk;
	struct task_label label;
	__u32 pid;
};

/* Followed by a struct stack_sample. */
struct biolat_stack {
	struct task_key task;
	union disk_name disk;
	__u32 op;
	__u32 weight; /* how many requests it stands for */
};
