// SPDX-License-Identifier: MIT
/*
 * A PMU to preload. Each of its events is a real dummy event, whose times are the kernel's and
 * whose count is a fixed rate over the time that it had a counter.
 *
 * Counters go out as in kernel/events/core.c: to a CPU's pinned groups, a task's pinned groups, a
 * CPU's flexible groups and a task's flexible groups, in that order. A group gets all that it needs
 * or nothing. Flexible groups take turns at going first, and stop at the first that does not fit.
 *
 * FAKE_PMU_EVENTS   a file of "TYPE CONFIG KERNEL_ONLY CPU RATE COUNTERS" lines. CPU -1 is any;
 *                   COUNTERS is a mask of those that can count the event, or 0 if it needs none
 * FAKE_PMU_HOLDERS  a file of "CPU PINNED COUNTERS" lines, for the events of the NMI watchdog and
 *                   of other programs; it may change during a run
 * FAKE_PMU_SHARE    of its turns that a flexible group gets
 * FAKE_PMU_NS       if set, how long every group was enabled, whatever the kernel says
 * FAKE_PMU_SKEW     if set, each group sees another phase of the program: only ratios within a
 *                   group come out right
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FDS 4096
#define MAX_MEMBERS 32
#define MAX_HOLDERS 16
#define NR_COUNTERS 64
#define INTEL_SLOTS 0x400

struct event {
	double rate; /* negative for one that does not exist */
	uint64_t counters;
};

struct group {
	size_t size;
	struct event members[MAX_MEMBERS];
	pid_t pid; /* -1 for a CPU's */
	int cpu;
	bool pinned;
	bool enabled;    /* stays set, since a reading is about the time before it */
	bool read_alone; /* as a count and one time */
	uint64_t config;
	uint64_t kernel_ns; /* the dummy's running time, at the last reading */
	double running_ns;
};

/* One CPU's counters, each with the event that is on it. */
struct pmu {
	const struct event *on[NR_COUNTERS];
};

struct queue {
	const struct group *groups[MAX_FDS];
	size_t nr;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct group *by_fd[MAX_FDS];
/* Those of other programs, then our own from the oldest on. */
static struct group holders[MAX_HOLDERS];
static struct queue opened;

static double setting(const char *name, double otherwise)
{
	const char *text = getenv(name);

	return text ? strtod(text, NULL) : otherwise;
}

static struct event find_event(const struct perf_event_attr *attr, long cpu)
{
	FILE *file = fopen(getenv("FAKE_PMU_EVENTS") ?: "", "re");
	struct event event = { .rate = -1 };
	char line[256];

	while (file && event.rate < 0 && fgets(line, sizeof(line), file)) {
		char *at = line;
		long own_cpu;

		if (strtoul(at, &at, 0) != attr->type || strtoull(at, &at, 0) != attr->config ||
		    strtoul(at, &at, 0) != attr->exclude_user)
			continue;
		own_cpu = strtol(at, &at, 0);
		if (own_cpu != -1 && cpu != -1 && own_cpu != cpu)
			continue;
		event.rate = strtod(at, &at);
		event.counters = strtoull(at, NULL, 0);
	}
	if (file)
		fclose(file);
	return event;
}

static void read_holders(void)
{
	FILE *file = fopen(getenv("FAKE_PMU_HOLDERS") ?: "", "re");

	for (struct group *holder = holders; holder < holders + MAX_HOLDERS; holder++) {
		char line[64], *at = line;

		*holder = (struct group){ .size = 1, .pid = -1 };
		holder->enabled = file && fgets(line, sizeof(line), file);
		if (!holder->enabled)
			continue;
		holder->cpu = (int)strtol(at, &at, 0);
		holder->pinned = strtol(at, &at, 0);
		holder->members->counters = strtoull(at, NULL, 0);
	}
	if (file)
		fclose(file);
}

/* Moves other events aside if it must, as x86's scheduler does. */
static bool assign(struct pmu *pmu, const struct event *event, uint64_t *tried)
{
	for (int counter = NR_COUNTERS; counter--;) {
		if (!((event->counters & ~*tried) >> counter & 1))
			continue;
		*tried |= 1ULL << counter;
		if (!pmu->on[counter] || assign(pmu, pmu->on[counter], tried)) {
			pmu->on[counter] = event;
			return true;
		}
	}
	return !event->counters;
}

static bool schedule(struct pmu *pmu, const struct group *group)
{
	struct pmu after = *pmu;

	for (size_t i = 0; i < group->size; i++) {
		if (!assign(&after, &group->members[i], &(uint64_t){ 0 }))
			return false;
	}
	*pmu = after;
	return true;
}

static void list_groups(struct queue *queue, pid_t pid, int cpu, bool pinned)
{
	queue->nr = 0;
	for (size_t i = 0; i < MAX_HOLDERS + opened.nr; i++) {
		const struct group *group =
			i < MAX_HOLDERS ? &holders[i] : opened.groups[i - MAX_HOLDERS];

		if (group->enabled && group->pid == pid && group->pinned == pinned &&
		    (group->cpu == -1 || group->cpu == cpu))
			queue->groups[queue->nr++] = group;
	}
}

/* Returns whether @wanted got its counters. */
static bool schedule_pinned(struct pmu *pmu, pid_t pid, int cpu, const struct group *wanted)
{
	static struct queue queue;
	bool runs = false;

	list_groups(&queue, pid, cpu, true);
	for (size_t i = 0; i < queue.nr; i++)
		runs |= schedule(pmu, queue.groups[i]) && queue.groups[i] == wanted;
	return runs;
}

static bool schedule_turn(struct pmu *pmu, const struct queue *queue, size_t first,
			  const struct group *wanted)
{
	for (size_t i = 0; i < queue->nr; i++) {
		const struct group *group = queue->groups[(first + i) % queue->nr];

		if (!schedule(pmu, group))
			break;
		if (group == wanted)
			return true;
	}
	return false;
}

/* The share of the time that @group runs. */
static double share_of(const struct group *group)
{
	static struct queue of_cpu, of_task;
	int cpu = group->cpu == -1 ? sched_getcpu() : group->cpu;
	size_t nr_turns, nr_runs = 0;
	struct pmu pinned = {};

	if (!group->members->counters || !group->enabled)
		return 1;
	read_holders();
	if (schedule_pinned(&pinned, -1, cpu, group) ||
	    (group->pid != -1 && schedule_pinned(&pinned, group->pid, cpu, group)))
		return 1;
	list_groups(&of_cpu, -1, cpu, false);
	of_task.nr = 0;
	if (group->pid != -1)
		list_groups(&of_task, group->pid, cpu, false);
	nr_turns = (of_cpu.nr ?: 1) * (of_task.nr ?: 1);
	for (size_t turn = 0; turn < nr_turns; turn++) {
		struct pmu pmu = pinned;

		nr_runs += schedule_turn(&pmu, &of_cpu, turn, group) ||
			   schedule_turn(&pmu, &of_task, turn / (of_cpu.nr ?: 1), group);
	}
	return setting("FAKE_PMU_SHARE", 1) * (double)nr_runs / (double)nr_turns;
}

static struct group *group_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS ? by_fd[fd] : NULL;
}

static bool needs_slots(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_RAW && (attr->config & ~0x700ULL) == 0x8000;
}

static long open_fake(long (*real)(long, ...), const long *args)
{
	struct perf_event_attr attr = *(struct perf_event_attr *)args[0]; // NOLINT
	struct event event = find_event(&attr, (int)args[2]);
	struct group *group = group_of((int)args[3]);
	uint64_t config = attr.config;
	long fd;

	errno = event.rate < 0 ? ENOENT : EINVAL;
	if (event.rate < 0 || (needs_slots(&attr) && (!group || group->config != INTEL_SLOTS)))
		return -1;
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.config1 = attr.config2 = 0;
	fd = real(SYS_perf_event_open, &attr, args[1], args[2], args[3], args[4]);
	if (fd < 0)
		return fd;
	pthread_mutex_lock(&lock);
	if (!group) {
		group = fd < MAX_FDS ? malloc(sizeof(*group)) : NULL;
		if (!group)
			abort();
		*group = (struct group){
			.pid = args[4] & PERF_FLAG_PID_CGROUP ? -1 : (pid_t)args[1],
			.cpu = (int)args[2],
			.pinned = attr.pinned,
			.enabled = !attr.disabled || attr.enable_on_exec,
			.read_alone = !(attr.read_format & PERF_FORMAT_GROUP),
			.config = config,
		};
		opened.groups[opened.nr++] = by_fd[fd] = group;
	}
	group->members[group->size++] = event;
	pthread_mutex_unlock(&lock);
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

int ioctl(int fd, unsigned long request, ...)
{
	int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
	struct group *group = group_of(fd);
	va_list list;
	long arg;

	va_start(list, request);
	arg = va_arg(list, long);
	va_end(list);
	if (group && request == PERF_EVENT_IOC_ENABLE)
		group->enabled = true;
	return real(fd, request, arg);
}

static void fill_reading(struct group *group, void *buffer, double share, double phase)
{
	struct {
		uint64_t nr, enabled, running, values[];
	} *reading = buffer;
	uint64_t kernel_ns = (uint64_t)setting("FAKE_PMU_NS", (double)reading->running);

	group->running_ns += (double)(kernel_ns - group->kernel_ns) * share;
	group->kernel_ns = kernel_ns;
	reading->enabled = (uint64_t)setting("FAKE_PMU_NS", (double)reading->enabled);
	reading->running = (uint64_t)group->running_ns;
	for (size_t i = 0; i < group->size; i++)
		reading->values[i] = (uint64_t)(group->running_ns * group->members[i].rate * phase);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t (*real)(int, void *, size_t) = dlsym(RTLD_NEXT, "read");
	ssize_t length = real(fd, buffer, size);
	struct group *group = group_of(fd);
	uint64_t *words = buffer;
	double share;

	if (length <= 0 || !group)
		return length;
	pthread_mutex_lock(&lock);
	share = share_of(group);
	pthread_mutex_unlock(&lock);
	if (group->pinned && share < 1)
		return 0;
	if (!group->read_alone) {
		fill_reading(group, buffer, share, getenv("FAKE_PMU_SKEW") ? fd : 1);
		return length;
	}
	words[1] = (uint64_t)((double)words[1] * share);
	words[0] = (uint64_t)((double)words[1] * group->members->rate);
	return length;
}

int close(int fd)
{
	int (*real)(int) = dlsym(RTLD_NEXT, "close");
	struct group *group = group_of(fd);
	size_t kept = 0;

	if (!group)
		return real(fd);
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < opened.nr; i++) {
		if (opened.groups[i] != group)
			opened.groups[kept++] = opened.groups[i];
	}
	opened.nr = kept;
	by_fd[fd] = NULL;
	pthread_mutex_unlock(&lock);
	free(group);
	return real(fd);
}
