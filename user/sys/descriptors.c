// SPDX-License-Identifier: MIT
#include "sys/descriptors.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define EXPECTED_DESCRIPTORS 8192

/* A descriptor per CPU and event soon passes the usual soft limit of 1,024. */
void descriptors_make_room(void)
{
	struct rlimit limit;
	int low, high;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	low = open("/", O_PATH | O_CLOEXEC);
	if (low < 0)
		return;
	high = fcntl(low, F_DUPFD_CLOEXEC, (int)MIN(limit.rlim_cur, EXPECTED_DESCRIPTORS) - 1);
	if (high >= 0)
		close(high);
	close(low);
}
