// SPDX-License-Identifier: MIT
/*
 * Direct I/O to a block device, a line of input at a time: "WHAT COUNT [BYTES [OFFSET]]".
 * Answers each with "done FAILURES NANOSECONDS".
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/fs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"
#include "frames.h"

#define DEPTH 32

static char buffer[1 << 20] __attribute__((aligned(65536)));
static aio_context_t context;
static int disk;

/* These return how many of their operations failed. */
static KEEP int read_block(long bytes, long offset)
{
	return pread(disk, buffer, bytes, offset) != bytes;
}

static KEEP int write_block(long bytes, long offset)
{
	return pwrite(disk, buffer, bytes, offset) != bytes;
}

static int write_through(long bytes, long offset)
{
	return pwritev2(disk, &(struct iovec){ buffer, bytes }, 1, offset, RWF_DSYNC) != bytes;
}

static int flush(long bytes, long offset)
{
	return !!fsync(disk);
}

static int discard(long bytes, long offset)
{
	return !!ioctl(disk, BLKDISCARD, (uint64_t[]){ offset, bytes });
}

/* DEPTH reads at once, @step bytes apart. */
static int read_together(long bytes, long offset, long step)
{
	struct iocb requests[DEPTH], *list[DEPTH];
	struct io_event events[DEPTH];
	int failures = 0;

	for (int i = 0; i < DEPTH; i++) {
		requests[i] = (struct iocb){ .aio_fildes = disk,
					     .aio_buf = (uintptr_t)buffer,
					     .aio_nbytes = bytes,
					     .aio_offset = offset + i * step };
		list[i] = &requests[i];
	}
	if (syscall(SYS_io_submit, context, DEPTH, list) != DEPTH ||
	    syscall(SYS_io_getevents, context, DEPTH, DEPTH, events, NULL) != DEPTH)
		err(1, "aio");
	for (int i = 0; i < DEPTH; i++)
		failures += events[i].res != bytes;
	return failures;
}

static int read_overlapping(long bytes, long offset)
{
	return read_together(bytes, offset, 0);
}

static int read_forwards(long bytes, long offset)
{
	return read_together(bytes, offset, bytes);
}

static int read_backwards(long bytes, long offset)
{
	return read_together(bytes, offset + DEPTH * bytes, -bytes);
}

static const struct {
	const char *name;
	int (*run)(long bytes, long offset);
} actions[] = {
	{ "read", read_block },        { "write", write_block },
	{ "fua", write_through },      { "flush", flush },
	{ "discard", discard },        { "overlap", read_overlapping },
	{ "forwards", read_forwards }, { "backwards", read_backwards },
};

static void obey(char *line)
{
	long count = 1, bytes = 4096, offset = 0, failures = 0;
	long *const numbers[] = { &count, &bytes, &offset };
	const char *what = strtok(line, " \n"), *word;
	long long start = read_clock(CLOCK_MONOTONIC);
	size_t action = 0;

	for (int i = 0; i < 3 && (word = strtok(NULL, " \n")); i++)
		*numbers[i] = strtol(word, NULL, 10);
	while (strcmp(actions[action].name, what) != 0) {
		if (++action == sizeof(actions) / sizeof(*actions))
			errx(1, "cannot %s", what);
	}
	while (count--)
		failures += actions[action].run(bytes, offset);
	printf("done %ld %lld\n", failures, read_clock(CLOCK_MONOTONIC) - start);
}

int main(int argc, char **argv)
{
	char line[128];

	disk = argc == 2 ? open(argv[1], O_RDWR | O_DIRECT) : -1;
	if (disk < 0 || syscall(SYS_io_setup, DEPTH, &context))
		err(1, "usage: block_io DEVICE");
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		obey(line);
	return 0;
}
