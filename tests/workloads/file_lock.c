// SPDX-License-Identifier: MIT
/*
 * file_lock NAME flock|posix|ofd PATH BYTE: under that name, prints "ready", locks the file or its
 * byte on a line of input, prints "locked", and exits on the next line.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>

static int lock(int fd, const char *type, long byte)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	if (!strcmp(type, "flock"))
		return flock(fd, LOCK_EX);
	return fcntl(fd, strcmp(type, "ofd") ? F_SETLKW : F_OFD_SETLKW, &range);
}

int main(int argc, char **argv)
{
	int fd;

	if (argc != 5)
		errx(2, "usage: file_lock NAME flock|posix|ofd PATH BYTE");
	prctl(PR_SET_NAME, argv[1]);
	setlinebuf(stdout);
	fd = open(argv[3], O_RDWR | O_CREAT, 0600);
	puts("ready");
	getchar();
	if (lock(fd, argv[2], strtol(argv[4], NULL, 10)))
		err(1, "%s", argv[3]);
	puts("locked");
	getchar();
	return 0;
}
