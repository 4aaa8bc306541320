// SPDX-License-Identifier: MIT
/* Reads a run into a window. No other part of triage names a column. */
#include "analyze/triage/window.h"

#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>

#include "analyze/triage/kinds.h"
#include "model/table.h"

#define STEADY_SHARE 0.7 /* of the intervals */

struct allocation {
	struct allocation *next;
	max_align_t bytes[];
};

/* A column, and the member of a struct that takes its value. */
struct field {
	const char *column;
	size_t offset;
	void (*read)(const struct table *table, size_t row, const char *column, void *member);
};

/* clang-format off */
#define FIELD_AS(type, member, column)                        \
	{ column, offsetof(struct type, member),              \
	  _Generic(((struct type *)0)->member,                \
		   struct figure: read_figure, int: read_id,  \
		   const char *: read_name,                   \
		   enum wait_reason: read_reason,             \
		   const struct stack *: read_stack,          \
		   const struct counts *: read_counts) }
#define FIELD(type, member) FIELD_AS(type, member, #member)
#define FIELDS(...) (const struct field[]){ __VA_ARGS__, {} }
/* clang-format on */

void *window_alloc(struct window *w, size_t nr, size_t size)
{
	struct allocation *allocation = calloc(1, sizeof(*allocation) + nr * size);

	if (!allocation) {
		w->err = -ENOMEM;
		return NULL;
	}
	allocation->next = w->allocations;
	w->allocations = allocation;
	return allocation->bytes;
}

static struct figure figure_at(const struct table *table, size_t row, const char *column)
{
	return figure(row < table->nr_rows ? table_number(table, row, column) : NAN);
}

static int id_at(const struct table *table, size_t row, const char *column)
{
	return (int)clamp(value_or(figure_at(table, row, column), 0), 0, INT_MAX);
}

static const char *name_at(const struct table *table, size_t row, const char *column)
{
	return (row < table->nr_rows ? table_text(table, row, column) : NULL) ?: "?";
}

static void read_figure(const struct table *table, size_t row, const char *column, void *member)
{
	*(struct figure *)member = figure_at(table, row, column);
}

static void read_id(const struct table *table, size_t row, const char *column, void *member)
{
	*(int *)member = id_at(table, row, column);
}

static void read_name(const struct table *table, size_t row, const char *column, void *member)
{
	*(const char **)member = name_at(table, row, column);
}

static void read_reason(const struct table *table, size_t row, const char *column, void *member)
{
	*(enum wait_reason *)member = wait_reason_named(table_text(table, row, column));
}

static void read_stack(const struct table *table, size_t row, const char *column, void *member)
{
	static const struct stack empty;
	const struct cell *cell = table_cell(table, row, column, TYPE_STACK);

	*(const struct stack **)member = cell ? cell->stack : &empty;
}

static void read_counts(const struct table *table, size_t row, const char *column, void *member)
{
	const struct cell *cell = table_cell(table, row, column, TYPE_COUNTS);

	*(const struct counts **)member = cell ? cell->counts : NULL;
}

/* Of a histogram. */
static void read_mean(const struct table *table, size_t row, const char *column, void *member)
{
	const struct cell *cell = table_cell(table, row, column, TYPE_HIST);

	*(struct figure *)member =
		figure(cell ? (double)cell->hist->sum / (double)cell->hist->count : NAN);
}

static struct figure percentile_at(const struct table *table, size_t row, const char *column,
				   double percent)
{
	const struct cell *cell = table_cell(table, row, column, TYPE_HIST);

	return figure(cell && cell->hist->count ? (double)hist_percentile(cell->hist, percent)
						: NAN);
}

static void read_median(const struct table *table, size_t row, const char *column, void *member)
{
	*(struct figure *)member = percentile_at(table, row, column, 50);
}

static void read_p99(const struct table *table, size_t row, const char *column, void *member)
{
	*(struct figure *)member = percentile_at(table, row, column, 99);
}

static const struct table no_table;

static const struct table *table_of(const struct window *w, const char *collector, const char *name)
{
	return run_table(w->run, collector, name) ?: &no_table;
}

/* Past the last row if there is none. */
static size_t row_with(const struct table *table, const char *column, const char *name)
{
	size_t row = 0;

	while (row < table->nr_rows && strcmp(name_at(table, row, column), name) != 0)
		row++;
	return row;
}

static void read_row(void *item, const struct table *table, size_t row, const struct field *fields)
{
	for (const struct field *field = fields; field->column; field++)
		field->read(table, row, field->column, (char *)item + field->offset);
}

static void *read_rows(struct window *w, const struct table *table, size_t size, size_t *nr,
		       const struct field *fields)
{
	char *items = window_alloc(w, table->nr_rows, size);
	struct own own = run_own(w->run);

	for (size_t row = 0; items && row < table->nr_rows; row++) {
		if (!own_has_row(&own, table, row))
			read_row(items + size * (*nr)++, table, row, fields);
	}
	return items;
}

#define read_list(w, list, collector, name, ...)                                                \
	do {                                                                                    \
		const struct table *_table = table_of(w, collector, name);                      \
                                                                                                \
		(w)->list.measured = _table != &no_table;                                       \
		(w)->list.items = read_rows(w, _table, sizeof(*(w)->list.items), &(w)->list.nr, \
					    FIELDS(__VA_ARGS__));                               \
	} while (0)

static int blame_by_holder(const void *a, const void *b)
{
	return strcmp(((const struct blame *)a)->holder_comm,
		      ((const struct blame *)b)->holder_comm);
}

static void read_scheduler(struct window *w)
{
	read_list(w, threads, "tsa", "threads", FIELD(thread, pid), FIELD(thread, tid),
		  FIELD(thread, comm), FIELD(thread, crowd),
		  FIELD_AS(thread, ns[RUNNING], "executing_ns"),
		  FIELD_AS(thread, ns[IN_KERNEL], "system_ns"),
		  FIELD_AS(thread, ns[QUEUED], "queued_ns"),
		  FIELD_AS(thread, ns[THROTTLED], "throttled_ns"),
		  FIELD_AS(thread, ns[SWAPPING], "swapping_ns"),
		  FIELD_AS(thread, ns[PAGING_IN], "page_in_ns"),
		  FIELD_AS(thread, ns[ON_DISK], "disk_ns"),
		  FIELD_AS(thread, ns[ON_NETWORK], "network_ns"),
		  FIELD_AS(thread, ns[ON_LOCK], "lock_ns"), FIELD(thread, runnable_ns),
		  FIELD(thread, sleeping_ns), FIELD(thread, idle_ns));
	read_list(w, locks, "tsa", "locks", FIELD(lock, pid), FIELD_AS(lock, name, "lock"),
		  FIELD(lock, type), FIELD(lock, wait_ns), FIELD(lock, holder_tid),
		  FIELD(lock, holder_comm));
	read_list(w, deadlock_links, "tsa", "deadlocks", FIELD(deadlock_link, cycle),
		  FIELD(deadlock_link, pid), FIELD(deadlock_link, tid), FIELD(deadlock_link, comm),
		  FIELD(deadlock_link, holder_tid), FIELD(deadlock_link, holder_comm));
	read_list(w, queue_latencies, "runqlat", "latency", FIELD(queue_latency, pid),
		  FIELD(queue_latency, comm),
		  { "latency_ns", offsetof(struct queue_latency, mean_ns), read_mean });
	read_list(w, blames, "runqlat", "blame", FIELD(blame, pid), FIELD(blame, comm),
		  FIELD(blame, cause), FIELD(blame, holder_pid), FIELD(blame, holder_comm),
		  FIELD(blame, time_ns));
}

static void read_stacks(struct window *w)
{
	read_list(w, on_cpu, "profile", "stacks", FIELD(code_sample, pid), FIELD(code_sample, comm),
		  FIELD(code_sample, frames), FIELD_AS(code_sample, weight, "samples"));
	read_list(w, off_cpu, "offcpu", "stacks", FIELD(code_sample, pid), FIELD(code_sample, comm),
		  FIELD(code_sample, frames), FIELD_AS(code_sample, weight, "time_ns"),
		  FIELD(code_sample, reason));
	read_list(w, growth, "growth", "stacks", FIELD(code_sample, pid), FIELD(code_sample, comm),
		  FIELD(code_sample, frames), FIELD_AS(code_sample, weight, "bytes"));
	/* Stacks that do not go by process say nothing of one. */
	if (table_column(table_of(w, "offcpu", "stacks"), "pid") < 0)
		w->off_cpu = (typeof(w->off_cpu)){ .items = w->off_cpu.items };
}

/* From the first type of core that has it. */
static struct figure pmu_metric(const struct window *w, const char *name)
{
	const struct table *metrics = table_of(w, "pmu", "metrics");
	struct figure value = {};

	for (size_t row = 0; !value.known && row < metrics->nr_rows; row++) {
		if (!strcmp(name_at(metrics, row, "metric"), name))
			value = figure_at(metrics, row, "value");
	}
	return value;
}

static void read_cpus(struct window *w)
{
	const struct table *resources = table_of(w, "use", "resources");
	const struct field *load =
		FIELDS(FIELD(resource_load, saturation), FIELD(resource_load, peak_saturation));

	read_row(&w->cpu, table_of(w, "use", "cpu"), 0,
		 FIELDS(FIELD(cpu, cpus), FIELD(cpu, utilization), FIELD(cpu, steal),
			FIELD(cpu, temperature_celsius), FIELD(cpu, frequency_hz)));
	read_list(w, cpus, "use", "cpus", FIELD(cpu, cpu), FIELD(cpu, irq), FIELD(cpu, softirq),
		  FIELD(cpu, steal));
	read_row(&w->run_queues, resources, row_with(resources, "resource", "cpu"), load);
	read_row(&w->thermal, resources, row_with(resources, "resource", "thermal"), load);
	read_row(&w->quota, table_of(w, "use", "cgroup_cpu"), 0,
		 FIELDS(FIELD(cgroup_quota, quota_cpus), FIELD(cgroup_quota, periods),
			FIELD(cgroup_quota, throttled_periods)));
	read_list(w, interrupts, "use", "interrupts", FIELD(interrupt, irq), FIELD(interrupt, name),
		  FIELD(interrupt, device), FIELD(interrupt, busiest_cpu),
		  FIELD(interrupt, interrupts));
	w->ipc = pmu_metric(w, "ipc");
	w->frontend_stalls = pmu_metric(w, "frontend_stall_ratio");
	w->backend_stalls = pmu_metric(w, "backend_stall_ratio");
	w->counted_cpus = pmu_metric(w, "cpus_utilized");
}

static void read_memory(struct window *w)
{
	const struct table *pressure = table_of(w, "use", "pressure");

	read_row(&w->memory, table_of(w, "use", "memory"), 0,
		 FIELDS(FIELD(machine_memory, total_bytes), FIELD(machine_memory, available_bytes),
			FIELD(machine_memory, oom_kills)));
	read_row(&w->cgroup, table_of(w, "use", "cgroup_memory"), 0,
		 FIELDS(FIELD(cgroup_memory, cgroup), FIELD(cgroup_memory, limit_bytes),
			FIELD(cgroup_memory, working_set_bytes), FIELD(cgroup_memory, limit_hits),
			FIELD(cgroup_memory, oom_kills)));
	w->memory_stalls = figure_at(pressure, row_with(pressure, "resource", "memory"), "some");
	w->pages_scanned = figure_at(table_of(w, "use", "paging"), 0, "scanned_per_second");
	read_list(w, nodes, "use", "nodes", FIELD(numa_node, node), FIELD(numa_node, local_pages),
		  FIELD(numa_node, remote_pages));
	read_list(w, usages, "use", "processes", FIELD(process_usage, pid),
		  FIELD(process_usage, comm), FIELD(process_usage, rss_bytes),
		  FIELD(process_usage, age_ns), FIELD(process_usage, anon_growth_bytes),
		  FIELD(process_usage, fds), FIELD(process_usage, fd_limit));
}

static void read_storage(struct window *w)
{
	const struct table *limits = table_of(w, "use", "limits");

	read_list(w, disks, "use", "disks", FIELD(disk, disk), FIELD(disk, utilization),
		  FIELD(disk, reads_per_second), FIELD(disk, writes_per_second),
		  FIELD(disk, wait_ns));
	read_list(w, file_waits, "offcpu", "files", FIELD(file_wait, pid), FIELD(file_wait, comm),
		  FIELD(file_wait, file), FIELD(file_wait, disk), FIELD(file_wait, reason),
		  FIELD(file_wait, time_ns));
	w->most_awaited_disk = name_at(table_of(w, "biolat", "latency"), 0, "disk");
	read_list(w, filesystems, "use", "filesystems", FIELD(filesystem, mount),
		  FIELD(filesystem, type), FIELD(filesystem, state), FIELD(filesystem, response_ns),
		  FIELD(filesystem, total_bytes), FIELD(filesystem, available_bytes),
		  FIELD(filesystem, space_used), FIELD(filesystem, inodes_used));
	w->open_files = figure_at(limits, row_with(limits, "name", "files"), "used");
	w->max_open_files = figure_at(limits, row_with(limits, "name", "files"), "limit");
}

static void read_network(struct window *w)
{
	read_list(w, interfaces, "use", "interfaces", FIELD(interface, interface),
		  FIELD(interface, utilization), FIELD(interface, tx_bytes_per_second),
		  FIELD(interface, rx_bytes_per_second), FIELD(interface, queue),
		  FIELD(interface, queue_drops));
	read_row(&w->tcp, table_of(w, "use", "tcp"), 0,
		 FIELDS(FIELD(tcp_counters, segments_sent), FIELD(tcp_counters, retransmits),
			FIELD(tcp_counters, listen_overflows)));
	read_list(w, listeners, "accept", "listeners", FIELD(listener, pid), FIELD(listener, comm),
		  FIELD(listener, port), FIELD(listener, backlog), FIELD(listener, capped),
		  FIELD(listener, peak_depth), FIELD(listener, connections), FIELD(listener, drops),
		  FIELD(listener, nonempty_ns));
	read_list(w, unix_listeners, "accept", "unix_listeners", FIELD(listener, pid),
		  FIELD(listener, comm), FIELD(listener, path), FIELD(listener, backlog),
		  FIELD(listener, capped), FIELD(listener, peak_depth),
		  FIELD(listener, nonempty_ns));
	read_list(w, flows, "tcpretrans", "flows", FIELD(flow, pid), FIELD(flow, comm),
		  FIELD(flow, sport), FIELD(flow, daddr), FIELD(flow, dport),
		  FIELD(flow, segments_by_kind));
}

static void read_requests(struct window *w)
{
	read_list(w, services, "why", "services", FIELD(service, pid), FIELD(service, service),
		  FIELD(service, comm), FIELD(service, overlapping),
		  FIELD(service, requests_per_second), FIELD(service, slow),
		  FIELD(service, slow_ns), FIELD(service, typical), FIELD(service, typical_ns),
		  FIELD(service, continued), FIELD(service, long_polls), FIELD(service, unanswered),
		  { "duration_ns", offsetof(struct service, median_ns), read_median },
		  { "duration_ns", offsetof(struct service, p99_ns), read_p99 });
	read_list(w, request_causes, "why", "causes", FIELD(request_cause, pid),
		  FIELD(request_cause, service), FIELD(request_cause, queued),
		  FIELD(request_cause, kind), FIELD(request_cause, comm),
		  FIELD(request_cause, object), FIELD(request_cause, frames),
		  FIELD(request_cause, chain), FIELD(request_cause, time_ns),
		  FIELD(request_cause, typical_ns));
	w->followed_ns = figure_at(table_of(w, "why", "followed"), 0, "time_ns");
	w->services.measured &= above(w->followed_ns, 0).yes;
}

static void read_containers(struct window *w)
{
	read_list(w, contained, "containers", "processes", FIELD(contained_process, pid),
		  FIELD(contained_process, container), FIELD(contained_process, container_name),
		  FIELD(contained_process, pod), FIELD(contained_process, namespace));
}

static void trend_add(struct trend *trend, struct figure value, bool is_late)
{
	trend->nr_above_zero += above(value, 0).yes;
	trend->below_zero += fmin(value_or(value, 0), 0);
	trend->last_third += is_late ? value_or(value, 0) : 0;
}

static int usage_by_pid(const void *a, const void *b)
{
	return ((const struct process_usage *)a)->pid - ((const struct process_usage *)b)->pid;
}

/* A process with no row in an interval was not among those that grew. */
static void read_interval(struct window *w, const struct report *report, bool is_late)
{
	const struct table *processes = report_table(report, "processes") ?: &no_table;
	const struct table *interfaces = report_table(report, "interfaces") ?: &no_table;

	for (size_t row = 0; row < processes->nr_rows; row++) {
		struct process_usage key = { .pid = id_at(processes, row, "pid") }, *usage;

		usage = bsearch(&key, w->usages.items, w->usages.nr, sizeof(key), usage_by_pid);
		if (!usage)
			continue;
		trend_add(&usage->anon_trend, figure_at(processes, row, "anon_growth_bytes"),
			  is_late);
		trend_add(&usage->data_trend, figure_at(processes, row, "data_growth_bytes"),
			  is_late);
	}
	for (size_t row = 0; row < interfaces->nr_rows; row++) {
		struct figure queue = figure_at(interfaces, row, "queue");

		if (!above(queue, 0).yes)
			continue;
		list_for_each(link, w->interfaces) {
			if (!strcmp(link->interface, name_at(interfaces, row, "interface")))
				trend_add(&link->queue_trend, queue, is_late);
		}
	}
}

static void read_trends(struct window *w, const struct run *run)
{
	double elapsed_ns = 0, late_ns = 0;

	qsort(w->usages.items, w->usages.nr, sizeof(*w->usages.items), usage_by_pid);
	run_for_each(report, run, "use") {
		double ns = (double)report->duration_ns;
		bool is_late = at_least(window_share(w, figure(elapsed_ns + ns / 2)), 2.0 / 3).yes;

		read_interval(w, report, is_late);
		w->nr_intervals++;
		elapsed_ns += ns;
		late_ns += is_late ? ns : 0;
	}
	w->last_third = window_share(w, figure(late_ns));
}

struct answer is_steady(const struct window *w, const struct trend *trend)
{
	if (w->nr_intervals < TRIAGE_MIN_INTERVALS)
		return (struct answer){};
	return at_least(figure(trend->nr_above_zero),
			fmax(TRIAGE_MIN_INTERVALS, STEADY_SHARE * w->nr_intervals));
}

/* Any thread of the target would be in tsa's table, so the others count only without it. */
static bool saw_target(const struct window *w)
{
	if (w->threads.measured)
		return w->threads.nr;
	return w->usages.nr || w->on_cpu.nr || w->off_cpu.nr || w->queue_latencies.nr ||
	       w->listeners.nr || w->unix_listeners.nr || w->flows.nr;
}

/* An empty table is no good news if its collector could not read its source, or had no target. */
static void doubt_empty_lists(struct window *w)
{
	const struct table *absent = table_of(w, "use", "absent");

	w->usages.measured = w->usages.nr;
	w->cpus.measured = w->cpus.nr;
	w->filesystems.measured = w->filesystems.nr;
	w->threads.measured = w->threads.nr;
	if (row_with(absent, "name", "interfaces") < absent->nr_rows)
		w->interfaces.measured = false;
	if (w->target_unseen)
		w->off_cpu.measured = w->deadlock_links.measured = w->listeners.measured =
			w->flows.measured = w->services.measured = false;
}

int window_read(struct window *w, const struct run *run)
{
	const char *target;

	*w = (struct window){ .run = run_merge_all(run) };
	if (!w->run)
		return -ENOMEM;
	for (size_t i = 0; i < w->run->nr_reports; i++)
		w->length_ns = larger(w->length_ns, figure((double)w->run->reports[i].duration_ns));
	target = run_fact(w->run, "target");
	w->target = target && strcmp(target, "all") != 0 ? target : NULL;
	read_scheduler(w);
	read_stacks(w);
	read_cpus(w);
	read_memory(w);
	read_storage(w);
	read_network(w);
	read_requests(w);
	read_containers(w);
	if (w->err)
		return w->err;
	qsort(w->blames.items, w->blames.nr, sizeof(*w->blames.items), blame_by_holder);
	read_trends(w, run);
	w->target_unseen = w->target && !saw_target(w);
	doubt_empty_lists(w);
	processes_gather(w);
	return w->err;
}

void window_release(struct window *w)
{
	for (struct allocation *next; w->allocations; w->allocations = next) {
		next = w->allocations->next;
		free(w->allocations);
	}
	run_free((struct run *)w->run);
}
