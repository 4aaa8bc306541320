// SPDX-License-Identifier: MIT
/* Starts, reads and stops the gauges. */
#include "collect/pmu/counting.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define ALL_COUNTED 0.9995 /* two clocks on one thread differ by microseconds */
/* Intel's top-down register holds 8-bit fractions, which coarsen until it is read. */
#define READ_PERIOD_NS (2 * NSEC_PER_SEC)

static int read_idle(struct counting *counting)
{
	int err = counting->whole.kind == GAUGE_CPUS ? gauge_read_idle(&counting->scope) : 0;

	return err ? session_fail(counting->session, err, "cannot read /proc/stat; mount proc") : 0;
}

int counting_start(struct counting *counting)
{
	int err = counting->searching ? counting_rescan(counting, false) : read_idle(counting);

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
		return counting_rescan(counting, true);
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
	counting_drop_threads(counting);
	gauge_close(&counting->whole);
	gauge_close(&counting->uncore);
	rows_clear(&counting->scope.rows);
	threads_release(&counting->search);
	if (counting->timer_fd >= 0)
		close(counting->timer_fd);
	if (counting->command_clock_fd >= 0)
		close(counting->command_clock_fd);
}
