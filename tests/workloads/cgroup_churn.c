// SPDX-License-Identifier: MIT
/*
 * "cgroup_churn DIR": for each number read, makes that many cgroups under DIR, one after another,
 * sleeps in each and removes it. Some get a new process too. Then it prints "done".
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CGROUPS_PER_PROCESS 10

static void enter(const char *dir)
{
	int fd = chdir(dir) ? -1 : open("cgroup.procs", O_WRONLY);

	if (fd < 0 || write(fd, "0", 1) != 1 || close(fd))
		err(1, "%s", dir);
}

static void come_and_go(const char *parent, long serial)
{
	char dir[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s/%0250ld", parent, serial);
	if (mkdir(dir, 0755))
		err(1, "%s", dir);
	enter(dir);
	if (serial % CGROUPS_PER_PROCESS == 0 && !fork())
		_exit(0);
	wait(NULL);
	usleep(20);
	enter(parent);
	if (rmdir(dir))
		err(1, "%s", dir);
}

int main(int argc, char **argv)
{
	long serial = 0;
	char line[32];

	while (argc == 2 && fgets(line, sizeof(line), stdin)) {
		for (long left = strtol(line, NULL, 10); left > 0; left--)
			come_and_go(argv[1], serial++);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
