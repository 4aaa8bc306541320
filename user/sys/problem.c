// SPDX-License-Identifier: MIT
#include "sys/problem.h"

#include <errno.h>

#include "sys/oom.h"

int problem_set(struct problem *problem, int err, const char *fmt, ...)
{
	struct problem next;

	text_format_args(next.text, sizeof(next.text), fmt);
	*problem = next;
	return err;
}

int problem_no_memory(struct problem *problem)
{
	return problem_set(problem, -ENOMEM, OOM_MESSAGE);
}
