/* SPDX-License-Identifier: MIT */
/*
 * A child process that shares asp's memory but none of its descriptors, for threads that may never
 * end. Once a FUSE server has read a request, not even SIGKILL ends the wait for its answer. With
 * such a thread of its own, asp could neither exit, nor close its output, nor detach its probes.
 *
 * A descriptor opened in the helper means nothing outside it, and the other way round.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Has the helper's first thread call @errand(@arg), which must not block, and returns its result.
 * The first call starts the helper, which ends with asp. One thread calls at a time.
 */
int helper_call(int (*errand)(void *arg), void *arg);

/* A thread of the helper sleeps until it is woken, or for less. A wake-up before that is kept. */
void helper_sleep(void);
void helper_wake(pid_t tid);

/* The CPU time of the helper's threads, which asp's own clock leaves out. */
uint64_t helper_cpu_ns(void);
