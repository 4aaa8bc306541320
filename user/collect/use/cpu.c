// SPDX-License-Identifier: MIT
/* CPU time, the run queue and the topology. */
#include <errno.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/use/meter.h"
#include "sys/cpus.h"

#define PROC_STAT "/proc/stat"

static const struct cpu_place nowhere = { NAN, NAN, NAN };

static double read_id(struct pseudofs *fs, int cpu, const char *file)
{
	double id;

	pseudofs_parse(pseudofs_text_once(fs, CPU_DIR "/cpu%d/topology/%s", cpu, file) ?: "", &id,
		       1);
	return id < 0 ? NAN : id;
}

/* Each node's folder has a link to each of its CPUs. */
static void read_nodes(struct topology *topology)
{
	glob_t links = {};

	glob(NODE_DIR "/node[0-9]*/cpu[0-9]*", GLOB_NOSORT, NULL, &links);
	for (size_t i = 0; i < links.gl_pathc; i++) {
		char *rest;
		long node = strtol(links.gl_pathv[i] + strlen(NODE_DIR "/node"), &rest, 10);
		long cpu = strtol(basename(rest) + strlen("cpu"), NULL, 10);

		if (cpu < topology->nr_places)
			topology->places[cpu].node = (double)node;
	}
	globfree(&links);
}

static void count_place(struct topology *topology, int cpu)
{
	const struct cpu_place *place = &topology->places[cpu];
	bool new_socket = !isnan(place->socket), new_core = new_socket && !isnan(place->core);

	for (const struct cpu_place *other = topology->places; other < place; other++) {
		new_socket &= other->socket != place->socket;
		new_core &= other->socket != place->socket || other->core != place->core;
	}
	topology->nr_sockets += new_socket;
	topology->nr_cores += new_core;
}

static int topology_read(struct topology *topology, struct pseudofs *fs, size_t nr_online)
{
	struct cpu_mask online;
	int last = 0;

	free(topology->places);
	*topology = (struct topology){ .nr_online = nr_online };
	if (cpu_mask_online(&online))
		return 0;
	cpu_mask_for_each(cpu, &online)
		last = cpu;
	topology->places = calloc(last + 1, sizeof(*topology->places));
	if (!topology->places)
		return -ENOMEM;
	topology->nr_places = last + 1;
	for (int cpu = 0; cpu <= last; cpu++) {
		topology->places[cpu] = (struct cpu_place){ read_id(fs, cpu, "physical_package_id"),
							    read_id(fs, cpu, "core_id"), NAN };
		count_place(topology, cpu);
	}
	read_nodes(topology);
	return 0;
}

static struct cpu_place topology_place(const struct topology *topology, int cpu)
{
	return cpu >= 0 && cpu < topology->nr_places ? topology->places[cpu] : nowhere;
}

/* As in /proc/stat. */
enum {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	NR_STATES
};

/* Both tables have these, after their first column. */
#define TIME_COLUMNS(used)                                                                \
	SHARE("utilization", used), PEAK("peak_utilization", NULL, UNIT_RATIO),           \
		SHARE("user", "USER"), SHARE("system", "SYS"), SHARE("iowait", "IOWAIT"), \
		SHARE("irq", "IRQ"), SHARE("softirq", "SOFT"), SHARE("steal", "STEAL")

static const struct column machine_columns[] = {
	LAST_INT("cpus", "CPUS", UNIT_COUNT),
	TIME_COLUMNS(NULL),
	LAST_INT("cores", NULL, UNIT_COUNT),
	LAST_INT("sockets", NULL, UNIT_COUNT),
	MEAN("runnable", NULL, UNIT_NONE),
	MEAN("blocked", NULL, UNIT_NONE),
	LAST_REAL("load1", "LOAD", UNIT_NONE),
	LAST_REAL("load5", NULL, UNIT_NONE),
	LAST_REAL("load15", NULL, UNIT_NONE),
	RATE("switches", NULL),
	RATE("forks", NULL),
	MEAN("frequency_hz", "FREQ", UNIT_HZ),
	MEAN("power_watts", "POWER", UNIT_WATTS),
	PEAK("temperature_celsius", "TEMP", UNIT_CELSIUS),
};

static const struct column cpu_columns[] = {
	KEY_INT("cpu", "CPU"),
	TIME_COLUMNS("USED"),
	LAST_INT("socket", NULL, UNIT_NONE),
	LAST_INT("core", NULL, UNIT_NONE),
	LAST_INT("node", "NODE", UNIT_NONE),
	MEAN("frequency_hz", "FREQ", UNIT_HZ),
	LAST_REAL("max_frequency_hz", NULL, UNIT_HZ),
	SUM("thermal_throttles", NULL),
	RATE("interrupts", "INTR"),
	RATE("device_interrupts", NULL),
};

static const struct column socket_columns[] = {
	KEY_INT("socket", "SOCKET"),
	{ "cpus", "CPUS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .snapshot = true },
	SHARE("utilization", "USED"),
	MEAN("frequency_hz", "FREQ", UNIT_HZ),
};

enum {
	COLUMN_CPU,
	COLUMN_UTILIZATION,
	COLUMN_PEAK
};

struct cpu_state {
	double load[3];
	/* Sums over the looks taken at the run queue since the last sample. */
	double looks, runnable, waiting;
};

static int cpu_open(struct meter *meter)
{
	meter->panel->cpu = meter->tables[0];
	meter->panel->cpus = meter->tables[2];
	return 0;
}

/* The kernel gives only the queue's length at this instant, so it takes many looks. */
static void cpu_tick(struct meter *meter)
{
	char *at = pseudofs_text(meter->fs, "/proc/loadavg") ?: "", *end;
	struct cpu_state *state = meter->state;
	double running;

	for (size_t i = 0; i < ARRAY_SIZE(state->load); i++, at = end) {
		double load = strtod(at, &end);

		state->load[i] = end > at ? load : NAN;
	}
	pseudofs_parse(at, &running, 1);
	if (isnan(running))
		return;
	running = fmax(running - 1, 0); /* one is asp */
	state->looks++;
	state->runnable += running;
	state->waiting += fmax(running - (double)meter->panel->topology.nr_online, 0);
}

/* Fills the TIME_COLUMNS of @row from a line of /proc/stat, and returns the utilisation. */
static double read_times(struct meter *meter, const char *name, const char *line, struct cell *row)
{
	double ticks[NR_STATES], total = 0, busy;

	pseudofs_parse(line, ticks, NR_STATES);
	history_subtract(meter, name, ticks, NR_STATES);
	/* The kernel may take time back from one of these and give it to the other. */
	if (ticks[IOWAIT] < 0 || ticks[IDLE] < 0) {
		ticks[IDLE] = fmax(ticks[IDLE] + ticks[IOWAIT], 0);
		ticks[IOWAIT] = 0;
	}
	for (int i = 0; i < NR_STATES; i++)
		total += ticks[i] < 0 ? NAN : ticks[i];
	busy = (total - ticks[IDLE] - ticks[IOWAIT]) / total;
	*++row = cell_weighted(busy, total);
	*++row = meter_peak(meter, busy);
	ticks[USER] += ticks[NICE];
	for (int i = 0; i < NR_STATES; i++) {
		if (i != NICE && i != IDLE)
			*++row = cell_weighted(ticks[i] / total, total);
	}
	return busy;
}

/* Returns how many CPUs are online. */
static size_t sample_cpus(struct meter *meter, char *lines)
{
	size_t nr = 0;

	for (char *line; (line = strsep(&lines, "\n")) && !strncmp(line, "cpu", 3); nr++) {
		struct cell row[ARRAY_SIZE(cpu_columns)] = {};
		const char *name = strsep(&line, " ");

		row[COLUMN_CPU] = cell_int(strtol(name + 3, NULL, 10));
		read_times(meter, name, line ?: "", row);
		meter_add(meter, meter->panel->cpus, row);
	}
	return nr;
}

static void sample_scheduler(struct meter *meter, const char *stat)
{
	double counters[] = { pseudofs_field(stat, "ctxt"), pseudofs_field(stat, "processes") };
	const struct cpu_state *state = meter->state;

	meter_deltas(meter, "scheduler", counters, ARRAY_SIZE(counters));
	meter_set_machine(meter, "switches_per_second", meter_rate(meter, counters[0]));
	meter_set_machine(meter, "forks_per_second", meter_rate(meter, counters[1]));
	meter_set_machine(meter, "blocked",
			  meter_mean(meter, pseudofs_field(stat, "procs_blocked")));
	meter_set_machine(meter, "runnable", meter_mean(meter, state->runnable / state->looks));
	meter_set_machine(meter, "load1", cell_real(state->load[0]));
	meter_set_machine(meter, "load5", cell_real(state->load[1]));
	meter_set_machine(meter, "load15", cell_real(state->load[2]));
	if (!state->looks)
		meter_absent(meter, "load", "/proc/loadavg", ENODATA);
}

static void cpu_sample(struct meter *meter)
{
	struct cell row[ARRAY_SIZE(machine_columns)] = {};
	struct cpu_state *state = meter->state;
	double busy = NAN;
	size_t online = 0;
	char *stat;

	cpu_tick(meter);
	stat = meter_read(meter, "cpu", PROC_STAT);
	sample_scheduler(meter, stat);
	if (stat && !strncmp(stat, "cpu ", 4)) {
		busy = read_times(meter, "cpu", strsep(&stat, "\n") + 3, row);
		online = sample_cpus(meter, stat);
		row[0] = cell_int((int64_t)online);
		meter_add(meter, meter->panel->cpu, row);
	} else if (stat) {
		meter_absent(meter, "cpu", PROC_STAT, EBADMSG);
	}
	meter_usage(meter, "cpu", "all", busy, online ? state->waiting / state->looks : NAN,
		    "threads waiting");
	meter->panel->busy_cpus = busy * (double)online;
	state->looks = state->runnable = state->waiting = 0;
	if (online != meter->panel->topology.nr_online)
		meter_fail(meter, topology_read(&meter->panel->topology, meter->fs, online));
}

/* The machine's mean hides one busy core among 256. */
static void report_busiest(struct meter *meter, const struct cell *busiest)
{
	char name[32];
	const struct cell row[NR_SUMMARY_COLUMNS] = {
		[SUMMARY_RESOURCE] = cell_text("core"),
		[SUMMARY_NAME] = cell_text(name),
		[SUMMARY_UTILIZATION] = busiest[COLUMN_UTILIZATION],
		[SUMMARY_PEAK_UTILIZATION] = busiest[COLUMN_PEAK],
	};

	snprintf(name, sizeof(name), "cpu%d", (int)busiest[COLUMN_CPU].integer);
	meter_add(meter, meter->panel->resources, row);
}

static void cpu_report(struct meter *meter)
{
	const struct topology *topology = &meter->panel->topology;
	const struct table *cpus = meter->panel->cpus;
	int frequency = table_column(cpus, "frequency_hz");
	const struct cell *busiest = NULL;

	for (size_t i = 0; i < cpus->nr_rows; i++) {
		const struct cell *row = cpus->rows[i];
		int cpu = (int)row[COLUMN_CPU].integer;
		struct cpu_place place = topology_place(topology, cpu);

		meter_set_cpu(meter, cpu, "socket", cell_whole(place.socket));
		meter_set_cpu(meter, cpu, "core", cell_whole(place.core));
		meter_set_cpu(meter, cpu, "node", cell_whole(place.node));
		meter_add(meter, meter->tables[1],
			  (struct cell[]){ cell_whole(place.socket), cell_int(1),
					   cell_real(real_of(&row[COLUMN_UTILIZATION])),
					   cell_real(real_of(&row[frequency])) });
		if (real_of(&row[COLUMN_UTILIZATION]) >
		    (busiest ? busiest[COLUMN_UTILIZATION].real : -1))
			busiest = row;
	}
	if (busiest)
		report_busiest(meter, busiest);
	if (!topology->nr_sockets)
		meter_absent(meter, "topology", CPU_DIR "/cpu*/topology", ENOENT);
	meter_set_machine(meter, "sockets",
			  cell_int_if(topology->nr_sockets, topology->nr_sockets));
	meter_set_machine(meter, "cores", cell_int_if(topology->nr_cores, topology->nr_cores));
}

static void cpu_close(struct meter *meter)
{
	free(meter->panel->topology.places);
}

const struct resource cpu_resource = {
	.name = "cpu",
	.tables = { { "cpu", TABLE_COLUMNS(machine_columns), .max_rows = 1 },
		    { "sockets", TABLE_COLUMNS(socket_columns) },
		    { "cpus", TABLE_COLUMNS(cpu_columns) } },
	.state_size = sizeof(struct cpu_state),
	.open = cpu_open,
	.tick = cpu_tick,
	.sample = cpu_sample,
	.report = cpu_report,
	.close = cpu_close,
};
