/* SPDX-License-Identifier: MIT */
/* Runs work that another process or a dead file server can block, and gives up on it in time. */
#pragma once

#include <stdint.h>

/*
 * Calls @work(@job) on a thread of the helper (sys/helper.h) and returns its result, which must not
 * be -ETIME. Descriptors that it leaves open are for later work to use and close, not for the
 * caller. One thread calls at a time, and never from @work or @discard.
 *
 * Returns -ETIME once the work has stood still for @patience_ns, or has taken ten times as long
 * in all. @job then belongs to that thread, which calls @discard(@job) if the work ever ends. So
 * @job lives on the heap, and points to nothing that it does not own.
 */
int deadline_run(int (*work)(void *job), void (*discard)(void *job), void *job,
		 uint64_t patience_ns);
