// SPDX-License-Identifier: MIT
#include "sys/problem.h"

int problem_set(struct problem *problem, int err, const char *fmt, ...)
{
	struct problem next;

	text_format_args(next.text, sizeof(next.text), fmt);
	*problem = next;
	return err;
}
