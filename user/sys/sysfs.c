// SPDX-License-Identifier: MIT
#include "sys/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int sysfs_read(struct sysfs_line *line, const char *fmt, ...)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd, err;

	text_format_args(path, sizeof(path), fmt);
	*line->text = '\0';
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	length = read(fd, line->text, sizeof(line->text) - 1);
	err = length < 0 ? -errno : 0;
	close(fd);
	if (length > 0)
		line->text[length - (line->text[length - 1] == '\n')] = '\0';
	return err;
}

bool procfs_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}
