// SPDX-License-Identifier: MIT
/*
 * working_set KIND RESIDENT_MIB TOUCHED_MIB [STRIDE_KIB [PROCESSES]]: makes that much memory
 * resident and prints "ready". For each line that it reads, every process touches a byte at each
 * stride of the first TOUCHED_MIB, and it prints "touched". After the line "spin" it never stops.
 * KIND is anon, huge, shared or the path of a file to make.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB (1L << 20)
#define HUGE_PAGE (2 * MIB)

static char *map(const char *kind, long size)
{
	int flags = strcmp(kind, "shared") ? MAP_PRIVATE : MAP_SHARED, fd = -1;
	char *memory;

	if (*kind == '/') {
		fd = open(kind, O_RDWR | O_CREAT, 0600);
		if (fd < 0 || ftruncate(fd, size + HUGE_PAGE))
			err(1, "%s", kind);
	}
	memory = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
		      fd < 0 ? flags | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	memory += -(uintptr_t)memory % HUGE_PAGE;
	madvise(memory, size, strcmp(kind, "huge") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
	if (madvise(memory, size, fd < 0 ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		err(1, "madvise");
	/* Some machines reclaim files although they have memory to spare. */
	if (fd >= 0 && mlock(memory, size))
		err(1, "mlock");
	return memory;
}

static void touch(const volatile char *memory, long size, long stride)
{
	for (long at = 0; at < size; at += stride)
		(void)memory[at];
}

struct worker {
	int orders[2], answers[2];
};

static void start_worker(struct worker *worker, char *memory, long resident, long touched,
			 long stride)
{
	char byte = 0;

	if (pipe(worker->orders) || pipe(worker->answers))
		err(1, "pipe");
	if (fork())
		return;
	close(worker->orders[1]);
	madvise(memory, resident, MADV_POPULATE_READ);
	while (write(worker->answers[1], &byte, 1) == 1 && read(worker->orders[0], &byte, 1) == 1)
		touch(memory, touched, stride);
	_exit(0);
}

static void await(const struct worker *workers, long nr, const char *message)
{
	char byte;

	for (long i = 0; i < nr; i++) {
		if (read(workers[i].answers[0], &byte, 1) != 1)
			errx(1, "a worker has gone");
	}
	puts(message);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	long resident, touched, stride, nr_workers;
	struct worker workers[16];
	char line[32], *memory;

	if (argc < 4)
		errx(2,
		     "usage: working_set KIND RESIDENT_MIB TOUCHED_MIB [STRIDE_KIB [PROCESSES]]");
	resident = strtol(argv[2], NULL, 10) * MIB;
	touched = strtol(argv[3], NULL, 10) * MIB;
	stride = argc > 4 ? strtol(argv[4], NULL, 10) * 1024 : 4096;
	nr_workers = argc > 5 ? (strtol(argv[5], NULL, 10) - 1) % 16 : 0;
	memory = map(argv[1], resident);
	for (long i = 0; i < nr_workers; i++)
		start_worker(&workers[i], memory, resident, touched, stride);
	await(workers, nr_workers, "ready");
	while (fgets(line, sizeof(line), stdin)) {
		for (long i = 0; i < nr_workers; i++) {
			if (write(workers[i].orders[1], "", 1) != 1)
				err(1, "write");
		}
		touch(memory, touched, stride);
		await(workers, nr_workers, "touched");
		while (!strcmp(line, "spin\n"))
			touch(memory, touched, stride);
	}
	return 0;
}
