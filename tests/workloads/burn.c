// SPDX-License-Identifier: MIT
/*
 * Spends CPU time in known places. It prints "ready", waits for a line, does the work, prints
 * "done" with four figures, and waits for end of file. They are the nanoseconds of CPU time, of
 * wall time and of stalls, and the number of times that it left its CPU.
 *
 *   burn split MS     MS of CPU time: three parts under major_part(), one under minor_part()
 *   burn spin N       N turns of spin(), with no system call
 *   burn doze MS      turns of 10 ms under major_part() and 20 ms asleep under doze()
 *   burn kernel MS    reads /dev/zero
 *   burn faults N     touches N new pages: three parts in touch_major(), one in touch_minor()
 *   burn burst N      N processes, one after another, that exec this file as "burn brief"
 *   burn brief MS     MS under brief_life(), at once and in silence
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"
#include "frames.h"

#define MSEC 1000000LL
/* No step between two looks at the clock takes this long, unless the CPU itself stands still. */
#define STEP_MAX_NS (4 * MSEC)

/* An emulated CPU that is not being run is still charged to its thread, but takes no samples. */
static int64_t stalled_ns;

static int64_t cpu_time(void)
{
	static int64_t previous;
	int64_t now = read_clock(CLOCK_THREAD_CPUTIME_ID);

	if (previous && now - previous > STEP_MAX_NS)
		stalled_ns += now - previous - STEP_MAX_NS;
	previous = now;
	return now;
}

static long context_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

static KEEP void spin(long turns)
{
	for (volatile long i = 0; i < turns; i++)
		;
}

static KEEP void major_part(void)
{
	spin(150000);
	NO_TAIL_CALL();
}

static KEEP void minor_part(void)
{
	spin(50000);
	NO_TAIL_CALL();
}

static KEEP void split(long ms)
{
	for (int64_t end = cpu_time() + ms * MSEC; cpu_time() < end + stalled_ns;) {
		major_part();
		minor_part();
	}
}

static KEEP void doze(void)
{
	int64_t end = off_cpu_clock() + 19 * MSEC;

	/* A stall on the way to sleep uses up some of the time. */
	do {
		usleep(20000);
	} while (off_cpu_clock() < end);
	NO_TAIL_CALL();
}

static KEEP void work_and_doze(long ms)
{
	for (; ms > 0; ms -= 30) {
		for (int64_t end = cpu_time() + 10 * MSEC; cpu_time() < end;)
			major_part();
		doze();
	}
}

static KEEP void read_zeros(long ms)
{
	static char buffer[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	for (int64_t end = cpu_time() + ms * MSEC; cpu_time() < end;) {
		if (read(fd, buffer, sizeof(buffer)) < 0)
			exit(1);
	}
	close(fd);
}

static KEEP void touch_major(volatile char *page)
{
	*page = 1;
}

static KEEP void touch_minor(volatile char *page)
{
	*page = 2;
}

static KEEP void touch_pages(long count)
{
	long size = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 4 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++) {
		(i % 4 ? touch_major : touch_minor)(pages + i % 4 * size);
		if (i % 4 == 3)
			madvise(pages, 4 * size, MADV_DONTNEED);
	}
}

static KEEP void brief_life(long ms)
{
	for (int64_t end = cpu_time() + ms * MSEC; cpu_time() < end;)
		spin(100000);
}

static KEEP void burst(long count)
{
	while (count--) {
		if (!fork())
			_exit(execl("/proc/self/exe", "burn", "brief", "20", NULL));
		wait(NULL);
	}
}

static const struct {
	const char *name;
	void (*run)(long amount);
} modes[] = {
	{ "split", split },        { "doze", work_and_doze }, { "kernel", read_zeros },
	{ "faults", touch_pages }, { "burst", burst },        { "spin", spin },
};

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	if (!strcmp(argv[1], "brief")) {
		brief_life(atol(argv[2]));
		return 0;
	}
	setlinebuf(stdout);
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++) {
		int64_t cpu_ns, wall_ns;
		long switches;

		if (strcmp(argv[1], modes[i].name) != 0)
			continue;
		/* So that its code, which memory reclaim may drop, adds no faults to the count. */
		if (modes[i].run == touch_pages)
			mlockall(MCL_CURRENT);
		puts("ready");
		getchar();
		switches = context_switches();
		cpu_ns = cpu_time();
		wall_ns = read_clock(CLOCK_MONOTONIC);
		modes[i].run(atol(argv[2]));
		cpu_ns = cpu_time() - cpu_ns;
		printf("done %ld %ld %ld %ld\n", cpu_ns, read_clock(CLOCK_MONOTONIC) - wall_ns,
		       stalled_ns, context_switches() - switches);
		while (getchar() != EOF)
			;
		return 0;
	}
	return 2;
}
