// SPDX-License-Identifier: MIT
/*
 * growing: prints "ready". For each line that it reads, it adds to its resident memory in that way,
 * and prints "done".
 *
 *   pages     48 MiB under take_much() and 16 MiB under take_little(), in turns of 32 pages
 *   huge      32 MiB under take_huge(), in huge pages if the kernel has them
 *   populate  16 MiB under take_at_once(), which makes no page fault of its own
 *   others    32 MiB of shared memory, and reads as much of the zero page
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frames.h"

#define MIB (1L << 20)
#define HUGE_PAGE (2 * MIB)

static long page_size;

static char *map(long size, int flags, int advice)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, advice);
	return memory;
}

static inline __attribute__((always_inline)) char *touch(char *memory, long pages)
{
	for (; pages--; memory += page_size)
		*(volatile char *)memory = 1;
	return memory;
}

static KEEP char *take_much(char *memory)
{
	return touch(memory, 24);
}

static KEEP char *take_little(char *memory)
{
	return touch(memory, 8);
}

static KEEP void take_huge(void)
{
	char *memory = map(32 * MIB + HUGE_PAGE, MAP_PRIVATE, MADV_HUGEPAGE);

	touch(memory + -(uintptr_t)memory % HUGE_PAGE, 32 * MIB / page_size);
}

static KEEP void take_at_once(void)
{
	map(16 * MIB, MAP_PRIVATE | MAP_POPULATE, MADV_NORMAL);
}

static void take_others(void)
{
	const volatile char *zeros = map(32 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

	touch(map(32 * MIB, MAP_SHARED, MADV_NORMAL), 32 * MIB / page_size);
	for (long at = 0; at < 32 * MIB; at += page_size)
		(void)zeros[at];
}

static void take_pages(void)
{
	char *memory = map(64 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE), *end = memory + 64 * MIB;

	while (memory < end)
		memory = take_little(take_much(memory));
}

int main(void)
{
	char line[32];

	page_size = getpagesize();
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "pages\n"))
			take_pages();
		else if (!strcmp(line, "huge\n"))
			take_huge();
		else if (!strcmp(line, "populate\n"))
			take_at_once();
		else
			take_others();
		puts("done");
	}
	return 0;
}
