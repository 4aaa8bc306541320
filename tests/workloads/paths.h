/* SPDX-License-Identifier: MIT */
/* A distinct stack for each number: its bits spell a path of go_left() and go_right(). */
#pragma once

#include "frames.h"

/* The workload defines this. */
static void at_path_end(void);

KEEP static void go_left(long path, int depth);
KEEP static void go_right(long path, int depth);

static inline __attribute__((always_inline)) void follow_path(long path, int depth)
{
	if (!depth)
		at_path_end();
	else if (path & 1)
		go_left(path >> 1, depth - 1);
	else
		go_right(path >> 1, depth - 1);
	NO_TAIL_CALL();
}

static void go_left(long path, int depth)
{
	follow_path(path, depth);
}

static void go_right(long path, int depth)
{
	follow_path(path, depth);
}
