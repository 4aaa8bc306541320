// SPDX-License-Identifier: MIT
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

#define SCAN_PERIOD_NS (10 * NSEC_PER_MSEC)
#define SCAN_IDLE_FACTOR 50 /* scanning takes at most 2% of a CPU */
#define ATTACH_TRIES 5
#define ALL_COUNTED 0.9995 /* two clocks on one thread differ by microseconds */
/* Intel's top-down register holds 8-bit fractions, which coarsen until it is read. */
#define READ_PERIOD_NS (2 * NSEC_PER_SEC)

static int open_gauge(struct counting *counting, struct gauge *gauge)
{
	struct problem problem;
	int err = gauge_open(gauge, &counting->scope, &problem);

	/* A thread that exits amid the opening of a group gives ENODEV, and then ESRCH. */
	if (err && err != -ESRCH && gauge->kind == GAUGE_THREAD)
		err = gauge_open(gauge, &counting->scope, &problem);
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

static int add_thread(struct counting *counting, pid_t pid, pid_t tid, struct gauge **out)
{
	struct gauge *gauge = *out = calloc(1, sizeof(*gauge));
	struct group_site *site;
	int err;

	if (!gauge)
		return -ENOMEM;
	gauge->process = pid;
	site = &gauge->site;
	site->pid = tid;
	site->on_exec = tid == counting->search.child && !counting->started;
	site->inherit = !counting->searching && !is_named_thread(counting->search.target, pid);
	site->threads_only = site->inherit && !site->on_exec;
	HASH_ADD(hh, counting->threads, site.pid, sizeof(tid), gauge);
	counting->nr_new++;
	counting->found_any = true;
	err = open_gauge(counting, gauge);
	if (!err && counting->started)
		gauge_enable(gauge, &counting->scope);
	return err;
}

static int note_thread(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	struct counting *counting = ctx;
	struct gauge *gauge;
	int err = 0;

	HASH_FIND(hh, counting->threads, &tid, sizeof(tid), gauge);
	if (!gauge)
		err = add_thread(counting, pid, tid, &gauge);
	if (err)
		return err;
	gauge->seen = true;
	snprintf(gauge->comm, sizeof(gauge->comm), "%s", comm);
	return 0;
}

static void drop_thread(struct counting *counting, struct gauge *gauge)
{
	HASH_DEL(counting->threads, gauge);
	gauge_close(gauge);
	free(gauge);
}

static void drop_threads(struct counting *counting)
{
	hash_for_each_removed(gauge, counting->threads) {
		gauge_close(gauge);
		free(gauge);
	}
}

static int scan(struct counting *counting)
{
	counting->nr_new = 0;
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
		drop_threads(counting);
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
static int rescan(struct counting *counting, bool late)
{
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct gauge *gauge, *after;
	int err;

	for (gauge = counting->threads; gauge; gauge = gauge->hh.next)
		gauge->seen = false;
	err = scan(counting)
		      ?: session_lost(counting->session, "late_threads",
				      late ? counting->nr_new : 0);
	HASH_ITER(hh, counting->threads, gauge, after) {
		if (err || gauge->seen)
			continue;
		err = gauge_read(gauge, &counting->scope);
		drop_thread(counting, gauge);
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
	struct gauge *gauge = &counting->whole;
	struct problem problem;
	int err;

	gauge->kind = GAUGE_CGROUP;
	gauge->site.flags = PERF_FLAG_PID_CGROUP;
	gauge->site.pid = open(counting->cgroup.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (gauge->site.pid < 0)
		return session_fail(counting->session, -errno, "cannot open %s: %m",
				    counting->cgroup.dir);
	err = kernel_feature_allowed("perf_cgroup") ? gauge_open(gauge, &counting->scope, &problem)
						    : -ENOENT;
	close(gauge->site.pid);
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
	counting->whole = (struct gauge){ GAUGE_CPUS, .site.pid = -1 };
	return open_gauge(counting, &counting->whole);
}

int counting_load(struct counting *counting, struct session *session,
		  const struct target_opts *target)
{
	int err = 0;

	counting->session = session;
	counting->timer_fd = counting->command_clock_fd = -1;
	counting->uncore = (struct gauge){ GAUGE_UNCORE, .site.pid = -1 };
	counting->search = (struct thread_search){
		.target = target,
		.cgroup_dir = target->cgroup ? counting->cgroup.dir : NULL,
		.child = target->command ? session_child(session) : 0,
		.found = note_thread,
		.ctx = counting,
	};
	if (target->cgroup)
		err = session_find_cgroup(session, &counting->cgroup);
	err = err ?: attach(counting, target) ?: open_gauge(counting, &counting->uncore);
	session_rung(session, "counters",
		     counting->searching ? "threads found in /proc"
		     : counting->threads ? "inherited by new tasks"
					 : "on each CPU");
	return err;
}

static int read_idle(struct counting *counting)
{
	int err = counting->whole.kind == GAUGE_CPUS ? gauge_read_idle(&counting->scope) : 0;

	return err ? session_fail(counting->session, err, "cannot read /proc/stat; mount proc") : 0;
}

int counting_start(struct counting *counting)
{
	int err = counting->searching ? rescan(counting, false) : read_idle(counting);

	counting->started = true;
	counting->next_read_ns = clock_ns(CLOCK_MONOTONIC) + READ_PERIOD_NS;
	gauge_enable(&counting->uncore, &counting->scope);
	gauge_enable(&counting->whole, &counting->scope);
	for (struct gauge *gauge = counting->threads; gauge; gauge = gauge->hh.next)
		gauge_enable(gauge, &counting->scope);
	return err;
}

static int read_gauges(struct counting *counting)
{
	struct gauge_scope *scope = &counting->scope;
	int err = session_is_over(counting->session) ? 0 : read_idle(counting);

	err = err ?: gauge_read(&counting->whole, scope) ?: gauge_read(&counting->uncore, scope);
	for (struct gauge *gauge = counting->threads; !err && gauge; gauge = gauge->hh.next)
		err = gauge_read(gauge, scope);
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
		return rescan(counting, true);
	if (now >= counting->next_read_ns && has_led_events(counting->scope.plan))
		return read_gauges(counting);
	return 0;
}

int counting_stop(struct counting *counting)
{
	int err = read_idle(counting);

	gauge_disable(&counting->uncore);
	gauge_disable(&counting->whole);
	for (struct gauge *gauge = counting->threads; gauge; gauge = gauge->hh.next)
		gauge_disable(gauge);
	if (counting->command_clock_fd >= 0)
		ioctl(counting->command_clock_fd, PERF_EVENT_IOC_DISABLE, 0);
	/* For the names that the threads ended with. */
	counting->started = false;
	return err ?: counting->searching ? rescan(counting, true) : 0;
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
	int err = read_gauges(counting)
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
	drop_threads(counting);
	gauge_close(&counting->whole);
	gauge_close(&counting->uncore);
	rows_clear(&counting->scope.rows);
	threads_release(&counting->search);
	if (counting->timer_fd >= 0)
		close(counting->timer_fd);
	if (counting->command_clock_fd >= 0)
		close(counting->command_clock_fd);
}
