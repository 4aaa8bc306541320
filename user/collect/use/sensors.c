// SPDX-License-Identifier: MIT
/* Temperatures, throttling, power and CPU frequency, as sysfs has them. */
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/use/meter.h"
#include "sys/pseudofs.h"

#define MILLI 1e-3
#define THROTTLE_DIR CPU_DIR "/cpu%d/thermal_throttle/"
#define MICRO 1e-6
#define CPUFREQ CPU_DIR "/cpu%d/cpufreq/"

/* Files are named relative to a sensor's folder, where '#' stands for its stem: "temp1". */
struct sensor_class {
	const char *pattern; /* of the file that holds the value; NULL ends a list */
	const char *chip;
	const char *label;
	const char *limit;
	const char *range; /* at which a counter wraps */
	bool is_counter;
};

struct sensor {
	const struct sensor_class *class;
	char path[160];
	char device[48]; /* "hwmon3" */
	char chip[48];
	char label[48];
	double limit, range;
};

struct sensors {
	struct sensor *items;
	size_t nr;
};

/* Shell patterns. A NULL chip ends a list. */
struct sensor_name {
	const char *chip;
	const char *label;
};

/* Reading these sends a command to a disk, which can take long, or wake it. */
static const struct sensor_name disks[] = { { "drivetemp", "*" }, { "nvme", "*" }, {} };

/* The first line of a file beside the sensor's value; empty if there is none. */
static const char *read_beside(struct pseudofs *fs, const char *path, const char *name)
{
	const char *file = basename(path);
	int length = (int)(file - path);
	char *text;

	if (!name)
		return "";
	if (*name == '#') {
		length += (int)strcspn(file, "_");
		name++;
	}
	text = pseudofs_text_once(fs, "%.*s%s", length, path, name);
	return strsep(&text, "\n") ?: "";
}

static void describe(struct sensor *sensor, struct pseudofs *fs, const struct sensor_class *class,
		     const char *path)
{
	const char *device = strchr(path + strlen("/sys/class/"), '/') + 1, *file = basename(path);

	sensor->class = class;
	snprintf(sensor->path, sizeof(sensor->path), "%s", path);
	snprintf(sensor->device, sizeof(sensor->device), "%.*s", (int)strcspn(device, "/"), device);
	snprintf(sensor->chip, sizeof(sensor->chip), "%s", read_beside(fs, path, class->chip));
	snprintf(sensor->label, sizeof(sensor->label), "%s", read_beside(fs, path, class->label));
	if (!*sensor->label)
		snprintf(sensor->label, sizeof(sensor->label), "%.*s", (int)strcspn(file, "_"),
			 file);
	pseudofs_parse(read_beside(fs, path, class->limit), &sensor->limit, 1);
	pseudofs_parse(read_beside(fs, path, class->range), &sensor->range, 1);
}

static bool sensor_is_among(const struct sensor *sensor, const struct sensor_name *names)
{
	for (; names->chip; names++) {
		if (!fnmatch(names->chip, sensor->chip, 0) &&
		    !fnmatch(names->label, sensor->label, 0))
			return true;
	}
	return false;
}

static int find_class(struct sensors *sensors, struct pseudofs *fs,
		      const struct sensor_class *class)
{
	struct sensor *items;
	glob_t found = {};

	glob(class->pattern, 0, NULL, &found);
	items = reallocarray(sensors->items, sensors->nr + found.gl_pathc + 1, sizeof(*items));
	for (size_t i = 0; items && i < found.gl_pathc; i++) {
		describe(&items[sensors->nr], fs, class, found.gl_pathv[i]);
		sensors->nr += !sensor_is_among(&items[sensors->nr], disks);
	}
	globfree(&found);
	sensors->items = items ?: sensors->items;
	return items ? 0 : -ENOMEM;
}

static int sensors_find(struct sensors *sensors, struct pseudofs *fs,
			const struct sensor_class *classes)
{
	int err = 0;

	sensors->nr = 0;
	for (; !err && classes->pattern; classes++)
		err = find_class(sensors, fs, classes);
	return err;
}

static const struct column thermal_columns[] = {
	KEY_TEXT("device", "DEVICE"),
	KEY_TEXT("chip", "CHIP"),
	KEY_TEXT("label", "SENSOR"),
	MEAN("temperature_celsius", "TEMP", UNIT_CELSIUS),
	PEAK("peak_temperature_celsius", "PEAK", UNIT_CELSIUS),
	LAST_REAL("critical_celsius", "CRITICAL", UNIT_CELSIUS),
};

static const struct sensor_class thermometers[] = {
	{ "/sys/class/hwmon/*/temp*_input", "name", "#_label", .limit = "#_crit" },
	{ "/sys/class/thermal/thermal_zone*/temp", .chip = "type" },
	{},
};

static const struct sensor_class coolers[] = {
	{ "/sys/class/thermal/cooling_device*/cur_state", .chip = "type" },
	{},
};

static const struct sensor_name cpu_thermometers[] = {
	{ "coretemp", "*" },
	{ "k10temp", "*" },
	{ "x86_pkg_temp", "*" },
	{ "apm_xgene", "*" },
	{ "smpro_hwmon", "* SoC" },
	{ "cpu*thermal", "*" },
	{},
};

static const struct sensor_name cpu_coolers[] = { { "Processor", "*" }, { "*cpufreq*", "*" }, {} };

struct thermal_state {
	struct sensors thermometers, coolers;
};

/* Returns how near the hottest CPU sensor is to its critical temperature. */
static double sample_temperatures(struct meter *meter, const struct sensors *sensors)
{
	double hottest = NAN, nearest = NAN;

	for (const struct sensor *sensor = sensors->items; sensor < sensors->items + sensors->nr;
	     sensor++) {
		double celsius = pseudofs_number(meter->fs, "%s", sensor->path) * MILLI;
		double critical = sensor->limit > 0 ? sensor->limit * MILLI : NAN;
		const struct cell row[] = {
			cell_text(sensor->device), cell_text(sensor->chip),
			cell_text(sensor->label),  meter_mean(meter, celsius),
			cell_real(celsius),        cell_real(critical),
		};

		meter_add(meter, meter->tables[0], row);
		if (sensor_is_among(sensor, cpu_thermometers)) {
			hottest = fmax(hottest, celsius);
			nearest = fmax(nearest, celsius / critical);
		}
	}
	meter_set_machine(meter, "temperature_celsius", cell_real(hottest));
	if (!sensors->nr)
		meter_absent(meter, "temperature", "/sys/class/{hwmon,thermal}", ENOENT);
	return nearest;
}

/* x86 counts the times that a core, or its whole package, began to throttle. */
static double count_throttled(struct meter *meter, const struct topology *topology)
{
	double throttled = NAN;

	for (int cpu = 0; cpu < topology->nr_places; cpu++) {
		double events = pseudofs_number(meter->fs, THROTTLE_DIR "core_throttle_count", cpu);
		char key[16];

		if (isnan(events))
			continue;
		events = sum_known(
			events,
			pseudofs_number(meter->fs, THROTTLE_DIR "package_throttle_count", cpu));
		snprintf(key, sizeof(key), "%d", cpu);
		meter_deltas(meter, key, &events, 1);
		meter_set_cpu(meter, cpu, "thermal_throttles", cell_whole(events));
		throttled = sum_known(throttled, events > 0);
	}
	return throttled;
}

/* Elsewhere the kernel does the throttling, through a cooling device for each CPU or cluster. */
static double count_cooled(struct meter *meter, const struct sensors *sensors)
{
	double cooled = NAN;

	for (size_t i = 0; i < sensors->nr; i++) {
		double state = sensor_is_among(&sensors->items[i], cpu_coolers)
				       ? pseudofs_number(meter->fs, "%s", sensors->items[i].path)
				       : NAN;

		if (!isnan(state))
			cooled = sum_known(cooled, state > 0);
	}
	return cooled;
}

static void thermal_sample(struct meter *meter)
{
	struct thermal_state *state = meter->state;
	double nearest, throttled;

	if (meter->rescan)
		meter_fail(meter, sensors_find(&state->thermometers, meter->fs, thermometers)
					  ?: sensors_find(&state->coolers, meter->fs, coolers));
	nearest = sample_temperatures(meter, &state->thermometers);
	throttled = fmax(count_throttled(meter, &meter->panel->topology),
			 count_cooled(meter, &state->coolers));
	if (isnan(throttled))
		meter_absent(meter, "throttling", CPU_DIR "/cpu*/thermal_throttle", ENOENT);
	if (!isnan(nearest) || !isnan(throttled))
		meter_usage(meter, "thermal", "cpu", nearest, throttled, "CPUs throttled");
}

static void thermal_close(struct meter *meter)
{
	struct thermal_state *state = meter->state;

	free(state->thermometers.items);
	free(state->coolers.items);
}

const struct resource thermal_resource = {
	.name = "thermal",
	.tables = { { "temperatures", TABLE_COLUMNS(thermal_columns) } },
	.state_size = sizeof(struct thermal_state),
	.max_cpu_percent = 0.1,
	.sample = thermal_sample,
	.close = thermal_close,
};

/* Power, from RAPL's energy counters and from hwmon. */

static const struct column power_columns[] = {
	KEY_TEXT("device", "DEVICE"),
	KEY_TEXT("chip", "CHIP"),
	KEY_TEXT("label", "SENSOR"),
	MEAN("power_watts", "POWER", UNIT_WATTS),
	PEAK("peak_power_watts", "PEAK", UNIT_WATTS),
	LAST_REAL("limit_watts", "LIMIT", UNIT_WATTS),
};

static const struct sensor_class power_classes[] = {
	{ "/sys/class/powercap/intel-rapl:*/energy_uj", .label = "name",
	  .limit = "constraint_0_power_limit_uw", .range = "max_energy_range_uj",
	  .is_counter = true },
	{ "/sys/class/hwmon/*/energy*_input", "name", "#_label", .is_counter = true },
	{ "/sys/class/hwmon/*/power*_input", "name", "#_label", .limit = "#_cap" },
	{ "/sys/class/hwmon/*/power*_average", "name", "#_label", .limit = "#_cap" },
	{ "/sys/class/hwmon/*/device/power*_average", "name", "#_label", .limit = "#_cap" },
	{},
};

/* Each is one way to add up the sockets. A machine may offer two, so only the first is taken. */
static const struct sensor_name socket_sensors[][3] = {
	{ { "", "package-*" } },
	{ { "apm_xgene", "CPU power" }, { "apm_xgene", "IO power" } },
	{ { "smpro_hwmon", "* CORE VRD" }, { "smpro_hwmon", "* SoC" } },
	{ { "amd_energy", "Esocket*" } },
};

static double watts_of(struct meter *meter, const struct sensor *sensor, double reading)
{
	if (!sensor->class->is_counter)
		return reading * MICRO;
	history_subtract(meter, sensor->path, &reading, 1);
	if (reading < 0)
		reading += sensor->range;
	return reading * MICRO / meter->seconds;
}

static void add_sensor(struct meter *meter, const struct sensor *sensor, double watts)
{
	const struct cell row[] = {
		cell_text(sensor->device),
		cell_text(*sensor->chip ? sensor->chip : "rapl"),
		cell_text(sensor->label),
		meter_mean(meter, watts),
		meter_peak(meter, watts),
		cell_real(sensor->limit > 0 ? sensor->limit * MICRO : NAN),
	};

	meter_add(meter, meter->tables[0], row);
}

static void power_sample(struct meter *meter)
{
	struct sensors *sensors = meter->state;
	size_t way = ARRAY_SIZE(socket_sensors);
	double total = NAN;

	if (meter->rescan)
		meter_fail(meter, sensors_find(sensors, meter->fs, power_classes));
	if (!sensors->nr)
		meter_absent(meter, "power", "/sys/class/{powercap,hwmon}", ENOENT);
	for (const struct sensor *sensor = sensors->items; sensor < sensors->items + sensors->nr;
	     sensor++) {
		double watts, reading = pseudofs_number(meter->fs, "%s", sensor->path);

		if (isnan(reading))
			meter_absent(meter, "power", sensor->path, errno);
		watts = watts_of(meter, sensor, reading);
		add_sensor(meter, sensor, watts);
		for (size_t i = 0; i <= way && i < ARRAY_SIZE(socket_sensors); i++) {
			if (sensor_is_among(sensor, socket_sensors[i])) {
				total = i == way ? total + watts : watts;
				way = i;
			}
		}
	}
	meter_set_machine(meter, "power_watts", meter_mean(meter, total));
}

static void power_close(struct meter *meter)
{
	free(((struct sensors *)meter->state)->items);
}

const struct resource power_resource = {
	.name = "power",
	.tables = { { "power", TABLE_COLUMNS(power_columns) } },
	.state_size = sizeof(struct sensors),
	.max_cpu_percent = 0.1,
	.sample = power_sample,
	.close = power_close,
};

/* Each CPU's clock, from cpufreq. */

/* cpuinfo_cur_freq is left alone: it needs root, and on Ampere it interrupts the CPU it asks. */
static double read_hz(struct pseudofs *fs, int cpu)
{
	double khz = pseudofs_number(fs, CPUFREQ "cpuinfo_avg_freq", cpu);

	return 1e3 * (isnan(khz) ? pseudofs_number(fs, CPUFREQ "scaling_cur_freq", cpu) : khz);
}

static void frequency_sample(struct meter *meter)
{
	double sum = 0, known = 0;

	for (int cpu = 0; cpu < meter->panel->topology.nr_places; cpu++) {
		double hz = read_hz(meter->fs, cpu);

		if (isnan(hz))
			continue;
		sum += hz;
		known++;
		meter_set_cpu(meter, cpu, "frequency_hz", meter_mean(meter, hz));
		if (!meter->nr_samples)
			meter_set_cpu(
				meter, cpu, "max_frequency_hz",
				cell_real(1e3 * pseudofs_number(meter->fs,
								CPUFREQ "cpuinfo_max_freq", cpu)));
	}
	meter_set_machine(meter, "frequency_hz", meter_mean(meter, sum / known));
	if (!known)
		meter_absent(meter, "frequency", CPU_DIR "/cpu*/cpufreq", ENOENT);
}

const struct resource frequency_resource = {
	.name = "frequency",
	.max_cpu_percent = 0.1,
	.sample = frequency_sample,
};
