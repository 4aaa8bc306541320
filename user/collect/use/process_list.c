// SPDX-License-Identifier: MIT
#include "collect/use/process_list.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "array.h"

/* In one sample. Those left over wait their turn, and their counts go to a later sample. */
#define MAX_READS 24
#define SLEEPERS_PER_SAMPLE 400
#define SUSPICIOUS_CPUS 0.5
/* A process that has not run for this long is a sleeper. */
#define AWAKE_NS (5 * NSEC_PER_SEC)
#define FD_PERIOD_NS (10 * NSEC_PER_SEC)
/* With more new PIDs than this, or than there are tasks, listing /proc beats trying each. */
#define MAX_TRIES 4096
/* The last few of the previous sample may have been in the middle of their fork. */
#define RETRIES 8
/* For each thread: a fifth of what a recording adds to its interval. */
#define THREAD_REST_NS (200.0 * NSEC_PER_USEC)

static int by_pid(const void *left, const void *right)
{
	return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

/* Searches the first @nr, which are in order. */
static struct process *find(const struct process_list *known, size_t nr, pid_t pid)
{
	struct process key;

	key.pid = pid;
	return nr ? bsearch(&key, known->processes, nr, sizeof(key), by_pid) : NULL;
}

/* A process that has taken over a PID takes the place of the one that had it. */
static int meet(struct process_list *known, size_t nr_sorted, pid_t pid)
{
	struct process *same = find(known, nr_sorted, pid), process;

	if ((same && !same->gone) || pid <= 0 || process_init(&process, pid))
		return 0;
	if (!same && array_reserve(known->processes, known->capacity, known->nr + 1))
		return -ENOMEM;
	*(same ?: &known->processes[known->nr++]) = process;
	return 0;
}

static int meet_all(struct process_list *known)
{
	size_t nr_sorted = known->nr;
	DIR *proc = opendir("/proc");
	int err = 0;

	if (!proc)
		return 0;
	for (const struct dirent *entry; !err && (entry = readdir(proc));)
		err = meet(known, nr_sorted, (pid_t)strtol(entry->d_name, NULL, 10));
	closedir(proc);
	return err;
}

/* PIDs are handed out in order, and /proc/loadavg ends with "RUNNING/TASKS LATEST". */
static int meet_new(struct process_list *known, struct meter *meter, bool thorough)
{
	const char *field = strrchr(pseudofs_text(meter->fs, "/proc/loadavg") ?: "", '/');
	char *rest = "";
	long tasks = field ? strtol(field + 1, &rest, 10) : 0;
	long from = known->last_pid, to = strtol(rest, NULL, 10);
	size_t nr_sorted = known->nr;
	int err = 0;

	known->last_pid = to;
	if (thorough || from <= 0 || to < from || to - from > MIN(tasks, MAX_TRIES))
		return meet_all(known);
	for (from -= RETRIES; !err && from < to;)
		err = meet(known, nr_sorted, (pid_t)++from);
	return err;
}

static void sort(struct process_list *known)
{
	for (size_t i = 1; i < known->nr; i++) {
		if (known->processes[i - 1].pid > known->processes[i].pid)
			qsort(known->processes, known->nr, sizeof(*known->processes), by_pid);
	}
}

/* A thread stands for its process. */
static int meet_named(struct process_list *known, struct meter *meter, const struct id_list *list)
{
	int err = 0;

	for (size_t i = 0; !err && i < list->nr; i++) {
		const char *status = pseudofs_text_once(meter->fs, "/proc/%d/status", list->ids[i]);

		/* Not just anywhere: the name comes first, and could be "Tgid:1". */
		status = strstr(status ?: "", "\nTgid:");
		err = meet(known, known->nr,
			   (pid_t)clamp(pseudofs_field(status, "Tgid"), 0, INT32_MAX));
		sort(known);
	}
	return err;
}

static void read_process(struct process_list *known, struct meter *meter, struct process *process)
{
	const struct target_opts *target = &session_opts(meter->panel->session)->target;
	const struct cgroup_place *cgroup = &meter->panel->cgroup;
	const struct process *parent;

	process_read(process, meter->fs);
	parent = find(known, known->nr, process->parent);
	process->is_named |= !target->command || (parent && parent->is_named) ||
			     process->pid == session_child(meter->panel->session);
	process->is_target =
		process->is_named && !isnan(process->start_ticks) &&
		(!target->comm || process_has_comm(process, meter->fs, target->comm)) &&
		(!target->cgroup || process_is_in_cgroup(process, meter->fs, cgroup->hierarchy,
							 cgroup->dir + cgroup->mount_length));
}

static uint64_t unread_ns(const struct process *process)
{
	return process->gone ? 0 : process->cpu_ns - process->cpu_ns_when_read;
}

/* Puts @process among the MAX_READS that have run the longest since they were last read. */
static void enqueue(struct process **queue, struct process *process)
{
	size_t at = MAX_READS;

	for (; at && (!queue[at - 1] || unread_ns(queue[at - 1]) < unread_ns(process)); at--) {
		if (at < MAX_READS)
			queue[at] = queue[at - 1];
	}
	if (at < MAX_READS)
		queue[at] = process;
}

static void count_fds(struct meter *meter, struct process *process, bool thorough)
{
	if (process->is_target && process->fds_stale && !process->gone &&
	    (thorough || process->read_ns >= process->fds_counted_ns + FD_PERIOD_NS))
		process_count_fds(process, meter->fs);
}

/* Reads the clock of @process, and returns how many CPUs it has used since the last look. */
static double look_at(struct process_list *known, struct meter *meter, struct process *process)
{
	double seconds = (double)(meter->sampled_ns - process->looked_ns) / NSEC_PER_SEC, cpus;
	uint64_t before = process->cpu_ns;
	struct cell peak;

	process_read_clock(process);
	if (!process->looked_ns) {
		read_process(known, meter, process);
		seconds = process_age(process) > meter->seconds + 1 ? NAN : meter->seconds;
		/* It was overlooked, and must not charge its whole life to this interval. */
		if (isnan(seconds))
			process_begin_interval(process);
	}
	cpus = (double)(process->cpu_ns - before) / NSEC_PER_SEC / seconds;
	if (cpus > 0)
		process->ran_ns = meter->sampled_ns;
	peak = meter_peak(meter, cpus);
	process->peak_cpus = fmax(process->peak_cpus, real_of(&peak));
	/* Nor may one that waited its turn bring along the time of earlier intervals. */
	if (process->looked_ns && process->looked_ns < known->interval_ns)
		process->base_cpu_ns +=
			(uint64_t)(cpus * (double)(known->interval_ns - process->looked_ns));
	process->looked_ns = meter->sampled_ns;
	return isnan(cpus) ? 0 : cpus;
}

static bool is_due(const struct process_list *known, const struct process *process, uint64_t now)
{
	size_t turns = known->nr / SLEEPERS_PER_SAMPLE + 1;

	return !process->looked_ns || process->ran_ns + AWAKE_NS > now ||
	       process->pid % turns == known->round % turns;
}

/* Sleepers take turns, unless the CPUs have got busier than the other processes explain. */
static void look_at_clocks(struct process_list *known, struct meter *meter, bool thorough)
{
	struct process *process, *end = known->processes + known->nr;
	double unexplained = meter->panel->busy_cpus;

	known->round++;
	for (process = known->processes; process < end; process++) {
		if (thorough || is_due(known, process, meter->sampled_ns))
			unexplained -= look_at(known, meter, process);
	}
	if (unexplained > known->unexplained_cpus + SUSPICIOUS_CPUS) {
		for (process = known->processes; process < end; process++) {
			if (process->looked_ns != meter->sampled_ns)
				unexplained -= look_at(known, meter, process);
		}
	}
	known->unexplained_cpus = fmax(unexplained, 0);
}

/* The kernel sums over all of its threads at each read. */
static bool is_resting(const struct meter *meter, const struct process *process)
{
	return session_opts(meter->panel->session)->sparing &&
	       process->threads * THREAD_REST_NS > NSEC_PER_SEC &&
	       (double)(meter->sampled_ns - process->read_ns) < process->threads * THREAD_REST_NS;
}

static void read_files(struct process_list *known, struct meter *meter, bool thorough)
{
	struct process *queue[MAX_READS] = {}, *end = known->processes + known->nr;

	for (struct process *process = known->processes; process < end; process++) {
		if (thorough && unread_ns(process))
			read_process(known, meter, process);
		else if (unread_ns(process) && !is_resting(meter, process))
			enqueue(queue, process);
		count_fds(meter, process, thorough);
	}
	for (size_t i = 0; i < MAX_READS && queue[i]; i++) {
		read_process(known, meter, queue[i]);
		count_fds(meter, queue[i], false);
	}
}

void process_list_refresh(struct process_list *known, struct meter *meter)
{
	const struct target_opts *target = &session_opts(meter->panel->session)->target;
	bool thorough = meter_is_baseline(meter) || session_is_over(meter->panel->session);

	if (!target->pids.nr && !target->tids.nr)
		meter_fail(meter, meet_new(known, meter, thorough || meter->rescan));
	else if (meter_is_baseline(meter))
		meter_fail(meter, meet_named(known, meter, &target->pids)
					  ?: meet_named(known, meter, &target->tids));
	sort(known);
	look_at_clocks(known, meter, thorough);
	read_files(known, meter, thorough);
}

void process_list_begin_interval(struct process_list *known, uint64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < known->nr; i++) {
		if (known->processes[i].gone)
			continue;
		if (kept != i)
			known->processes[kept] = known->processes[i];
		process_begin_interval(&known->processes[kept++]);
	}
	known->nr = kept;
	known->interval_ns = now_ns;
}
