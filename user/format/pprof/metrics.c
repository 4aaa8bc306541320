// SPDX-License-Identifier: MIT
#include "format/pprof/metrics.h"

#include <ctype.h>

#include "format/stack_rows.h"
#include "util.h"

#define NANOSECONDS "nanoseconds"
#define COUNT "count"

static struct metric *add(struct metrics *metrics, const char *type, const char *unit, int column)
{
	struct metric *metric = &metrics->values[metrics->nr++];

	*metric = (struct metric){ .unit = unit, .column = column, .scale = 1 };
	/* Stopping at a byte that is not ASCII leaves no character cut in two. */
	for (size_t i = 0; isascii(type[i]) && type[i] && i + 1 < sizeof(metric->type); i++)
		metric->type[i] = (char)tolower(type[i]);
	return metric;
}

static const char *unit_of(const struct column *column)
{
	if (column->unit == UNIT_NS)
		return NANOSECONDS;
	return column->unit == UNIT_BYTES ? "bytes" : COUNT;
}

/* With any modifiers, as in "cpu-clock:u". */
static bool is_clock(const char *event)
{
	return !strncmp(event, "cpu-clock", 9) || !strncmp(event, "task-clock", 10);
}

/* Stacks weighed in time, in the events themselves, or in samples that each stand for a period. */
static void add_sampled(struct metrics *metrics, const struct table *table, int weight,
			const char *event)
{
	int samples = table_column(table, "samples");
	struct metric *events;

	if (table->columns[weight].unit == UNIT_NS) {
		metrics->wall = true;
		add(metrics, "wall", NANOSECONDS, weight);
		return;
	}
	if (samples >= 0)
		add(metrics, "samples", COUNT, samples);
	if (samples == weight && !metrics->period)
		return;
	events = is_clock(event) ? add(metrics, "cpu", NANOSECONDS, weight)
				 : add(metrics, event, COUNT, weight);
	if (samples == weight)
		events->scale = (double)metrics->period;
}

struct metrics metrics_of(const struct report *report, const struct table *table)
{
	const struct table *sampling = report_table(report, "sampling");
	const char *event = sampling && sampling->nr_rows ? table_text(sampling, 0, "event") : NULL;
	struct stack_columns columns = stack_columns_of(table);
	const struct column *weight = &table->columns[columns.weight];
	struct metrics metrics = {};

	if (columns.baseline >= 0) {
		add(&metrics, table->columns[columns.baseline].name, unit_of(weight),
		    columns.baseline);
		add(&metrics, weight->name, unit_of(weight), columns.weight);
	} else if (event) {
		const struct cell *period = table_cell(sampling, 0, "period", TYPE_INT);

		metrics.period = period ? period->integer : 0;
		add_sampled(&metrics, table, columns.weight, event);
	} else if (weight->unit == UNIT_NS) {
		/* "time" would not say which. */
		add(&metrics, report->command, NANOSECONDS, columns.weight);
	} else {
		add(&metrics, weight->title ?: weight->name, unit_of(weight), columns.weight);
	}
	return metrics;
}

bool metrics_agree(const struct metrics *a, const struct metrics *b)
{
	for (size_t i = 0; a->nr == b->nr && i < a->nr; i++) {
		if (strcmp(a->values[i].type, b->values[i].type) != 0 ||
		    strcmp(a->values[i].unit, b->values[i].unit) != 0)
			return false;
	}
	return a->nr == b->nr;
}
