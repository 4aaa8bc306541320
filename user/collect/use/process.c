// SPDX-License-Identifier: MIT
#include "collect/use/process.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util.h"

#define KERNEL_COMM_LENGTH 15

/* Numbered as in proc(5). */
enum stat_field {
	STAT_PARENT = 4,
	STAT_MAJOR_FAULTS = 12,
	STAT_USER = 14,
	STAT_SYSTEM = 15,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_VSIZE = 23,
	STAT_RSS = 24,
	NR_STAT_FIELDS,
};

enum statm_field {
	STATM_RESIDENT = 1,
	STATM_SHARED,
	STATM_DATA = 5,
	NR_STATM_FIELDS,
};

int process_init(struct process *process, pid_t pid)
{
	*process = (struct process){
		.pid = pid,
		.start_ticks = NAN,
		.fds = NAN,
		.fd_limit = NAN,
		.peak_cpus = NAN,
	};
	return -clock_getcpuclockid(pid, &process->clock);
}

void process_read_clock(struct process *process)
{
	struct timespec time;
	uint64_t cpu_ns;

	if (process->gone || (process->gone = clock_gettime(process->clock, &time)))
		return;
	cpu_ns = timespec_ns(&time);
	if (cpu_ns < process->cpu_ns)
		process->gone = true;
	else
		process->cpu_ns = cpu_ns;
}

static void read_io(struct process *process, struct pseudofs *fs)
{
	const char *io = pseudofs_text_once(fs, "/proc/%d/io", process->pid);

	process->counters[PROCESS_READ_BYTES] = pseudofs_field(io, "read_bytes");
	process->counters[PROCESS_WRITE_BYTES] = pseudofs_field(io, "write_bytes");
}

/* Once the main thread has exited, only the others' files show the memory. */
static void read_statm_of_threads(const struct process *process, struct pseudofs *fs, double *pages)
{
	char path[32];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
	threads = opendir(path);
	if (!threads)
		return;
	for (const struct dirent *entry;
	     !(pages[STATM_RESIDENT] > 0) && (entry = readdir(threads));)
		pseudofs_parse(pseudofs_text_once(fs, "%s/%s/statm", path, entry->d_name) ?: "",
			       pages, NR_STATM_FIELDS);
	closedir(threads);
}

/* A process that has exited keeps its last size, whether or not it has been reaped. */
static void read_memory(struct process *process, struct pseudofs *fs, const double *stat)
{
	double *counters = process->counters, pages[NR_STATM_FIELDS] = {};
	double resident = stat[STAT_RSS], page = getpagesize();

	if (stat[STAT_VSIZE] != 0) {
		/* Most processes keep their size, and are spared a second file. */
		if (resident * page == counters[PROCESS_RSS_BYTES])
			return;
		pseudofs_parse(pseudofs_text_once(fs, "/proc/%d/statm", process->pid) ?: "", pages,
			       NR_STATM_FIELDS);
	} else {
		if (process->threads > 1)
			read_statm_of_threads(process, fs, pages);
		resident = pages[STATM_RESIDENT];
		if (!(resident > 0))
			return;
	}
	counters[PROCESS_RSS_BYTES] = resident * page;
	if (pages[STATM_RESIDENT] == 0)
		return;
	counters[PROCESS_ANON_BYTES] = (pages[STATM_RESIDENT] - pages[STATM_SHARED]) * page;
	counters[PROCESS_DATA_BYTES] = pages[STATM_DATA] * page;
}

void process_read(struct process *process, struct pseudofs *fs)
{
	const char *stat = pseudofs_text_once(fs, "/proc/%d/stat", process->pid) ?: "";
	/* The name may hold anything, brackets and newlines too. */
	const char *first = strchr(stat, '('), *last = strrchr(stat, ')');
	double fields[NR_STAT_FIELDS];

	process->cpu_ns_when_read = process->cpu_ns;
	process->read_ns = clock_ns(CLOCK_MONOTONIC);
	if (!first || !last || last < first || strlen(last) < strlen(") S"))
		return;
	pseudofs_parse(last + strlen(") S"), &fields[STAT_PARENT], NR_STAT_FIELDS - STAT_PARENT);
	if (!isnan(process->start_ticks) && process->start_ticks != fields[STAT_START]) {
		process->gone = true;
		return;
	}
	snprintf(process->comm, sizeof(process->comm), "%.*s", (int)(last - first - 1), first + 1);
	process->start_ticks = fields[STAT_START];
	process->parent = (pid_t)clamp(fields[STAT_PARENT], 0, INT32_MAX);
	process->threads = fields[STAT_THREADS];
	process->counters[PROCESS_USER_TICKS] = fields[STAT_USER];
	process->counters[PROCESS_SYSTEM_TICKS] = fields[STAT_SYSTEM];
	process->counters[PROCESS_MAJOR_FAULTS] = fields[STAT_MAJOR_FAULTS];
	read_memory(process, fs, fields);
	process->fds_stale = true;
	read_io(process, fs);
}

static double count_entries(const char *path)
{
	DIR *dir = opendir(path);
	double nr = 0;

	if (!dir)
		return NAN;
	for (const struct dirent *entry; (entry = readdir(dir));)
		nr += entry->d_name[0] != '.';
	closedir(dir);
	return nr;
}

void process_count_fds(struct process *process, struct pseudofs *fs)
{
	struct stat dir;
	char path[32];

	/* Since Linux 6.2 the folder's size is the count, and anyone may ask for it. */
	snprintf(path, sizeof(path), "/proc/%d/fd", process->pid);
	process->fds = !stat(path, &dir) && dir.st_size ? (double)dir.st_size : count_entries(path);
	process->fd_limit = pseudofs_field(pseudofs_text_once(fs, "/proc/%d/limits", process->pid),
					   "Max open files");
	process->fds_stale = false;
	process->fds_counted_ns = clock_ns(CLOCK_MONOTONIC);
}

void process_begin_interval(struct process *process)
{
	memcpy(process->base, process->counters, sizeof(process->base));
	process->base_cpu_ns = process->cpu_ns;
	process->peak_cpus = NAN;
	process->listed = false;
}

double process_age(const struct process *process)
{
	return (double)clock_ns(CLOCK_BOOTTIME) / NSEC_PER_SEC -
	       process->start_ticks / (double)sysconf(_SC_CLK_TCK);
}

bool process_has_comm(const struct process *process, struct pseudofs *fs, const char *comm)
{
	bool found = !strncmp(process->comm, comm, KERNEL_COMM_LENGTH);
	char path[32], line[KERNEL_COMM_LENGTH + 2];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
	threads = !found && process->threads > 1 ? opendir(path) : NULL;
	if (!threads)
		return found;
	snprintf(line, sizeof(line), "%.*s\n", KERNEL_COMM_LENGTH, comm);
	for (const struct dirent *entry; !found && (entry = readdir(threads));)
		found = !strcmp(pseudofs_text_once(fs, "%s/%s/comm", path, entry->d_name) ?: "",
				line);
	closedir(threads);
	return found;
}

bool process_is_in_cgroup(const struct process *process, struct pseudofs *fs, int hierarchy,
			  const char *path)
{
	char *text = pseudofs_text_once(fs, "/proc/%d/cgroup", process->pid);

	while (text && *text) {
		char *line = strsep(&text, "\n");

		if (strtol(strsep(&line, ":"), NULL, 10) == hierarchy && strsep(&line, ":") && line)
			return path_is_within(line, path);
	}
	return false;
}
