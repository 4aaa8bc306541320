// SPDX-License-Identifier: MIT
#include "stack/proc/target.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "sys/helper.h"
#include "sys/sysfs.h"

#define MAX_KEPT_FD 4096
#define STAT_START_TIME_FIELD 22

int target_open_path(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int target_find(int root, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | flags,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve,
	};
	int fd;

	if (root < 0)
		return root;
	fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	return fd < 0 ? -errno : fd;
}

uint32_t target_fs_type(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) ? 0 : fs.f_type;
}

/* These pass for regular files, but reading one may drain a log or touch a device. */
static bool is_kernel_file(int fd)
{
	uint32_t type = target_fs_type(fd);

	return type == PROC_SUPER_MAGIC || type == SYSFS_MAGIC || type == DEBUGFS_MAGIC ||
	       type == TRACEFS_MAGIC;
}

int target_reopen(int path_fd)
{
	char path[64];
	int fd;

	if (path_fd < 0)
		return path_fd;
	if (is_kernel_file(path_fd))
		return -ENODEV;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	/* Without O_NONBLOCK, the file's owner could hold us up with a lease. */
	fd = target_open_path(path, O_RDONLY | O_NONBLOCK);
	/* A file server can answer with any error, such as one that would end the run. */
	return fd >= 0 || fd == -EACCES || fd == -EPERM ? fd : -EIO;
}

/* The kernel hands out the lowest free number, so a descriptor tells how many are open. */
bool target_may_keep(int fd)
{
	return fd < MAX_KEPT_FD && fd < getdtablesize() / 2;
}

void target_close(int fd)
{
	if (fd >= 0)
		close(fd);
}

static int close_job(void *fd)
{
	close(*(int *)fd);
	return 0;
}

void target_let_go(int fd)
{
	struct helper_job job = HELPER_JOB(close_job, &fd, TARGET_PATIENCE_NS / 10);

	if (fd >= 0)
		helper_run(&job);
}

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
	}
	return file;
}

int target_read_text(pid_t id, const char *name, char *text, size_t size)
{
	return read_and_close(target_open_proc(id, name, O_RDONLY), text, size);
}

int target_read_link(pid_t id, const char *name, char *path, size_t size)
{
	int fd = target_open_proc(id, name, O_PATH | O_NOFOLLOW);
	ssize_t len = fd < 0 ? -1 : readlinkat(fd, "", path, size - 1);

	target_close(fd);
	if (len < 0)
		return -ESRCH;
	path[len] = '\0';
	return 0;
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

	if (target_read_text(pid, "stat", text, sizeof(text)))
		return 0;
	field = strrchr(text, ')'); /* the end of the second field, a name that may hold spaces */
	for (int i = 2; field && i < STAT_START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
	       strtoull(field, NULL, 10) * (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
}
