/* SPDX-License-Identifier: MIT */
/* The reasons of waits, as tables name them. */
#pragma once

#include <linux/types.h>
#include <string.h>

#include "sched_wait.h"

/* NULL for WAIT_UNKNOWN. */
static inline const char *wait_reason_name(enum wait_reason reason)
{
	static const char *const names[NR_WAIT_REASONS] = {
		[WAIT_PREEMPTED] = "preempted", [WAIT_LOCK] = "lock",
		[WAIT_DISK] = "disk",           [WAIT_PAGE_IN] = "page_in",
		[WAIT_SWAP] = "swap",           [WAIT_MOUNT] = "mount",
		[WAIT_NETWORK] = "network",     [WAIT_PIPE] = "pipe",
		[WAIT_POLL] = "poll",           [WAIT_ACCEPT] = "accept",
		[WAIT_TIMER] = "timer",         [WAIT_CONDITION] = "condition",
		[WAIT_EVENT] = "event",         [WAIT_STOPPED] = "stopped",
		[WAIT_TRACED] = "traced",       [WAIT_FROZEN] = "frozen",
		[WAIT_HALTED] = "halted",       [WAIT_OTHER] = "other",
	};

	return names[reason];
}

/* @name may be NULL. One that a later version has added is WAIT_OTHER. */
static inline enum wait_reason wait_reason_named(const char *name)
{
	enum wait_reason reason = WAIT_UNKNOWN + 1;

	if (!name)
		return WAIT_UNKNOWN;
	while (reason < WAIT_OTHER && strcmp(name, wait_reason_name(reason)) != 0)
		reason++;
	return reason;
}
