// SPDX-License-Identifier: MIT
/* Turns every number of every table into a series, under a name that holds across runs. */
#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "analyze/compare/comparison.h"
#include "model/units.h"
#include "util.h"

/* They describe the measuring, repeat other tables, or follow addresses that change each run. */
#define IGNORED_TABLES \
	"functions,coverage,sampling,next,locks,lock_waits,deadlocks,resources,limits"
/* The same work gets others of these in each run, so rows go by the name of the process. */
#define PASSING_KEYS "pid,tid,crowd,holder_pid,holder_tid,netns,pidns,subject"
/* They are mostly of the minutes before the run. "runnable" and "blocked" are of the run itself. */
#define IGNORED_COLUMNS "load1,load5,load15"
#define NAMES "comm,holder_comm"

/* Below these, a doubling is still nothing to act on. */
static const double floors[] = {
	[UNIT_NONE] = 0.1,      [UNIT_COUNT] = 10,
	[UNIT_NS] = 10000,      [UNIT_BYTES] = 16 << 20,
	[UNIT_RATIO] = 0.02,    [UNIT_HZ] = 1e8,
	[UNIT_PER_SECOND] = 10, [UNIT_BYTES_PER_SECOND] = 1 << 20,
	[UNIT_WATTS] = 1,       [UNIT_CELSIUS] = 1,
};

static const struct {
	const char *name;
	double percent;
} percentiles[] = { { "p50", 50 }, { "p95", 95 }, { "p99", 99 } };

/* Where a value was read. */
struct place {
	struct comparison *comparison;
	enum side side;
	bool overall; /* in the whole run's report, not that of an interval */
	size_t index;
	double seconds;
	struct measure_key key;
};

static struct measure *get_measure(struct family *family, const struct place *place,
				   const char *name, enum unit unit)
{
	struct measure_key key = place->key;
	struct measure *measure;

	key.name = name;
	measure = family_get(family, key);
	if (measure) {
		measure->unit = unit;
		measure->floor = floors[unit];
	}
	return measure;
}

static int add_level(struct family *family, const struct place *place, const char *name,
		     enum unit unit, double value)
{
	struct measure *measure = get_measure(family, place, name, unit);

	if (!measure)
		return -ENOMEM;
	series_add(&measure->series[place->side], value);
	return 0;
}

/* A total is compared by the second, so that the runs need not be equally long. */
static int add_sum(const struct place *place, const char *name, enum unit unit, double value)
{
	static const enum unit per_second[ARRAY_SIZE(floors)] = {
		[UNIT_COUNT] = UNIT_PER_SECOND,
		[UNIT_NS] = UNIT_RATIO,
		[UNIT_BYTES] = UNIT_BYTES_PER_SECOND,
	};
	struct measure *measure;

	if (per_second[unit])
		value /= place->seconds * (unit == UNIT_NS ? NSEC_PER_SEC : 1);
	measure = get_measure(&place->comparison->metrics, place, name, per_second[unit] ?: unit);
	if (!measure)
		return -ENOMEM;
	measure_add(measure, place->side, place->index, value);
	return 0;
}

/* Percentiles vary by factors, so their logarithms are tested. */
static int add_hist(const struct place *place, const struct column *column, const struct hist *hist)
{
	char name[96];

	for (size_t i = 0; hist->count && i < ARRAY_SIZE(percentiles); i++) {
		double value = (double)hist_percentile(hist, percentiles[i].percent);
		struct measure *measure;

		snprintf(name, sizeof(name), "%s %s", column->name, percentiles[i].name);
		measure = get_measure(&place->comparison->percentiles, place, name, column->unit);
		if (!measure)
			return -ENOMEM;
		if (column->unit == UNIT_NS)
			measure->floor = NSEC_PER_USEC;
		if (place->overall)
			measure->value[place->side] = value;
		else
			series_add(&measure->series[place->side], log1p(value));
	}
	snprintf(name, sizeof(name), "%s count", column->name);
	return place->overall ? 0 : add_sum(place, name, UNIT_COUNT, (double)hist->count);
}

static int add_cell(const struct place *place, const struct column *column, const struct cell *cell)
{
	enum unit unit = cell_unit(column, cell);
	double value = cell_magnitude(column, cell);

	if (column->hidden || cell_is_null(cell) || column->merge == MERGE_KEY)
		return 0;
	if (column->type == TYPE_HIST)
		return add_hist(place, column, cell->hist);
	/* A peak is too noisy, a share follows from its sum, and a bare integer is a name. */
	if (place->overall || column->merge == MERGE_MAX || column->share_of ||
	    !(column->type == TYPE_REAL || (column->type == TYPE_INT && unit != UNIT_NONE)))
		return 0;
	if (column->merge == MERGE_SUM)
		return add_sum(place, column->name, unit, value);
	return add_level(&place->comparison->metrics, place, column->name, unit, value);
}

static void name_row(const struct table *table, const struct cell *row, char *name, size_t size)
{
	*name = '\0';
	for (size_t col = 0; col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];
		const char *gap = *name ? " " : "";

		if (column->hidden || column->merge != MERGE_KEY || cell_is_null(&row[col]))
			continue;
		if (column->type == TYPE_TEXT)
			text_append(name, size, "%s%s", gap, row[col].text);
		else
			text_append(name, size, "%s%s=%.0f", gap, column->name,
				    cell_magnitude(column, &row[col]));
	}
}

static struct table *regroup_by_name(const struct table *from)
{
	struct table_def def = table_def_of(from);
	struct table *table = table_new(&def);

	for (size_t col = 0; table && col < table->nr_columns; col++) {
		struct column *column = &table->columns[col];

		column->hidden |= list_has(PASSING_KEYS "," IGNORED_COLUMNS, column->name);
		/* These split a row further than a name can say. */
		column->hidden |= column->type == TYPE_STACK || column->type == TYPE_BOOL;
		if (list_has(NAMES, column->name))
			column->merge = MERGE_KEY;
	}
	for (size_t row = 0; table && row < from->nr_rows; row++) {
		if (table_add(table, from->rows[row])) {
			table_free(table);
			return NULL;
		}
	}
	return table;
}

/* Which CPU ran what is the scheduler's whim, so tables by CPU are left to their totals. */
static bool is_comparable(const struct table *table)
{
	int cpu = table_column(table, "cpu");

	return table->view != VIEW_STACKS && table->view != VIEW_EVENTS &&
	       !list_has(IGNORED_TABLES, table->name) &&
	       (cpu < 0 || table->columns[cpu].merge != MERGE_KEY);
}

static int add_table(struct place *place, const struct table *from)
{
	struct table *table = regroup_by_name(from);
	int err = table ? 0 : -ENOMEM;
	char subject[160];

	place->key.table = from->name;
	place->key.subject = subject;
	for (size_t row = 0; !err && row < table->nr_rows; row++) {
		name_row(table, table->rows[row], subject, sizeof(subject));
		for (size_t col = 0; !err && col < table->nr_columns; col++)
			err = add_cell(place, &table->columns[col], &table->rows[row][col]);
	}
	place->key.subject = NULL;
	table_free(table);
	return err;
}

static int add_report(struct place *place, const struct report *report)
{
	int err = 0;

	place->seconds = (double)report->duration_ns / NSEC_PER_SEC;
	for (size_t i = 0; !err && i < report->nr_tables; i++) {
		if (is_comparable(report->tables[i]))
			err = add_table(place, report->tables[i]);
	}
	return err;
}

static int add_side(struct comparison *comparison, enum side side, const char *collector,
		    size_t *nr_intervals)
{
	struct place place = { .comparison = comparison, .side = side, .key.collector = collector };
	const struct run *run = comparison->runs[side];
	int err = 0;

	run_for_each(report, run, collector) {
		if (err || !interval_is_usable(run, report))
			continue;
		err = add_report(&place, report);
		place.index++;
	}
	*nr_intervals = place.index;
	place.overall = true;
	return err ?: add_report(&place, run_next(comparison->merged[side], collector, NULL));
}

int gather_metrics(struct comparison *comparison, const char *collector)
{
	size_t nr_intervals[NR_SIDES];
	int err = add_side(comparison, BEFORE, collector, &nr_intervals[BEFORE])
			  ?: add_side(comparison, AFTER, collector, &nr_intervals[AFTER]);

	if (err)
		return err;
	family_for_each(measure, &comparison->metrics) {
		if (!strcmp(measure->key.collector, collector))
			measure_finish(measure, nr_intervals);
	}
	return 0;
}
