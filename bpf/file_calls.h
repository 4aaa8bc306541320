/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The system calls that work on files. user/sys/file_use.c has the table. */
#pragma once

#define NR_FILE_CALLS 512

enum file_op {
	FILE_NO_OP,
	FILE_READ,
	FILE_WRITE,
	FILE_SYNC,
	FILE_FAULT,
	/* These are of interest only when they sleep or fail. */
	FILE_OPEN,
	FILE_STAT,
	FILE_LOCK,
	FILE_RESIZE,
	FILE_RENAME,
	FILE_UNLINK,
	NR_FILE_OPS,
};

/* How its arguments say which file it is. */
enum file_args {
	ARGS_FD,
	ARGS_FCNTL,    /* the same, but only some commands count */
	ARGS_SENDFILE, /* to, from */
	ARGS_SPLICE,   /* from, offset, to */
	ARGS_NAME,
	ARGS_FD_AND_NAME,
	ARGS_ADDRESS,
	ARGS_IOCBS,
};

struct file_call {
	__u8 op;
	__u8 args;
	__u8 has_size; /* in its third argument */
	__u8 unused;
};

struct file_calls {
	struct file_call by_number[NR_FILE_CALLS];
};
