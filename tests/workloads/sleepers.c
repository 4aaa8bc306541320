// SPDX-License-Identifier: MIT
/* sleepers N RESTLESS: N processes that sleep, of which RESTLESS wake ten times a second. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	long nr, restless;

	if (argc != 3)
		return 2;
	nr = strtol(argv[1], NULL, 10);
	restless = strtol(argv[2], NULL, 10);
	for (long i = 0; i < nr; i++) {
		pid_t pid = fork();

		if (pid < 0)
			return 1;
		if (pid)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			usleep(i < restless ? 100000 : UINT_MAX);
	}
	puts("ready");
	fflush(stdout);
	return pause();
}
