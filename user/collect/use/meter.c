// SPDX-License-Identifier: MIT
#include "collect/use/meter.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "hash.h"

/* The sliver between the last whole second and the interval's end is too short to have a peak. */
#define MIN_PEAK_SECONDS 0.5
/* 32 bits hold the times of disks, interrupts, a qdisc's drops and whatever a driver chooses. */
#define WRAP 0x1p32
#define MAX_GROWTH_AT_WRAP 0x1p28

/* Its key follows the counters. */
struct history_entry {
	UT_hash_handle hh;
	bool used;
	size_t nr;
	double counters[];
};

static struct history_entry *add_entry(struct meter *meter, const char *key, size_t nr)
{
	size_t length = strlen(key);
	struct history_entry *entry = malloc(sizeof(*entry) + nr * sizeof(double) + length + 1);

	if (!entry)
		return NULL;
	entry->nr = nr;
	for (size_t i = 0; i < nr; i++)
		entry->counters[i] = NAN;
	key = memcpy(&entry->counters[nr], key, length + 1);
	HASH_ADD_KEYPTR(hh, meter->history, key, length, entry);
	return entry;
}

double *history_values(struct meter *meter, const char *key, size_t nr)
{
	struct history_entry *entry;

	HASH_FIND_STR(meter->history, key, entry);
	if (entry && entry->nr != nr) {
		HASH_DEL(meter->history, entry);
		free(entry);
		entry = NULL;
	}
	entry = entry ?: add_entry(meter, key, nr);
	if (!entry)
		return NULL;
	entry->used = true;
	return entry->counters;
}

void history_subtract(struct meter *meter, const char *key, double *counters, size_t nr)
{
	double *kept = history_values(meter, key, nr);

	for (size_t i = 0; kept && i < nr; i++) {
		double before = kept[i];

		kept[i] = counters[i];
		counters[i] -= before;
	}
	meter_fail(meter, kept ? 0 : -ENOMEM);
}

void history_sweep(struct meter *meter)
{
	struct history_entry *entry, *next;

	HASH_ITER(hh, meter->history, entry, next) {
		if (entry->used) {
			entry->used = false;
			continue;
		}
		HASH_DEL(meter->history, entry);
		free(entry);
	}
}

void history_clear(struct meter *meter)
{
	hash_free_all(meter->history);
}

struct cell meter_mean(const struct meter *meter, double value)
{
	return cell_weighted(value, round(meter->seconds * 1000));
}

struct cell meter_rate(const struct meter *meter, double count)
{
	return meter_mean(meter, count / meter->seconds);
}

struct cell meter_peak(const struct meter *meter, double value)
{
	return cell_real(!meter->nr_samples || meter->seconds >= MIN_PEAK_SECONDS ? value : NAN);
}

void meter_fail(struct meter *meter, int err)
{
	meter->panel->err = meter->panel->err ?: err;
}

void meter_add(struct meter *meter, struct table *table, const struct cell *row)
{
	if (!meter_is_baseline(meter))
		meter_fail(meter, table_add(table, row));
}

static void set(struct meter *meter, struct table *table, struct cell key, const char *column,
		struct cell value)
{
	struct cell row[table->nr_columns];

	if (cell_is_null(&value))
		return;
	memset(row, 0, sizeof(row));
	row[0] = key;
	row[table_column(table, column)] = value;
	meter_add(meter, table, row);
}

void meter_set_machine(struct meter *meter, const char *column, struct cell value)
{
	set(meter, meter->panel->cpu, (struct cell){}, column, value);
}

void meter_set_cpu(struct meter *meter, int cpu, const char *column, struct cell value)
{
	set(meter, meter->panel->cpus, cell_int(cpu), column, value);
}

/* Whether a counter that went back by this much is more likely to have passed 32 bits. */
static bool is_wrap(double delta)
{
	return delta >= -WRAP && delta + WRAP < MAX_GROWTH_AT_WRAP;
}

void meter_deltas(struct meter *meter, const char *key, double *counters, size_t nr)
{
	bool reset = false;

	history_subtract(meter, key, counters, nr);
	for (size_t i = 0; i < nr; i++)
		reset |= counters[i] < 0 && !is_wrap(counters[i]);
	for (size_t i = 0; i < nr; i++) {
		if (counters[i] < 0)
			counters[i] = reset ? NAN : counters[i] + WRAP;
	}
}

void meter_usage(struct meter *meter, const char *resource, const char *name, double utilization,
		 double saturation, const char *saturation_unit)
{
	double share = utilization < 0 || isinf(utilization) ? NAN : at_most(utilization, 1);
	const struct cell row[NR_SUMMARY_COLUMNS] = {
		[SUMMARY_RESOURCE] = cell_text(resource),
		[SUMMARY_NAME] = cell_text(name),
		[SUMMARY_UTILIZATION] = meter_mean(meter, share),
		[SUMMARY_PEAK_UTILIZATION] = meter_peak(meter, share),
		[SUMMARY_SATURATION] = meter_mean(meter, saturation),
		[SUMMARY_PEAK_SATURATION] = meter_peak(meter, saturation),
		[SUMMARY_SATURATION_UNIT] = cell_text(saturation_unit),
	};

	meter_add(meter, meter->panel->resources, row);
}

void meter_errors(struct meter *meter, const char *resource, const char *name, const char *kind,
		  double count)
{
	const struct cell total[NR_SUMMARY_COLUMNS] = {
		[SUMMARY_RESOURCE] = cell_text(resource),
		[SUMMARY_NAME] = cell_text(name),
		[SUMMARY_ERRORS] = cell_whole(count),
	};
	const struct cell row[] = { cell_whole(count), cell_text(kind), cell_text(resource),
				    cell_text(name) };

	if (count >= 0)
		meter_add(meter, meter->panel->resources, total);
	if (count > 0)
		meter_add(meter, meter->panel->errors, row);
}

void meter_absent(struct meter *meter, const char *what, const char *source, int err)
{
	const struct cell row[] = {
		cell_text(what),
		cell_text(source),
		cell_text(err == EBADMSG ? "Malformed" : strerror(err)),
	};

	meter_add(meter, meter->panel->absent, row);
}

char *meter_read(struct meter *meter, const char *what, const char *path)
{
	char *text = pseudofs_text(meter->fs, "%s", path);

	if (!text)
		meter_absent(meter, what, path, errno);
	return text;
}
