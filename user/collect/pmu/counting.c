// SPDX-License-Identifier: MIT
/*
 * Puts counter sets on the session's target. The kernel can follow CPUs, a cgroup, or a task and
 * those it starts. Any other target, and a row per thread, is followed by looking in /proc.
 */
#include "collect/pmu/counting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "hash.h"
#include "sys/kernel.h"
#include "sys/sysfs.h"

#define SCAN_PERIOD_NS (10 * NSEC_PER_MSEC)
#define SCAN_IDLE_FACTOR 50 /* scanning takes at most 2% of a CPU */
#define ATTACH_TRIES 5

#define ALL_COUNTED 0.9995 /* two clocks on one thread differ by microseconds */
/* Intel's top-down register holds 8-bit fractions, which coarsen until it is read. */
#define READ_PERIOD_NS (2 * NSEC_PER_SEC)

static int open_set(struct counting *counting, struct counter_set *set)
{
	struct problem problem;
	int err = counter_set_open(set, &counting->scope, &problem);

	/* A thread that exits amid the opening of a group gives ENODEV, and then ESRCH. */
	if (err && err != -ESRCH && set->kind == COUNT_THREAD)
		err = counter_set_open(set, &counting->scope, &problem);
	if (!err || err == -ESRCH)
		return 0;
	return session_fail(counting->session, err, "cannot open counters: %s", problem.text);
}

static bool is_named_thread(const struct target_opts *target, pid_t pid)
{
	for (size_t i = 0; i < target->pids.nr; i++) {
		if (target->pids.ids[i] == pid)
			return false;
	}
	return target->tids.nr;
}

static int add_thread(struct counting *counting, pid_t pid, pid_t tid, struct counter_set **out)
{
	struct counter_set *set = *out = calloc(1, sizeof(*set));
	struct group_site *site;
	int err;

	if (!set)
		return -ENOMEM;
	set->process = pid;
	site = &set->site;
	site->pid = tid;
	site->on_exec = tid == counting->search.child && !counting->started;
	site->inherit = !counting->searching && !is_named_thread(counting->search.target, pid);
	site->threads_only = site->inherit && !site->on_exec;
	HASH_ADD(hh, counting->threads, site.pid, sizeof(tid), set);
	counting->nr_new++;
	counting->found_any = true;
	err = open_set(counting, set);
	if (!err && counting->started)
		counter_set_enable(set, &counting->scope);
	return err;
}

static int note_thread(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	struct counting *counting = ctx;
	struct counter_set *set;
	int err = 0;

	HASH_FIND(hh, counting->threads, &tid, sizeof(tid), set);
	if (!set)
		err = add_thread(counting, pid, tid, &set);
	if (err)
		return err;
	set->seen = true;
	snprintf(set->comm, sizeof(set->comm), "%s", comm);
	return 0;
}

static void drop_thread(struct counting *counting, struct counter_set *set)
{
	HASH_DEL(counting->threads, set);
	counter_set_close(set);
	free(set);
}

static void counting_drop_threads(struct counting *counting)
{
	hash_for_each_removed(set, counting->threads) {
		counter_set_close(set);
		free(set);
	}
}

static int scan(struct counting *counting)
{
	counting->nr_new = 0;
	/* Its numbers and names would be those of other tasks. */
	if (!counting->started && !procfs_is_ours())
		return session_fail(
			counting->session, -ESRCH,
			"cannot look for threads: /proc is not that of asp's PID namespace; mount one that is, as unshare --mount-proc does");
	return threads_scan(&counting->search);
}

/* A thread born meanwhile may or may not have inherited its counters; only a fresh start tells. */
static int attach_to_processes(struct counting *counting)
{
	for (int tries = 1;; tries++) {
		int err = scan(counting);

		err = err ?: scan(counting);
		if (err || !counting->nr_new)
			return err;
		counting_drop_threads(counting);
		if (tries == ATTACH_TRIES)
			break;
	}
	session_hint(
		counting->session,
		"the target keeps starting threads, so one born while counters were being opened may be left out; --cgroup misses none");
	return scan(counting);
}

static void schedule_scan(struct counting *counting, uint64_t cost_ns)
{
	uint64_t next = clock_ns(CLOCK_MONOTONIC) + MAX(SCAN_PERIOD_NS, SCAN_IDLE_FACTOR * cost_ns);
	struct itimerspec timer = {};

	timer.it_value.tv_sec = (time_t)(next / NSEC_PER_SEC);
	timer.it_value.tv_nsec = (long)(next % NSEC_PER_SEC);
	timerfd_settime(counting->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	counting->next_scan_ns = next;
}

/* Counts threads that are new to the target, and takes leave of those that have left it. */
static int counting_rescan(struct counting *counting, bool late)
{
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct counter_set *set, *after;
	int err;

	for (set = counting->threads; set; set = set->hh.next)
		set->seen = false;
	err = scan(counting)
		      ?: session_lost(counting->session, "late_threads",
				      late ? counting->nr_new : 0);
	HASH_ITER(hh, counting->threads, set, after) {
		if (err || set->seen)
			continue;
		err = counter_set_read(set, &counting->scope);
		drop_thread(counting, set);
	}
	schedule_scan(counting, clock_ns(CLOCK_THREAD_CPUTIME_ID) - began);
	return err;
}

static int search_for_threads(struct counting *counting)
{
	const struct target_opts *target = counting->search.target;
	struct perf_event_attr clock = counting->scope.plan->counters->event.parts->attr;

	counting->searching = true;
	if (target->command && !target->comm && !target->cgroup &&
	    !memcmp(&counting->scope.cpus, &counting->scope.plan->machine.online,
		    sizeof(struct cpu_mask))) {
		clock.disabled = clock.enable_on_exec = clock.inherit = true;
		counting->command_clock_fd = perf_open(&clock, counting->search.child, -1, -1, 0);
	}
	counting->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (counting->timer_fd < 0)
		return -errno;
	return session_watch(counting->session, counting->timer_fd) ?: scan(counting);
}

/* The kernel follows only the cgroups of the hierarchy that has the perf_event controller. */
static int attach_to_cgroup(struct counting *counting)
{
	struct counter_set *set = &counting->whole;
	struct problem problem;
	int err;

	set->kind = COUNT_CGROUP;
	set->site.flags = PERF_FLAG_PID_CGROUP;
	set->site.pid = open(counting->cgroup.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (set->site.pid < 0)
		return session_fail(counting->session, -errno, "cannot open %s: %m",
				    counting->cgroup.dir);
	err = kernel_feature_allowed("perf_cgroup")
		      ? counter_set_open(set, &counting->scope, &problem)
		      : -ENOENT;
	close(set->site.pid);
	if (err != -EBADF && !perf_is_unsupported(err))
		return err ? session_fail(counting->session, err, "cannot open counters: %s",
					  problem.text)
			   : 0;
	session_hint(
		counting->session,
		"this cgroup's hierarchy lacks the perf_event controller, so the briefest threads are missed; name the cgroup in the hierarchy that has it");
	return search_for_threads(counting);
}

static int attach(struct counting *counting, const struct target_opts *target)
{
	bool by_task = counting->scope.by_pid;
	bool named = target_names_tasks(target);

	if (target->comm || (target->cgroup && (named || by_task)))
		return search_for_threads(counting);
	if (target->cgroup)
		return attach_to_cgroup(counting);
	if (target->command)
		return by_task ? search_for_threads(counting)
			       : note_thread(counting, counting->search.child,
					     counting->search.child, "");
	if (named)
		return counting->scope.by_tid ? search_for_threads(counting)
					      : attach_to_processes(counting);
	if (by_task)
		return search_for_threads(counting);
	counting->whole = (struct counter_set){ COUNT_CPUS, .site.pid = -1 };
	return open_set(counting, &counting->whole);
}

int counting_regroup(struct counting *counting)
{
	struct counter_set_scope *scope = &counting->scope;
	struct cpu_mask online;
	int err;

	if (session_is_over(counting->session) || !counter_set_regroup(&counting->whole, scope))
		return 0;
	if (!cpu_mask_online(&online))
		cpu_mask_and(&scope->cpus, &online);
	counter_set_close(&counting->whole);
	counter_set_close(&counting->uncore);
	err = open_set(counting, &counting->whole) ?: open_set(counting, &counting->uncore);
	return err ?: counting_start(counting);
}

int counting_load(struct counting *counting, struct session *session,
		  const struct target_opts *target)
{
	int err = 0;

	counting->session = session;
	counting->timer_fd = counting->command_clock_fd = -1;
	counting->uncore = (struct counter_set){ COUNT_UNCORE, .site.pid = -1 };
	counting->search = (struct thread_search){
		.target = target,
		.cgroup_dir = target->cgroup ? counting->cgroup.dir : NULL,
		.child = target->command ? session_child(session) : 0,
		.found = note_thread,
		.ctx = counting,
	};
	if (target->cgroup)
		err = session_find_cgroup(session, &counting->cgroup);
	err = err ?: attach(counting, target) ?: open_set(counting, &counting->uncore);
	session_method(session, "counters",
		       counting->searching ? "threads found in /proc"
		       : counting->threads ? "inherited by new tasks"
					   : "on each CPU");
	/* Other collectors may go on without this one, and need the descriptors. */
	if (err)
		counting_drop_threads(counting);
	return err;
}

static int read_idle(struct counting *counting)
{
	int err = counting->whole.kind == COUNT_CPUS ? counter_set_read_idle(&counting->scope) : 0;

	return err ? session_fail(counting->session, err, "cannot read /proc/stat; mount proc") : 0;
}

int counting_start(struct counting *counting)
{
	int err = counting->searching ? counting_rescan(counting, false) : read_idle(counting);

	counting->started = true;
	counting->next_read_ns = clock_ns(CLOCK_MONOTONIC) + READ_PERIOD_NS;
	counter_set_enable(&counting->uncore, &counting->scope);
	counter_set_enable(&counting->whole, &counting->scope);
	for (struct counter_set *set = counting->threads; set; set = set->hh.next)
		counter_set_enable(set, &counting->scope);
	return err;
}

static int read_sets(struct counting *counting)
{
	struct counter_set_scope *scope = &counting->scope;
	int err = session_is_over(counting->session) ? 0 : read_idle(counting);

	err = err ?: counter_set_read(&counting->whole, scope) ?: counter_set_read(&counting->uncore, scope);
	for (struct counter_set *set = counting->threads; !err && set; set = set->hh.next)
		err = counter_set_read(set, scope);
	counting->next_read_ns = clock_ns(CLOCK_MONOTONIC) + READ_PERIOD_NS;
	return err;
}

static bool has_led_events(const struct plan *plan)
{
	for (size_t i = 0; i < plan->nr_counters; i++) {
		if (plan->counters[i].leader != NONE)
			return true;
	}
	return false;
}

int counting_poll(struct counting *counting)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (counting->searching && now >= counting->next_scan_ns)
		return counting_rescan(counting, true);
	if (now >= counting->next_read_ns && has_led_events(counting->scope.plan))
		return read_sets(counting);
	return 0;
}

int counting_stop(struct counting *counting)
{
	int err = read_idle(counting);

	counter_set_disable(&counting->uncore);
	counter_set_disable(&counting->whole);
	for (struct counter_set *set = counting->threads; set; set = set->hh.next)
		counter_set_disable(set);
	if (counting->command_clock_fd >= 0)
		ioctl(counting->command_clock_fd, PERF_EVENT_IOC_DISABLE, 0);
	/* For the names that the threads ended with. */
	counting->started = false;
	return err ?: counting->searching ? counting_rescan(counting, true) : 0;
}

static void watch_hotplug(struct counting *counting)
{
	struct session *session = counting->session;
	struct cpu_mask online;

	if ((counting->whole.nr_slots || counting->scope.per_cpu) && !cpu_mask_online(&online) &&
	    memcmp(&online, &counting->scope.plan->machine.online, sizeof(online)) != 0)
		session_hint(
			session,
			"a CPU came online or went offline, and is not counted from then on; start asp again");
}

/* Threads that came and went between two scans show only in the command's total. */
static int balance_command_time(struct counting *counting)
{
	uint64_t total_ns;
	double share;

	for (const struct row *row = counting->scope.rows; row; row = row->hh.next)
		counting->counted_ns += row->tallies[CLOCK_GROUP].running_ns;
	if (!session_is_over(counting->session) || counting->command_clock_fd < 0 ||
	    read(counting->command_clock_fd, &total_ns, sizeof(total_ns)) <= 0 || !total_ns)
		return 0;
	share = MIN(counting->counted_ns / (double)total_ns, 1);
	session_verdict(counting->session, "the rows hold %.1f%% of the command's CPU time",
			100 * share);
	return session_lost(counting->session, "uncounted_cpu_ns",
			    share < ALL_COUNTED ? total_ns - (uint64_t)counting->counted_ns : 0);
}

int counting_read(struct counting *counting)
{
	int err = read_sets(counting)
			  ?: session_lost(counting->session, "counter_reads",
					  counting->scope.failed_reads);

	counting->scope.failed_reads = 0;
	if (counting->searching && !counting->found_any)
		session_hint(counting->session,
			     "no thread matches the target so far; check it with ps -eL");
	watch_hotplug(counting);
	rows_sort(&counting->scope.rows);
	return err ?: balance_command_time(counting);
}

void counting_close(struct counting *counting)
{
	if (!counting->session)
		return;
	counting_drop_threads(counting);
	counter_set_close(&counting->whole);
	counter_set_close(&counting->uncore);
	rows_clear(&counting->scope.rows);
	threads_release(&counting->search);
	if (counting->timer_fd >= 0)
		close(counting->timer_fd);
	if (counting->command_clock_fd >= 0)
		close(counting->command_clock_fd);
}
