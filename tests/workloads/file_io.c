// SPDX-License-Identifier: MIT
/* After a line of input, uses each file in its arguments in one known way. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "uring.h"

#define PAGES 16

#define STEP static __attribute__((noinline)) void

static char buffer[65536];

static long must(long result)
{
	if (result < 0)
		err(1, "a call failed");
	return result;
}

static int open_file(const char *path, int flags)
{
	return (int)must(open(path, flags, 0644));
}

STEP append_log(const char *path)
{
	int fd = open_file(path, O_WRONLY | O_CREAT);

	for (int i = 1; i <= 600; i++) {
		must(write(fd, buffer, 100));
		if (i % 200 == 0)
			must(fdatasync(fd));
	}
	close(fd);
}

/* Each page twice, with no read-ahead. */
STEP read_pages(const char *path)
{
	int fd = open_file(path, O_RDONLY);

	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (long i = 0; i < 2L * PAGES; i++)
		must(pread(fd, buffer, 1000, i % PAGES * getpagesize()));
	close(fd);
}

STEP scan_file(const char *path)
{
	int fd = open_file(path, O_RDONLY);

	while (must(read(fd, buffer, sizeof(buffer))))
		;
	close(fd);
}

STEP touch_pages(const char *path)
{
	long size = (long)PAGES * getpagesize();
	int fd = open_file(path, O_RDONLY);
	char *pages = (char *)must((long)mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0));

	madvise(pages, size, MADV_RANDOM);
	for (long at = 0; at < size; at += getpagesize())
		*(volatile char *)buffer = pages[at];
	munmap(pages, size);
	close(fd);
}

STEP sync_mapping(const char *path)
{
	int fd = open_file(path, O_RDWR | O_CREAT);
	char *page = (char *)must((long)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0));

	must(msync(page, 1, MS_SYNC));
	close(fd);
}

STEP use_uring(const char *path)
{
	static const __u8 opcodes[] = { IORING_OP_WRITE, IORING_OP_FSYNC, IORING_OP_READ };
	int fd = open_file(path, O_RDWR | O_CREAT);

	/* The read asks for more than there is. */
	for (int i = 0; i < 3; i++)
		must(uring_run((struct io_uring_sqe){ .opcode = opcodes[i],
						      .fd = fd,
						      .addr = i == 1 ? 0 : (long)buffer,
						      .len = i == 1 ? 0 : 3000 + i }));
	close(fd);
}

STEP use_aio(const char *path)
{
	struct iovec parts[] = { { buffer, 200 }, { buffer, 300 } };
	int fd = open_file(path, O_RDWR | O_CREAT);
	struct iocb *requests[] = {
		&(struct iocb){ .aio_lio_opcode = IOCB_CMD_PWRITE,
				.aio_fildes = fd,
				.aio_buf = (long)buffer,
				.aio_nbytes = 700 },
		&(struct iocb){ .aio_lio_opcode = IOCB_CMD_PREADV,
				.aio_fildes = fd,
				.aio_buf = (long)parts,
				.aio_nbytes = 2 },
	};
	aio_context_t context = 0;

	must(syscall(SYS_io_setup, 2, &context));
	must(syscall(SYS_io_submit, context, 2, requests));
	close(fd);
}

/* 50 bytes from "log" by each of two calls. */
STEP copy_log(const char *path)
{
	int from = open_file("log", O_RDONLY), to = open_file(path, O_WRONLY | O_CREAT);

	must(sendfile(to, from, NULL, 50));
	must(copy_file_range(from, NULL, to, NULL, 50, 0));
	close(from);
	close(to);
}

STEP look_for(const char *path)
{
	for (int i = 0; i < 20; i++) {
		if (open(path, O_RDONLY) >= 0 || !access(path, F_OK))
			errx(1, "%s exists", path);
	}
}

/* usage: file_io [STEP PATH]... */
int main(int argc, char **argv)
{
#define NAMED(step)         \
	{                   \
#step, step \
	}
	static const struct {
		const char *name;
		void (*run)(const char *path);
	} steps[] = {
		NAMED(append_log),  NAMED(read_pages),   NAMED(scan_file),
		NAMED(touch_pages), NAMED(sync_mapping), NAMED(use_uring),
		NAMED(use_aio),     NAMED(copy_log),     NAMED(look_for),
	};

	setlinebuf(stdout);
	puts("ready");
	getchar();
	for (int arg = 1; arg + 1 < argc; arg += 2) {
		for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
			if (!strcmp(argv[arg], steps[i].name))
				steps[i].run(argv[arg + 1]);
		}
	}
	puts("done");
	getchar();
	return 0;
}
