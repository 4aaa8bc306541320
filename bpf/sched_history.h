/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What the history view of the scheduler probe tells user space. */
#pragma once

#include "common.h"
#include "sched_wait.h"

enum wait_flags {
	WAIT_IS_FIRST = 1 << 0,      /* of a new thread, whose waker is its parent */
	WAIT_IN_EVENT_LOOP = 1 << 1, /* in epoll or io_uring */
	WAIT_FOLLOWS_LOST = 1 << 2,  /* the record of the thread's wait before found no room */
};

struct wait_record {
	__u32 kind;
	__u32 pid;
	struct wait wait;
	__u64 throttled_ns;
	__u64 file;      /* the key in wait_files of the file that it waited for, or 0 */
	__u32 other_tid; /* had the CPU last; or while the wait lasts, holds the lock */
	__u32 flags;
	struct task_label label, process;
};
