// SPDX-License-Identifier: MIT
/* Opens a session and runs it: one window for all collectors, cut into intervals. */
#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "collect/pmu/threads.h"
#include "collect/session_private.h"
#include "sys/cgroup.h"
#include "sys/descriptors.h"
#include "sys/helper.h"
#include "sys/sysfs.h"

#define POLL_PERIOD_NS (100 * NSEC_PER_MSEC)
/* Summing up this many threads, once a second, takes about half of 1% of a CPU. */
#define THREADS_PER_PERCENT 200
#define SWEEP_PERIOD_NS (60 * NSEC_PER_SEC)
#define NEVER UINT64_MAX

struct schedule {
	uint64_t end_ns;
	uint64_t interval_end_ns;
	uint64_t intervals_left;
	uint64_t poll_ns;
	uint64_t events_since_ns;
	uint64_t swept_ns;
};

static uint64_t now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static int add_companion(struct session *session)
{
	int err = session_add(session, &pmu_companion, NULL);

	if (err)
		return err;
	session->companion = &session->instances[session->nr_instances - 1];
	session->companion->is_source = true;
	return 0;
}

int session_open(struct session *session)
{
	char **command = session->opts->target.command;
	struct problem problem = {};
	int err = 0;

	session->interval_ns = session->opts->interval_ns;
	if (command) {
		err = child_fork(&session->child, command,
				 !output_opts_file(&session->opts->output));
		if (err)
			return session_fail(session, err, "cannot start %s: %s", command[0],
					    strerror(-err));
	}
	/* After the fork, which keeps its limits and signals, and before any other thread. */
	helper_start();
	descriptors_make_room();
	err = signals_start(&session->signals, session->child.pid);
	if (err == -EAGAIN) {
		/* With room for just one more task, asp can do without its helper. */
		helper_stop(err);
		err = signals_start(&session->signals, session->child.pid);
	}
	if (!err)
		err = exit_watch_new(&session->opts->target, session->child.pid,
				     &session->exit_watch, &problem);
	if (*problem.text)
		return session_fail(session, err, "%s", problem.text);
	if (!err && session->opts->pmu)
		err = add_companion(session);
	return err ?: session_open_all(session);
}

static int deliver(struct session *session, struct report *report, struct span span)
{
	const struct listener *listener = session->listener;
	int err = 0;

	report->start_ns = span.start_ns + session->wall_offset_ns;
	report->duration_ns = span.end_ns - span.start_ns;
	for (size_t i = 0; i < report->nr_tables; i++)
		table_sort(report->tables[i]);
	if (listener->report)
		err = listener->report(listener->ctx, report);
	for (size_t i = 0; i < report->nr_tables; i++)
		table_clear(report->tables[i]);
	return err;
}

static int deliver_events(struct session *session, struct schedule *schedule)
{
	struct span span = { schedule->events_since_ns, now() };
	int err = 0;

	schedule->events_since_ns = span.end_ns;
	for (size_t i = 0; !err && i < session->nr_ordered; i++) {
		struct instance *instance = session->order[i];

		for (size_t t = 0; !err && t < instance->nr_tables; t++) {
			struct report report = {
				.command = instance->collector->name,
				.lost = &(struct counts){},
				.tables = &instance->tables[t],
				.nr_tables = 1,
				.events_only = true,
			};

			if (instance->tables[t]->view == VIEW_EVENTS &&
			    instance->tables[t]->nr_rows)
				err = deliver(session, &report, span);
		}
	}
	return err;
}

/* What a source loses is missing from each collector that uses it. */
static int inherit_losses(const struct session *session, struct instance *instance,
			  struct counts *shared)
{
	int err = 0;

	for (size_t i = 0; !err && i < session->nr_instances; i++) {
		const struct instance *source = &session->instances[i];
		const struct counts *lost = &source->lost;

		if (!source->is_source || !(instance->sources & (1U << i)))
			continue;
		err = counts_merge(&instance->lost, lost);
		for (size_t at = 0; !err && at < lost->nr; at++) {
			char name[128];

			snprintf(name, sizeof(name), "%s.%s", source->collector->name,
				 lost->items[at].name);
			if (lost->items[at].value)
				err = counts_add(shared, name, lost->items[at].value);
		}
	}
	return err;
}

static int deliver_interval(struct session *session, struct instance *instance,
			    struct instance *companion)
{
	struct table *tables[2 * MAX_TABLES];
	struct counts shared = {};
	struct report report = {
		.command = instance->collector->name,
		.lost = &instance->lost,
		.shared_lost = &shared,
		.tables = memcpy(tables, instance->tables, sizeof(instance->tables)),
		.nr_tables = instance->nr_tables,
		.nr_paired = companion ? companion->nr_tables : 0,
	};
	int err = 0;

	for (size_t i = 0; i < report.nr_paired; i++)
		tables[report.nr_tables++] = companion->tables[i];
	if (companion)
		err = counts_merge(&instance->lost, &companion->lost);
	err = err ?: inherit_losses(session, instance, &shared);
	err = err ?: deliver(session, &report, session->span);
	counts_clear(&shared);
	return err;
}

static int deliver_intervals(struct session *session)
{
	struct instance *companion = session->companion;
	int err = 0;

	for (size_t i = 0; !err && i < session->nr_ordered; i++) {
		if (session->order[i]->is_source || session->order[i]->err)
			continue;
		err = deliver_interval(session, session->order[i], companion);
		companion = NULL;
	}
	for (size_t i = 0; i < session->nr_instances; i++) {
		struct instance *instance = &session->instances[i];

		counts_clear(&instance->lost);
		/* A collector that runs only as another's source has tables that nobody reads. */
		for (size_t t = 0; instance->is_source && t < instance->nr_tables; t++)
			table_clear(instance->tables[t]);
	}
	return err;
}

/* By time too: the runtimes' caches shrink only after a sweep, and can far outgrow the pool. */
static void sweep_stacks(struct session *session, struct schedule *schedule)
{
	if (!stack_pool_sweep_is_due(session->pool) &&
	    session->span.end_ns - schedule->swept_ns < SWEEP_PERIOD_NS)
		return;
	stack_pool_sweep(session->pool);
	/* The C library would keep for good what one burst of connections or threads once took. */
	malloc_trim(0);
	schedule->swept_ns = session->span.end_ns;
}

static int end_interval(struct session *session, struct schedule *schedule)
{
	const struct listener *listener = session->listener;
	int err = 0;

	if (listener->interval_ending)
		listener->interval_ending(listener->ctx);
	session->span.end_ns = now();
	if (session->over)
		err = session_step_all(session, stop);
	err = err ?: session_step_all(session, read) ?: deliver_events(session, schedule);
	err = err ?: deliver_intervals(session);
	if (!err && listener->interval_done)
		err = listener->interval_done(listener->ctx);
	if (listener->streams)
		sweep_stacks(session, schedule);
	session->span.start_ns = session->span.end_ns;
	return err;
}

/* Sleeps until something is due. Sets session->over on a signal, or when the target is gone. */
static int wait_for_work(struct session *session, const struct schedule *schedule)
{
	uint64_t due = MIN(MIN(schedule->end_ns, schedule->interval_end_ns), schedule->poll_ns);
	uint64_t from = now(), wait = due > from ? due - from : 0;
	struct timespec timeout = { (time_t)(wait / NSEC_PER_SEC), (long)(wait % NSEC_PER_SEC) };
	struct pollfd fds[2 + MAX_WATCHES] = {
		{ .fd = session->signals.fd, .events = POLLIN },
		{ .fd = exit_watch_fd(session->exit_watch), .events = POLLIN },
	};
	int err = 0;

	memcpy(&fds[2], session->watches, session->nr_watches * sizeof(*fds));
	if (ppoll(fds, 2 + session->nr_watches, &timeout, NULL) < 0 && errno != EINTR)
		return -errno;
	session->over = fds[0].revents || exit_watch_all_gone(session->exit_watch);
	for (size_t i = 0; !err && !session->over && i < session->nr_watches; i++) {
		struct instance *watcher = session->watchers[i];

		if (fds[2 + i].revents)
			err = session_step(session, watcher, watcher->collector->poll);
	}
	return err;
}

/* A thread costs the same in every interval, even asleep, and none can be sampled away. */
static uint64_t next_interval_ns(struct session *session)
{
	const struct run_opts *opts = session->opts;
	double affordable = THREADS_PER_PERCENT * opts->stacks.budget_percent;
	uint64_t stretch = MIN((uint64_t)ceil((double)session->nr_threads / affordable),
			       opts->max_interval_ns / opts->interval_ns);

	if (stretch <= 1)
		return opts->interval_ns;
	session_hint(
		session,
		"to keep to --budget with so many threads, intervals are longer than a second; --interval fixes their length");
	return opts->interval_ns * stretch;
}

static int do_work(struct session *session, struct schedule *schedule)
{
	uint64_t time = now(), interval_ns = session->interval_ns;
	bool interval_ended = time >= schedule->interval_end_ns;
	int err = 0;

	if (time >= schedule->end_ns || (interval_ended && !--schedule->intervals_left))
		session->over = true;
	if (session->over || interval_ended)
		err = end_interval(session, schedule);
	if (err || session->over)
		return err;
	/* A read that overruns lengthens the next interval; each report has its true duration. */
	while (interval_ended && schedule->interval_end_ns <= now()) {
		session->interval_ns = next_interval_ns(session);
		schedule->interval_end_ns += session->interval_ns;
	}
	/* Collectors learn of the next interval's length as they are polled. */
	if (time < schedule->poll_ns && session->interval_ns == interval_ns)
		return 0;
	schedule->poll_ns = time + POLL_PERIOD_NS;
	err = session_step_all(session, poll) ?: deliver_events(session, schedule);
	if (!err)
		session_close_dropped(session);
	return err;
}

static int stop_at_first(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	return 1;
}

/* A misspelt name would otherwise give empty tables, which look like a quiet target. */
static void hint_if_target_is_absent(struct session *session)
{
	const struct target_opts *target = &session->opts->target;
	struct cgroup_place cgroup;
	struct thread_search search = {
		.target = target,
		.cgroup_dir = target->cgroup ? cgroup.dir : NULL,
		.found = stop_at_first,
	};

	if (target->command || !(target->comm || target->cgroup) || !procfs_is_ours() ||
	    (target->cgroup && cgroup_find(target->cgroup, &cgroup)))
		return;
	if (!threads_scan(&search))
		session_hint(session, "no thread matches the target so far; check it with ps -eL");
	threads_release(&search);
}

static int start(struct session *session, struct schedule *schedule)
{
	const struct listener *listener = session->listener;
	const struct run_opts *opts = session->opts;
	uint64_t time = now();
	int err;

	session->wall_offset_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - time);
	session->span = (struct span){ time, time };
	*schedule = (struct schedule){
		.end_ns = opts->duration_ns ? time + opts->duration_ns : NEVER,
		.interval_end_ns = opts->interval_ns ? time + opts->interval_ns : NEVER,
		.intervals_left = opts->count ?: NEVER,
		.poll_ns = time + POLL_PERIOD_NS,
		.events_since_ns = time,
		.swept_ns = time,
	};
	err = session_step_all(session, start);
	if (!err && listener->started)
		err = listener->started(listener->ctx);
	if (err || !session->child.pid)
		return err;
	err = child_release(&session->child);
	if (err == -EPIPE || err == -ECONNRESET)
		return session_fail(session, err, "a signal came before %s could start",
				    opts->target.command[0]);
	if (err)
		session_fail(session, err, "cannot run %s: %s; check its name and PATH",
			     opts->target.command[0], strerror(-err));
	return err;
}

int session_run(struct session *session)
{
	struct schedule schedule;
	int err;

	if (session->no_window) {
		session->wall_offset_ns = (int64_t)clock_ns(CLOCK_REALTIME);
		return deliver_intervals(session);
	}
	err = start(session, &schedule);
	if (!err)
		hint_if_target_is_absent(session);
	while (!err && !session->over)
		err = wait_for_work(session, &schedule) ?: do_work(session, &schedule);
	return err;
}

int session_exit_status(struct session *session)
{
	if (signals_received(&session->signals))
		child_await(&session->child);
	return child_finish(&session->child);
}
