// SPDX-License-Identifier: MIT
/*
 * Puts gauges on the session's target. The kernel can follow CPUs, a cgroup, or a task and those
 * it starts. Any other target, and a row per thread, is followed by looking in /proc.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "collect/pmu/counting.h"
#include "hash.h"
#include "sys/kernel.h"

#define SCAN_PERIOD_NS (10 * NSEC_PER_MSEC)
#define SCAN_IDLE_FACTOR 50 /* scanning takes at most 2% of a CPU */
#define ATTACH_TRIES 5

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

void counting_drop_threads(struct counting *counting)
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

int counting_rescan(struct counting *counting, bool late)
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
