// SPDX-License-Identifier: MIT
/*
 * asp-wss: how much memory a target touches. Each interval begins by marking its pages as unused.
 * They are then counted at ever longer times from that one reset, and last as the interval ends.
 */
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "collect/pmu/threads.h"
#include "collect/session.h"
#include "collect/wss/idle_pages.h"
#include "collect/wss/memory_cgroup.h"
#include "collect/wss/references.h"
#include "model/units.h"
#include "sys/cgroup.h"
#include "sys/helper.h"
#include "sys/problem.h"
#include "sys/sysfs.h"

/* A count holds the target's memory map, so the next waits for this many times as long. */
#define REST_FACTOR 5
#define WINDOW_TOLERANCE 0.1
#define NOTABLE_DOUBT 0.05 /* of the working set, for the closing line to give its range */

static const double window_seconds[] = { 0.1, 0.2, 0.5, 1,   2,   5,    10,
					 30,  60,  120, 300, 600, 1800, 3600 };

static const struct column columns[] = {
	{ "window_ns", "WINDOW", TYPE_INT, UNIT_NS, .merge = MERGE_KEY },
	{ "working_set_bytes", "WORKING SET", TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "anon_bytes", "ANON", TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "file_bytes", "FILE", TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "resident_bytes", "RESIDENT", TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "unmeasured_bytes", "UNMEASURED", TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "limit_bytes", "LIMIT", TYPE_INT, UNIT_BYTES, .merge = MERGE_LAST },
	{ "min_bytes", NULL, TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "huge_bytes", NULL, TYPE_INT, UNIT_BYTES, .merge = MERGE_MAX },
	{ "reclaimed", NULL, TYPE_BOOL, .merge = MERGE_MAX },
	{ "processes", NULL, TYPE_INT, UNIT_COUNT, .merge = MERGE_MAX },
	{ "method", NULL, TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct table_def windows_table = { "windows", NULL, VIEW_GRID,
						TABLE_COLUMNS(columns) };

struct wss {
	struct session *session;
	struct table *table;
	struct idle_pages *idle_pages; /* NULL with reference bits */

	struct cgroup_place place;
	struct thread_search search;
	struct id_list pids;
	struct id_list tasks; /* a live thread of each */
	struct memory_cgroup cgroup;
	bool lacks_cache;     /* it is a cgroup, but one whose page cache is not known */
	bool is_whole_cgroup; /* all that is charged to it is the target's */
	struct mapping_uses uses;
	struct problem problem; /* with one of the processes, at the last visit */

	int timer_fd;
	uint64_t reset_ns;
	double reclaims_at_reset;
	struct working_set most; /* since the reset */
	bool has_measured;
};

static const char *method_of(const struct wss *wss)
{
	return wss->idle_pages ? "idle-page tracking" : "reference bits";
}

/* A kernel thread has none, and nor has a main thread that ended before the others. */
static bool has_memory(pid_t tid)
{
	struct sysfs_line sizes;

	return !sysfs_read(&sizes, "/proc/%d/statm", tid) && *sizes.text != '0';
}

/* A process's threads come in a row, unless the user has listed it or them. */
static bool is_noted(const struct wss *wss, pid_t pid)
{
	const struct target_opts *target = wss->search.target;
	size_t first = target->pids.nr || target->tids.nr ? 0 : MAX(wss->pids.nr, 1) - 1;

	for (size_t i = first; i < wss->pids.nr; i++) {
		if (wss->pids.ids[i] == pid)
			return true;
	}
	return false;
}

static int note_thread(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	struct wss *wss = ctx;

	if (pid == getpid() || pid == helper_pid() || is_noted(wss, pid) || !has_memory(tid))
		return 0;
	return id_list_add(&wss->pids, pid) ?: id_list_add(&wss->tasks, tid);
}

static int explain(struct wss *wss, pid_t pid, pid_t tid, int err)
{
	/* The files of a process that has just exited are root's. */
	if (err && !has_memory(tid))
		return 0;
	if (err == -ETIME)
		return problem_set(
			&wss->problem, err,
			"the memory map of process %d stays locked; asp-offcpu -p %d shows why",
			pid, pid);
	if (err == -EACCES || err == -EPERM)
		return problem_set(&wss->problem, err,
				   "may not look at the memory of process %d; run with sudo", pid);
	return err == -ESRCH ? 0 : err;
}

/* Finds the target's processes afresh, and takes each through @step. */
static int visit_processes(struct wss *wss, int (*step)(struct wss *wss, pid_t tid))
{
	int err;

	wss->pids.nr = wss->tasks.nr = 0;
	wss->problem = (struct problem){};
	err = threads_scan(&wss->search);
	for (size_t i = 0; !err && i < wss->tasks.nr; i++)
		err = explain(wss, wss->pids.ids[i], wss->tasks.ids[i],
			      step(wss, wss->tasks.ids[i]));
	if (!wss->is_whole_cgroup)
		memory_cgroup_of(&wss->cgroup, &wss->tasks);
	return err;
}

static int clear_references(struct wss *wss, pid_t tid)
{
	return memory_map_clear_references(tid);
}

static int read_uses(struct wss *wss, pid_t tid)
{
	return memory_map_read_uses(tid, &wss->uses);
}

static int add_frames(struct wss *wss, pid_t tid)
{
	return memory_map_visit_frames(tid, idle_pages_add, wss->idle_pages);
}

static int find_frames(struct wss *wss)
{
	int err;

	idle_pages_forget(wss->idle_pages);
	err = visit_processes(wss, add_frames);
	if (!err && wss->is_whole_cgroup)
		err = idle_pages_add_cgroup(wss->idle_pages, wss->cgroup.dir);
	return err;
}

static uint64_t nth_window_ns(size_t n)
{
	size_t last = ARRAY_SIZE(window_seconds) - 1;

	return llround(window_seconds[MIN(n, last)] * NSEC_PER_SEC) << (MAX(n, last) - last);
}

/* A round figure, so that the rows of several intervals or runs match. */
static int64_t round_window(double ns)
{
	double step = pow(10, floor(log10(fmax(ns, 10))) - 1);

	for (size_t n = 0; (double)nth_window_ns(n) < 2 * ns; n++) {
		if (fabs((double)nth_window_ns(n) - ns) <= WINDOW_TOLERANCE * ns)
			return (int64_t)nth_window_ns(n);
	}
	return llround(round(ns / step) * step);
}

/* @since_ns is when the work that has just ended began. */
static int schedule_count(struct wss *wss, uint64_t since_ns)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), rested = now + REST_FACTOR * (now - since_ns);
	struct itimerspec timer = {};
	size_t n = 0;

	while (wss->reset_ns + nth_window_ns(n) <= rested)
		n++;
	timer.it_value = clock_after(CLOCK_MONOTONIC, wss->reset_ns + nth_window_ns(n) - now);
	return timerfd_settime(wss->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL) ? -errno : 0;
}

/* A count takes the pages in the order of the reset, so a window runs from start to start. */
static int reset(void *state)
{
	struct wss *wss = state;
	int err;

	wss->reset_ns = clock_ns(CLOCK_MONOTONIC);
	if (wss->idle_pages)
		err = find_frames(wss) ?: idle_pages_mark(wss->idle_pages);
	else
		err = visit_processes(wss, clear_references);
	if (*wss->problem.text)
		return session_fail(wss->session, err, "%s", wss->problem.text);
	wss->most = (struct working_set){};
	wss->reclaims_at_reset = memory_cgroup_reclaims(&wss->cgroup);
	return err ?: schedule_count(wss, wss->reset_ns);
}

static int count_pages(struct wss *wss, struct working_set *set)
{
	int err;

	if (wss->idle_pages)
		return find_frames(wss) ?: idle_pages_count(wss->idle_pages, set);
	wss->uses.nr = 0;
	err = visit_processes(wss, read_uses);
	*set = references_count(&wss->uses);
	if (wss->is_whole_cgroup)
		set->unmeasured += (uint64_t)fmax(memory_cgroup_unmapped_cache(&wss->cgroup), 0);
	return err;
}

/* A window includes the shorter ones, even if their pages have since been freed or reclaimed. */
static void include_shorter_windows(struct working_set *set, const struct working_set *most)
{
	if (most->anon + most->file > set->anon + set->file) {
		set->anon = most->anon;
		set->file = most->file;
	}
	set->min = MAX(set->min, most->min);
	set->resident = MAX(set->resident, most->resident);
	set->huge = MAX(set->huge, most->huge);
	set->unmeasured = MAX(set->unmeasured, most->unmeasured);
}

static void give_verdict(const struct wss *wss, const struct working_set *set, bool reclaimed)
{
	double touched = (double)(set->anon + set->file);
	char doubts[256] = "";

	if ((double)set->min < (1 - NOTABLE_DOUBT) * touched)
		text_append(doubts, sizeof(doubts),
			    "; they share pages, so the last figure could be as low as %s",
			    quantity_of((double)set->min, UNIT_BYTES).text);
	if ((double)set->huge > NOTABLE_DOUBT * (double)set->resident)
		text_append(doubts, sizeof(doubts), "; %s is in huge pages, which count whole",
			    quantity_of((double)set->huge, UNIT_BYTES).text);
	if (reclaimed)
		text_append(doubts, sizeof(doubts),
			    "; memory was being reclaimed, so the figures may be too low");
	session_verdict(wss->session, "%zu %s, by %s%s", wss->tasks.nr,
			wss->tasks.nr == 1 ? "process" : "processes", method_of(wss), doubts);
}

static int add_window(struct wss *wss, uint64_t now_ns)
{
	struct working_set set = {};
	int err = count_pages(wss, &set);
	double limit, reclaims;

	/* A figure without that process would be too low, but other windows are still right. */
	if (*wss->problem.text) {
		session_hint(wss->session, "%s", wss->problem.text);
		return session_lost(wss->session, "windows", 1);
	}
	/* A process that has exited has no working set, which is not one of 0. */
	if (err || !wss->tasks.nr || !set.resident)
		return err;
	include_shorter_windows(&set, &wss->most);
	wss->most = set;
	limit = memory_cgroup_limit(&wss->cgroup);
	reclaims = memory_cgroup_reclaims(&wss->cgroup) - wss->reclaims_at_reset;
	wss->has_measured = true;
	give_verdict(wss, &set, reclaims > 0);
	return table_add(wss->table,
			 (struct cell[]){
				 cell_int(round_window((double)(now_ns - wss->reset_ns))),
				 cell_int((int64_t)(set.anon + set.file)),
				 cell_int((int64_t)set.anon),
				 cell_int((int64_t)set.file),
				 cell_int((int64_t)set.resident),
				 cell_int_if(!wss->lacks_cache, (int64_t)set.unmeasured),
				 cell_int_if(!isnan(limit), (int64_t)fmax(limit, 0)),
				 cell_int((int64_t)set.min),
				 cell_int((int64_t)set.huge),
				 cell_int_if(!isnan(reclaims), reclaims > 0),
				 cell_int((int64_t)wss->tasks.nr),
				 cell_text(method_of(wss)),
			 });
}

static int wss_poll(void *state)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), expiries;
	struct wss *wss = state;

	if (read(wss->timer_fd, &expiries, sizeof(expiries)) < 0)
		return errno == EAGAIN ? 0 : -errno;
	return add_window(wss, now) ?: schedule_count(wss, now);
}

static int wss_read(void *state)
{
	struct wss *wss = state;
	int err = add_window(wss, clock_ns(CLOCK_MONOTONIC))
			  ?: session_lost(wss->session, "windows", 0);

	if (err || !session_is_over(wss->session))
		return err ?: reset(wss);
	if (!wss->has_measured)
		session_verdict(
			wss->session,
			"nothing was measured: no process of the target lived to the end of a window");
	return 0;
}

static int open_target(struct wss *wss, const struct target_opts *target)
{
	int err;

	if (target_is_whole_machine(target))
		return session_misuse(
			wss->session,
			"give a target: -p PID, --cgroup PATH, --comm NAME or -- COMMAND");
	if (!procfs_is_ours())
		return session_fail(wss->session, -ESRCH,
				    "/proc is that of another PID namespace; mount this one's");
	wss->search = (struct thread_search){
		.target = target,
		.cgroup_dir = target->cgroup ? wss->place.dir : NULL,
		.child = session_child(wss->session),
		.found = note_thread,
		.ctx = wss,
	};
	if (!target->cgroup)
		return 0;
	err = session_find_cgroup(wss->session, &wss->place);
	if (err || target_names_tasks(target) || target->comm)
		return err;
	wss->is_whole_cgroup =
		memory_cgroup_at(&wss->cgroup, wss->place.dir + wss->place.mount_length);
	wss->lacks_cache = !wss->is_whole_cgroup;
	if (wss->lacks_cache)
		session_hint(
			wss->session,
			"that cgroup has no memory controller, so files that it reads but does not map are left out");
	return 0;
}

static int wss_open(void *state, struct session *session)
{
	struct wss *wss = state;

	wss->session = session;
	wss->table = session_table(session, &windows_table);
	return wss->table ? open_target(wss, &session_opts(session)->target) : -ENOMEM;
}

static int wss_load(void *state)
{
	struct wss *wss = state;
	int err = idle_pages_new(&wss->idle_pages);

	if (err && err != -EOPNOTSUPP)
		return err;
	if (err && access("/proc/self/clear_refs", F_OK))
		return session_fail(
			wss->session, err,
			"this kernel does not show which pages are used; boot one with CONFIG_PROC_PAGE_MONITOR");
	session_method(wss->session, "touched pages", method_of(wss));
	wss->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	return wss->timer_fd < 0 ? -errno : session_watch(wss->session, wss->timer_fd);
}

static void wss_close(void *state)
{
	struct wss *wss = state;

	idle_pages_free(wss->idle_pages);
	threads_release(&wss->search);
	free(wss->pids.ids);
	free(wss->tasks.ids);
	free(wss->uses.items);
	if (wss->timer_fd >= 0)
		close(wss->timer_fd);
}

static const struct option_def options[] = {
	{ OPTION_TIMESTAMP },
	{},
};

static const struct card cards[] = {
	{ "grid", "memory", "windows", "Working set", .id = "working-set" },
	{},
};

const struct collector wss_collector = {
	.name = "wss",
	.summary = "The working set: how much of its memory a target really uses",
	.examples = "  asp-wss -p 181                        windows of up to 10 seconds\n"
		    "  asp-wss --cgroup /app --duration 10m  for sizing a container\n"
		    "  asp-wss -p 181 60                     afresh every minute",
	.subject = "the pages that are touched",
	.flags = TAKES_TARGET | NEEDS_TARGET | TAKES_INTERVAL,
	.runs_alone = true,
	.layout = { "memory", cards },
	.options = options,
	.default_duration_ns = 10 * NSEC_PER_SEC,
	.state_size = sizeof(struct wss),
	.defaults = &(const struct wss){ .timer_fd = -1 },
	.open = wss_open,
	.load = wss_load,
	.start = reset,
	.poll = wss_poll,
	.read = wss_read,
	.close = wss_close,
};
