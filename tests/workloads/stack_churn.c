// SPDX-License-Identifier: MIT
/*
 * stack_churn DIR EXECS_PER_SECOND: no process, program or stack is seen twice. Every tenth exec
 * is of a new copy of this file in DIR. Prints "execs N" after each hundred.
 * stack_churn stacks: just the stacks, in one process, printing "stacks N" after each thousand.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "frames.h"

#define DEPTH 40
#define EXECS_PER_COPY 10

static void left(unsigned long path, int depth);
static void right(unsigned long path, int depth);

/* NOLINTBEGIN(misc-no-recursion) */
static KEEP void descend(unsigned long path, int depth)
{
	if (depth)
		(path & 1 ? left : right)(path >> 1, depth - 1);
	else
		UNTIL_SLEPT(usleep(20));
	NO_TAIL_CALL();
}

static KEEP void left(unsigned long path, int depth)
{
	descend(path, depth);
	NO_TAIL_CALL();
}

static KEEP void right(unsigned long path, int depth)
{
	descend(path, depth);
	NO_TAIL_CALL();
}
/* NOLINTEND(misc-no-recursion) */

static void copy_self(const char *path)
{
	int from = open("/proc/self/exe", O_RDONLY), to = creat(path, 0755);

	if (sendfile(to, from, NULL, INT_MAX) <= 0)
		exit(1);
	close(from);
	close(to);
}

static void wait_for_turn(struct timespec *due, long per_second)
{
	long ns = due->tv_nsec + 1000000000 / per_second;

	*due = (struct timespec){ due->tv_sec + ns / 1000000000, ns % 1000000000 };
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, due, NULL);
}

static void descend_for_ever(void)
{
	for (long nr = 0;; nr++) {
		if (nr % 1000 == 0)
			dprintf(STDOUT_FILENO, "stacks %ld\n", nr);
		descend(nr, DEPTH);
	}
}

int main(int argc, char **argv)
{
	char path[PATH_MAX] = "";
	struct timespec due;

	if (argc == 2)
		descend_for_ever();
	if (argc < 3) {
		descend(getpid(), DEPTH);
		return 0;
	}
	clock_gettime(CLOCK_MONOTONIC, &due);
	for (long nr = 0;; nr++) {
		if (nr % EXECS_PER_COPY == 0) {
			while (wait(NULL) > 0)
				;
			unlink(path);
			snprintf(path, sizeof(path), "%s/program-%ld", argv[1], nr);
			copy_self(path);
		}
		if (nr % 100 == 0)
			dprintf(STDOUT_FILENO, "execs %ld\n", nr);
		if (!fork())
			_exit(execl(path, path, NULL));
		wait_for_turn(&due, strtol(argv[2], NULL, 10));
	}
}
