/* SPDX-License-Identifier: MIT */
/*
 * The names of the processes that asp starts to help it, by which findings leave them out. Each
 * ends in asp's PID, so that no other program has such a name from the start.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define CHILD_HELPER "aid"
#define CHILD_STATFS "fs" /* only in older recordings */

struct child_name {
	char text[16];
};

static inline struct child_name child_name(const char *job, int asp_pid)
{
	struct child_name name;

	snprintf(name.text, sizeof(name.text), "asp-%s-%d", job, asp_pid);
	return name;
}

static inline bool child_is_named(const char *comm, int asp_pid)
{
	return !strncmp(comm, "asp-", strlen("asp-")) &&
	       (!strcmp(comm, child_name(CHILD_HELPER, asp_pid).text) ||
		!strcmp(comm, child_name(CHILD_STATFS, asp_pid).text));
}
