/* SPDX-License-Identifier: MIT */
/* The line that goes with an errno, from code that has no session to tell. */
#pragma once

#include "util.h"

struct problem {
	char text[400];
};

/* Returns @err. The arguments may include the text so far. */
int problem_set(struct problem *problem, int err, const char *fmt, ...) PRINTF_LIKE(3, 4);
/* Returns -ENOMEM. */
int problem_no_memory(struct problem *problem);
