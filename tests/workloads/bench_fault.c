// SPDX-License-Identifier: MIT
/* Touches new pages and gives them back. An operation is one page fault. */
#include <err.h>
#include <sys/mman.h>
#include <unistd.h>

#include "slices.h"

#define BATCH 256

static char *memory;
static long page_size;

static unsigned int with_faults(void)
{
	for (int i = 0; i < BATCH; i++)
		((volatile char *)memory)[i * page_size] = 1;
	if (madvise(memory, BATCH * page_size, MADV_DONTNEED))
		err(1, "madvise");
	return BATCH;
}

static unsigned int without_faults(void)
{
	for (int i = 0; i < 4 * BATCH; i++)
		slice_clock_ns();
	return BATCH;
}

int main(void)
{
	page_size = getpagesize();
	memory = mmap(NULL, BATCH * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		      -1, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	slices_serve(with_faults, without_faults);
	return 0;
}
