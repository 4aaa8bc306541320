// SPDX-License-Identifier: MIT
/* asp-use: decides when each resource is sampled. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/use/meter.h"

#define SAMPLE_PERIOD_NS NSEC_PER_SEC
#define RESCAN_PERIOD_NS (30 * NSEC_PER_SEC)
#define MAX_REST_NS (60 * NSEC_PER_SEC)

/* The CPUs come first: others add to their rows. */
static const struct resource *const resources[] = {
	&cpu_resource,      &frequency_resource, &thermal_resource,    &power_resource,
	&pressure_resource, &memory_resource,    &numa_resource,       &disk_resource,
	&network_resource,  &tcp_resource,       &interrupts_resource, &limits_resource,
	&cgroup_resource,   &processes_resource, &filesystem_resource,
};

struct use {
	struct panel panel;
	struct meter meters[ARRAY_SIZE(resources)];
	uint64_t sampled_ns, rescanned_ns;
	bool reported;
};

#define for_each_meter(meter, use)                                                               \
	for (struct meter *meter = (use)->meters; meter < (use)->meters + ARRAY_SIZE(resources); \
	     meter++)

static int open_meter(struct meter *meter, const struct resource *resource, struct panel *panel)
{
	*meter = (struct meter){ .panel = panel, .fs = panel->fs };
	meter->state = calloc(1, resource->state_size ?: 1);
	if (!meter->state)
		return -ENOMEM;
	for (size_t i = 0; i < MAX_METER_TABLES && resource->tables[i].name; i++) {
		meter->tables[i] = session_table(panel->session, &resource->tables[i]);
		if (!meter->tables[i])
			return -ENOMEM;
		/* Only tables that limit their rows have a place on the one screen. */
		if (panel->detail)
			meter->tables[i]->max_rows = 0;
		else if (!meter->tables[i]->max_rows)
			meter->tables[i]->view = VIEW_NONE;
	}
	meter->resource = resource;
	return resource->open ? resource->open(meter) : 0;
}

static int use_open(void *state, struct session *session)
{
	const char *cgroup = session_opts(session)->target.cgroup;
	struct use *use = state;
	int err;

	err = cgroup ? session_find_cgroup(session, &use->panel.cgroup) : 0;
	if (err)
		return err;
	use->panel.session = session;
	use->panel.fs = pseudofs_new();
	err = use->panel.fs ? summary_open(&use->panel) : -ENOMEM;
	for (size_t i = 0; !err && i < ARRAY_SIZE(resources); i++)
		err = open_meter(&use->meters[i], resources[i], &use->panel);
	return err;
}

static bool is_resting(const struct meter *meter, uint64_t now)
{
	double percent = meter->resource->max_cpu_percent;
	/* The smaller, since one slow sample may be the machine's fault. */
	double cost = (double)MIN(meter->cost_ns[0], meter->cost_ns[1]);
	uint64_t rest = percent > 0 ? (uint64_t)(cost * 100 / percent) : 0;

	return rest > SAMPLE_PERIOD_NS && now - meter->sampled_ns < MIN(rest, MAX_REST_NS);
}

static void sample_meter(struct meter *meter, const struct use *use, bool baseline)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	meter->seconds = baseline ? NAN : (double)(now - meter->sampled_ns) / NSEC_PER_SEC;
	meter->sampled_ns = now;
	meter->rescan = meter->rescanned_ns != use->rescanned_ns;
	meter->rescanned_ns = use->rescanned_ns;
	meter->resource->sample(meter);
	history_sweep(meter);
	meter->nr_samples += !baseline;
	meter->cost_ns[1] = meter->cost_ns[0];
	meter->cost_ns[0] = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
}

enum round {
	BASELINE,
	EVERY_METER,
	RESTED_METERS
};

static int sample(struct use *use, enum round round)
{
	use->sampled_ns = clock_ns(CLOCK_MONOTONIC);
	if (!use->rescanned_ns || use->sampled_ns - use->rescanned_ns >= RESCAN_PERIOD_NS) {
		use->rescanned_ns = use->sampled_ns;
		pseudofs_forget(use->panel.fs);
	}
	for_each_meter(meter, use) {
		if (round != RESTED_METERS || !is_resting(meter, use->sampled_ns))
			sample_meter(meter, use, round == BASELINE);
	}
	return use->panel.err;
}

/* Run for load as well, so that finding devices, processes and hung mounts precedes the window. */
static int use_start(void *state)
{
	return sample(state, BASELINE);
}

static int use_poll(void *state)
{
	struct use *use = state;

	for_each_meter(meter, use) {
		if (meter->resource->tick)
			meter->resource->tick(meter);
	}
	if (clock_ns(CLOCK_MONOTONIC) - use->sampled_ns < SAMPLE_PERIOD_NS)
		return 0;
	return sample(use, RESTED_METERS);
}

static int use_read(void *state)
{
	struct use *use = state;
	struct session *session = use->panel.session;

	sample(use, !use->reported || session_is_over(session) ? EVERY_METER : RESTED_METERS);
	for_each_meter(meter, use) {
		if (!meter->nr_samples)
			session_hint(session, "%s: costly to read here, so some reports go without",
				     meter->resource->name);
		else if (meter->resource->report)
			meter->resource->report(meter);
		meter->nr_samples = 0;
	}
	summary_report(&use->panel);
	use->reported = true;
	return use->panel.err;
}

static void use_close(void *state)
{
	struct use *use = state;

	for_each_meter(meter, use) {
		if (meter->resource && meter->resource->close)
			meter->resource->close(meter);
		history_clear(meter);
		free(meter->state);
	}
	pseudofs_free(use->panel.fs);
}

static const struct option_def options[] = {
	{ "detail", .key = 'x', OWN_FIELD(OPTION_FLAG, struct use, panel.detail),
	  .doc = "Print every table in full, not one screen" },
	{ "top", .arg = "N", OWN_FIELD(OPTION_NUMBER, struct use, panel.top), .min = 1,
	  .doc = "Keep the top N processes by each measure (10)" },
	{ OPTION_TIMESTAMP },
	{},
};

static const struct card cards[] = {
	{ "grid", "resources", "errors", .title = "Errors" },
	{ "resources", "resources", "resources", "Utilisation, saturation and errors", .id = "use",
	  .first_rows = 8 },
	{ "chart", "cpu", "cpu", "CPU time", "user system softirq irq steal iowait",
	  .stacked = true, .top = 1 },
	{ "heat", "cpu", "cpus", "Utilisation of each CPU", "utilization", .id = "cores",
	  .top = 1 },
	{ "chart", "cpu", "processes", "Processes, as a share of one CPU", "cpu", .unit = "ratio" },
	{ "chart", "cpu", "cpu", "Number of threads", .columns = "runnable blocked" },
	{ "chart", "cpu", "pressure", "Time stalled (pressure)", .columns = "some" },
	{ "chart", "cpu", "cpu", "Context switches and forks",
	  .columns = "switches_per_second forks_per_second" },
	{ "chart", "cpu", "cgroup_cpu", "CPUs used by the cgroup", "used_cpus quota_cpus",
	  .id = "quota" },
	{ "chart", "cpu", "sockets", "Frequency", "frequency_hz", .id = "frequency",
	  .sparse = true },
	{ "heat", "cpu", "cpus", "Frequency of each CPU", "frequency_hz", .id = "core-frequency",
	  .sparse = true, .from_least = true },
	{ "chart", "cpu", "power", "Power", "power_watts", .id = "power", .sparse = true },
	{ "chart", "cpu", "temperatures", "Temperature", "temperature_celsius", .id = "temperature",
	  .sparse = true },
	{ "chart", "memory", "memory", "Memory",
	  .columns = "total_bytes available_bytes cached_bytes dirty_bytes" },
	{ "chart", "memory", "processes", "Resident memory of processes", "rss_bytes",
	  .id = "resident" },
	{ "chart", "memory", "cgroup_memory", "Memory of the cgroup",
	  .columns = "working_set_bytes limit_bytes" },
	{ "chart", "memory", "paging", "Swapping",
	  "swap_in_bytes_per_second swap_out_bytes_per_second", .unless_zero = true },
	{ "chart", "memory", "paging", "Pages faulted and reclaimed",
	  "major_faults_per_second refaults_per_second scanned_per_second", .unless_zero = true },
	{ "chart", "memory", "nodes", "NUMA nodes: memory used", "utilization", .top = 1,
	  .min_series = 2 },
	{ "chart", "memory", "nodes", "NUMA nodes: remote allocations", "remote_share",
	  .id = "numa", .unless_zero = true },
	{ "chart", "disks", "disks", "Disk utilisation", "utilization", .top = 1,
	  .unless_zero = true },
	{ "chart", "disks", "disks", "Disk throughput",
	  "read_bytes_per_second write_bytes_per_second", .unless_zero = true },
	{ "chart", "disks", "disks", "Disk requests", "reads_per_second writes_per_second",
	  .unless_zero = true },
	{ "chart", "disks", "disks", "Mean wait for a request", "wait_ns", .unless_zero = true },
	{ "grid", "disks", "filesystems", "Filesystems", .id = "filesystems", .order = 2,
	  .sort_by = "space_used", .first_rows = 4 },
	{ "chart", "network", "interfaces", "Network throughput",
	  "rx_bytes_per_second tx_bytes_per_second", .unless_zero = true, .sparse = true },
	{ "chart", "network", "interfaces", "Packets",
	  "rx_packets_per_second tx_packets_per_second", .unless_zero = true, .sparse = true },
	{ "chart", "network", "interfaces", "Packets dropped", "drops", .unless_zero = true,
	  .sparse = true },
	{ "chart", "network", "tcp", "TCP trouble",
	  "retransmits syn_retransmits timeouts listen_drops", .unless_zero = true },
	{ "chart", "interrupts", "interrupts", "Interrupts by source", "interrupts",
	  .label = "name", .sparse = true },
	{ "heat", "interrupts", "cpus", "Interrupts on each CPU", "interrupts_per_second",
	  .sparse = true },
	{ "grid", "trust", "absent", .title = "What this machine cannot measure" },
	{},
};

const struct collector use_collector = {
	.name = "use",
	.summary = "Utilisation, saturation and errors of every resource",
	.examples = "  asp-use                    one screen, after two seconds\n"
		    "  asp-use 1 10               a screen a second, ten times\n"
		    "  asp-use -x --duration 1m   every table, with the minute's peaks\n"
		    "  asp-use --cgroup /app      also that cgroup's quota and limits\n"
		    "  asp-use -o use.json -- make",
	.subject = "resource use",
	.flags = TAKES_TARGET | TAKES_INTERVAL,
	.layout = { "resources", cards },
	.options = options,
	.default_duration_ns = 2 * NSEC_PER_SEC,
	.state_size = sizeof(struct use),
	.defaults = &(const struct use){ .panel.top = 10 },
	.open = use_open,
	.load = use_start,
	.start = use_start,
	.poll = use_poll,
	.read = use_read,
	.close = use_close,
};
