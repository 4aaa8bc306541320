// SPDX-License-Identifier: MIT
/*
 * A PMU to preload. Each of its events is a real dummy event, whose times are the kernel's and
 * whose count is a fixed rate over the time that it ran.
 *
 * FAKE_PMU_EVENTS    a file of "TYPE CONFIG KERNEL_ONLY CPU RATE" lines; CPU -1 is any
 * FAKE_PMU_COUNTERS  a larger group opens, and never runs
 * FAKE_PMU_SHARE     of the time that each group runs, unless it is pinned
 * FAKE_PMU_NS        if set, how long every group was enabled, whatever the kernel says
 * FAKE_PMU_SKEW      if set, each group sees another phase of the program: only ratios within a
 *                    group come out right
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FDS 4096
#define MAX_MEMBERS 32
#define INTEL_SLOTS 0x400

static struct group {
	size_t size; /* 0 if the descriptor leads no fake group */
	bool pinned;
	bool read_alone; /* as a count and its running time */
	uint64_t config;
	double rates[MAX_MEMBERS];
} groups[MAX_FDS];

static double setting(const char *name, double otherwise)
{
	const char *text = getenv(name);

	return text ? strtod(text, NULL) : otherwise;
}

/* Negative for an event that does not exist. */
static double rate_of(const struct perf_event_attr *attr, long cpu)
{
	FILE *file = fopen(getenv("FAKE_PMU_EVENTS") ?: "", "re");
	double rate = -1;
	char line[256];

	while (file && rate < 0 && fgets(line, sizeof(line), file)) {
		char *at = line;
		long own_cpu;

		if (strtoul(at, &at, 0) != attr->type || strtoull(at, &at, 0) != attr->config ||
		    strtoul(at, &at, 0) != attr->exclude_user)
			continue;
		own_cpu = strtol(at, &at, 0);
		if (own_cpu == -1 || cpu == -1 || own_cpu == cpu)
			rate = strtod(at, NULL);
	}
	if (file)
		fclose(file);
	return rate;
}

static bool needs_slots(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_RAW && (attr->config & ~0x700ULL) == 0x8000;
}

static long open_fake(long (*real)(long, ...), const long *args)
{
	struct perf_event_attr attr = *(struct perf_event_attr *)args[0]; // NOLINT
	double rate = rate_of(&attr, (int)args[2]);
	int leader = (int)args[3];
	uint64_t config = attr.config;
	long fd;

	errno = rate < 0 ? ENOENT : EINVAL;
	if (rate < 0 ||
	    (needs_slots(&attr) && (leader < 0 || groups[leader].config != INTEL_SLOTS)))
		return -1;
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.config1 = attr.config2 = 0;
	fd = real(SYS_perf_event_open, &attr, args[1], args[2], args[3], args[4]);
	if (fd < 0)
		return fd;
	if (leader < 0) {
		leader = (int)fd;
		groups[leader] = (struct group){
			.pinned = attr.pinned,
			.read_alone = !(attr.read_format & PERF_FORMAT_GROUP),
			.config = config,
		};
	}
	groups[leader].rates[groups[leader].size++] = rate;
	return fd;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	long args[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open &&
	    ((struct perf_event_attr *)args[0])->type != PERF_TYPE_SOFTWARE) // NOLINT
		return open_fake(real, args);
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t (*real)(int, void *, size_t) = dlsym(RTLD_NEXT, "read");
	ssize_t length = real(fd, buffer, size);
	struct {
		uint64_t nr, enabled, running, values[];
	} *reading = buffer;
	double share, phase = getenv("FAKE_PMU_SKEW") ? fd : 1;

	if (length <= 0 || fd >= MAX_FDS || !groups[fd].size)
		return length;
	share = groups[fd].pinned ? 1 : setting("FAKE_PMU_SHARE", 1);
	if (groups[fd].read_alone) {
		uint64_t *count = buffer, *running = count + 1;

		*running = (uint64_t)((double)*running * share);
		*count = (uint64_t)((double)*running * groups[fd].rates[0]);
		return length;
	}
	if ((double)groups[fd].size > setting("FAKE_PMU_COUNTERS", MAX_MEMBERS)) {
		if (groups[fd].pinned)
			return 0;
		share = 0;
	}
	reading->enabled = (uint64_t)setting("FAKE_PMU_NS", (double)reading->enabled);
	reading->running = (uint64_t)(setting("FAKE_PMU_NS", (double)reading->running) * share);
	for (size_t i = 0; i < groups[fd].size; i++)
		reading->values[i] =
			(uint64_t)((double)reading->running * groups[fd].rates[i] * phase);
	return length;
}

int close(int fd)
{
	int (*real)(int) = dlsym(RTLD_NEXT, "close");

	if (fd >= 0 && fd < MAX_FDS)
		groups[fd].size = 0;
	return real(fd);
}
