// SPDX-License-Identifier: MIT
#include "stack/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/sysfs.h"

#define STAT_START_TIME_FIELD 22

/* Reads the start of a file as a string, and closes it. */
static int read_and_close(int fd, char *text, size_t size)
{
	ssize_t len;

	if (fd < 0)
		return fd;
	len = read(fd, text, size - 1);
	close(fd);
	if (len < 0)
		return -ESRCH;
	text[len] = '\0';
	return 0;
}

/* The number of a process in /proc, which a pidfd tells. Only leaders have one. */
static pid_t proc_number(pid_t id)
{
	char text[512] = "", path[64], *field;
	int pidfd, err;

	if (procfs_is_ours())
		return id;
	pidfd = syscall(SYS_pidfd_open, id, 0);
	if (pidfd < 0)
		return 0;
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	err = read_and_close(target_open_path(path, O_RDONLY), text, sizeof(text));
	close(pidfd);
	field = err ? NULL : strstr(text, "\nPid:");
	return field ? strtol(field + strlen("\nPid:"), NULL, 10) : 0;
}

int target_open_proc(pid_t id, const char *name, int flags)
{
	char path[128];

	id = id > 0 ? proc_number(id) : 0;
	if (id <= 0)
		return -ENOENT;
	snprintf(path, sizeof(path), "/proc/%d/%s", id, name);
	return target_open_path(path, flags);
}

FILE *target_read_proc(pid_t id, const char *name)
{
	int fd = target_open_proc(id, name, O_RDONLY);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file) {
		target_close(fd);
		errno = fd < 0 ? -fd : ENOMEM;
		return NULL;
	}
	/* A read that is stuck must hold no lock: since glibc 2.38, exit() takes every stream's. */
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	return file;
}

int target_open_link(const struct target_ids *ids, const char *name)
{
	int fd = target_open_proc(ids->pid, name, O_PATH);

	if (fd < 0 && ids->tid && ids->tid != ids->pid)
		fd = target_open_proc(ids->tid, name, O_PATH);
	return fd;
}

uint64_t target_start_time(pid_t pid)
{
	char text[1024], *field;

	if (read_and_close(target_open_proc(pid, "stat", O_RDONLY), text, sizeof(text)))
		return 0;
	field = strrchr(text, ')'); /* the end of the second field, a name that may hold spaces */
	for (int i = 2; field && i < STAT_START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
	       strtoull(field, NULL, 10) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
}
