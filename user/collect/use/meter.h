/* SPDX-License-Identifier: MIT */
/*
 * A meter samples one resource about once a second, and each time adds rows to its tables. These
 * merge them into the interval's means, sums and peaks, so that a long interval keeps its bursts.
 */
#pragma once

#include <math.h>
#include <stddef.h>

#include "collect/session.h"
#include "sys/cgroup.h"
#include "sys/pseudofs.h"

#define MAX_METER_TABLES 3
#define CPU_DIR "/sys/devices/system/cpu"
#define NODE_DIR "/sys/devices/system/node"

/* Where an online CPU is. NaN where unknown. */
struct cpu_place {
	double socket, core, node;
};

struct topology {
	struct cpu_place *places; /* by CPU number */
	int nr_places;
	size_t nr_online;
	int nr_sockets, nr_cores;
};

struct meter;

struct resource {
	const char *name;
	struct table_def tables[MAX_METER_TABLES];
	size_t state_size;
	/* If set, a machine on which it takes more of a CPU than this has it sampled less often. */
	double max_cpu_percent;

	/* All are optional but sample. A source that is absent is no failure. */
	int (*open)(struct meter *meter);
	void (*tick)(struct meter *meter); /* ten times a second */
	void (*sample)(struct meter *meter);
	void (*report)(struct meter *meter); /* the interval's last sample is in */
	void (*close)(struct meter *meter);
};

/* Of the table of resources. */
enum summary_column {
	SUMMARY_RESOURCE,
	SUMMARY_NAME,
	SUMMARY_ERRORS,
	SUMMARY_UTILIZATION,
	SUMMARY_PEAK_UTILIZATION,
	SUMMARY_SATURATION,
	SUMMARY_SATURATION_UNIT,
	SUMMARY_PEAK_SATURATION,
	NR_SUMMARY_COLUMNS,
};

/* What the meters share. */
struct panel {
	struct session *session;
	struct pseudofs *fs;
	struct table *errors, *resources, *absent;
	struct table *cpu, *cpus; /* which several meters have columns in */
	struct topology topology;
	double busy_cpus;           /* in the latest sample */
	struct cgroup_place cgroup; /* of --cgroup; else its dir is empty */
	uint64_t top;               /* how many processes to list by each measure */
	bool detail;
	int err; /* the first, so that a meter need not check each row that it adds */
};

struct meter {
	const struct resource *resource;
	struct panel *panel;
	struct pseudofs *fs;
	struct table *tables[MAX_METER_TABLES];
	void *state;
	struct history_entry *history; /* the counters of the previous sample, by device */

	double seconds; /* since the previous sample; NaN for a baseline, whose rows are dropped */
	bool rescan;    /* now is the time to look for new devices */
	size_t nr_samples; /* earlier in this interval */
	uint64_t sampled_ns, rescanned_ns;
	uint64_t cost_ns[2]; /* of the last two samples */
};

extern const struct resource cpu_resource, frequency_resource, thermal_resource, power_resource,
	pressure_resource, memory_resource, numa_resource, disk_resource, filesystem_resource,
	network_resource, tcp_resource, interrupts_resource, limits_resource, cgroup_resource,
	processes_resource;

#define COLUMN(name, title, type, unit, how)            \
	{                                               \
		name, title, type, unit, .merge = (how) \
	}
#define KEY_TEXT(name, title) COLUMN(name, title, TYPE_TEXT, UNIT_NONE, MERGE_KEY)
#define KEY_INT(name, title) COLUMN(name, title, TYPE_INT, UNIT_NONE, MERGE_KEY)
#define LAST_TEXT(name, title) COLUMN(name, title, TYPE_TEXT, UNIT_NONE, MERGE_LAST)
#define LAST_INT(name, title, unit) COLUMN(name, title, TYPE_INT, unit, MERGE_LAST)
#define LAST_REAL(name, title, unit) COLUMN(name, title, TYPE_REAL, unit, MERGE_LAST)
#define SUM(name, title) COLUMN(name, title, TYPE_INT, UNIT_COUNT, MERGE_SUM)
#define MEAN(name, title, unit) COLUMN(name, title, TYPE_REAL, unit, MERGE_MEAN)
#define PEAK(name, title, unit) COLUMN(name, title, TYPE_REAL, unit, MERGE_MAX)
#define SHARE(name, title) MEAN(name, title, UNIT_RATIO)
#define RATE(name, title) MEAN(name "_per_second", title, UNIT_PER_SECOND)
#define BYTE_RATE(name, title) MEAN(name "_bytes_per_second", title, UNIT_BYTES_PER_SECOND)

/* Null for NaN. */
static inline struct cell cell_whole(double value)
{
	if (value >= 0x1p63)
		return cell_int(INT64_MAX);
	return value > -0x1p63 ? cell_int(llround(value)) : (struct cell){};
}

static inline double real_of(const struct cell *cell)
{
	return cell_is_null(cell) ? NAN : cell->real;
}

/* NaN only if both are. */
static inline double sum_known(double a, double b)
{
	return isnan(a) ? b : a + (isnan(b) ? 0 : b);
}

/* Like MIN(), but NaN stays NaN. */
static inline double at_most(double value, double limit)
{
	return value > limit ? limit : value;
}

static inline bool meter_is_baseline(const struct meter *meter)
{
	return isnan(meter->seconds);
}

/* Cells for MEAN(), RATE() and PEAK() columns. */
struct cell meter_mean(const struct meter *meter, double value);
struct cell meter_rate(const struct meter *meter, double count);
struct cell meter_peak(const struct meter *meter, double value);

void meter_fail(struct meter *meter, int err);
void meter_add(struct meter *meter, struct table *table, const struct cell *row);
/* One column of the machine's row in "cpu", or of one CPU's row in "cpus". */
void meter_set_machine(struct meter *meter, const char *column, struct cell value);
void meter_set_cpu(struct meter *meter, int cpu, const char *column, struct cell value);

/* What is kept for @key, all NaN at first. NULL when out of memory. */
double *history_values(struct meter *meter, const char *key, size_t nr);
/* Remembers @counters, and subtracts from them what @key had before: NaN, the first time. */
void history_subtract(struct meter *meter, const char *key, double *counters, size_t nr);
/* Forgets the keys not used since the last sweep, so that a device which returns starts afresh. */
void history_sweep(struct meter *meter);
void history_clear(struct meter *meter);

/*
 * Turns running totals into their growth since the previous sample: NaN if new, or reset. One that
 * wraps at 32 bits is followed, unless another of @counters shows that the device was reset.
 */
void meter_deltas(struct meter *meter, const char *key, double *counters, size_t nr);

/* The U, S and E of a row in "resources". */
void meter_usage(struct meter *meter, const char *resource, const char *name, double utilization,
		 double saturation, const char *saturation_unit);
void meter_errors(struct meter *meter, const char *resource, const char *name, const char *kind,
		  double count);

/* Notes that @what cannot be measured. EBADMSG stands for a file that makes no sense. */
void meter_absent(struct meter *meter, const char *what, const char *source, int err);
/* Reads a file, or notes that @what is absent and returns NULL. */
char *meter_read(struct meter *meter, const char *what, const char *path);

/* summary.c: the tables that all meters report to, and which of their rows make the screen. */
int summary_open(struct panel *panel);
/* Orders the resources, errors first, and names what was absent in the closing line. */
void summary_report(struct panel *panel);
