// SPDX-License-Identifier: MIT
/*
 * Reads a byte from /dev/zero and writes it back, or only reads one from the file in its argument.
 * An operation is one system call.
 */
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

#include "slices.h"

#define BATCH 32

static int fd;

static unsigned int with_calls(void)
{
	char byte;

	for (int i = 0; i < BATCH; i++) {
		if (read(fd, &byte, 1) != 1 || write(fd, &byte, 1) != 1)
			err(1, "/dev/zero");
	}
	return 2 * BATCH;
}

static unsigned int with_reads(void)
{
	char byte;

	for (int i = 0; i < 2 * BATCH; i++) {
		if (pread(fd, &byte, 1, 0) != 1)
			err(1, "pread");
	}
	return 2 * BATCH;
}

/* The vDSO answers these without entering the kernel. */
static unsigned int without_calls(void)
{
	for (int i = 0; i < 8 * BATCH; i++)
		slice_clock_ns();
	return 2 * BATCH;
}

int main(int argc, char **argv)
{
	fd = argc > 1 ? open(argv[1], O_RDONLY) : open("/dev/zero", O_RDWR);
	if (fd < 0)
		err(1, "open");
	slices_serve(argc > 1 ? with_reads : with_calls, without_calls);
	return 0;
}
