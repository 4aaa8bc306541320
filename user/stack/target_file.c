// SPDX-License-Identifier: MIT
#include "stack/target_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "sys/deadline.h"

#define MAX_KEPT_FD 4096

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
	int *job = fd < 0 ? NULL : malloc(sizeof(*job));

	if (!job)
		return;
	*job = fd;
	if (deadline_run(close_job, free, job, TARGET_PATIENCE_NS / 10) != -ETIME)
		free(job);
}
