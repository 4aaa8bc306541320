// SPDX-License-Identifier: MIT
#include "collect/pmu/tables.h"

#include <errno.h>
#include <math.h>

enum {
	COL_NAME = NR_KEYS,
	COL_UNIT,
	COL_VALUE,
	COL_TRUST
};

static const struct column counter_columns[] = {
	KEY_COLUMNS,
	{ "event", "EVENT", .type = TYPE_TEXT },
	{ "unit", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "value", "VALUE", TYPE_INT, UNIT_COUNT, .merge = MERGE_SUM, .unit_before = true },
	TRUST_COLUMNS,
};

static const struct column metric_columns[] = {
	KEY_COLUMNS,
	{ "metric", "METRIC", .type = TYPE_TEXT },
	{ "unit", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "value", "VALUE", TYPE_REAL, UNIT_NONE, .merge = MERGE_MEAN, .unit_before = true },
	TRUST_COLUMNS,
};

struct table *pmu_table(const struct pmu_tables *tables, const struct table_def *def)
{
	const struct counter_set_scope *scope = tables->scope;
	struct table *table = session_table(tables->session, def);

	if (!table)
		return NULL;
	table->columns[KEY_PID].hidden = table->columns[KEY_COMM].hidden = !scope->by_pid;
	table->columns[KEY_TID].hidden = !scope->by_tid;
	table->columns[KEY_SOCKET].hidden = !scope->by_socket;
	table->columns[KEY_CPU].hidden = !scope->by_cpu;
	if (scope->plan->machine.nr_cores == 1)
		table->columns[KEY_PMU].title = NULL;
	return table;
}

int pmu_tables_open(struct pmu_tables *tables, bool topdown)
{
	/* The tree's raw counts would only push it off the screen. */
	bool quiet = topdown && tables->scope->plan->machine.has_core_pmu;

	tables->counters = pmu_table(
		tables, &(struct table_def){ "counters", .view = quiet ? VIEW_NONE : VIEW_GRID,
					     TABLE_COLUMNS(counter_columns) });
	tables->metrics =
		pmu_table(tables, &(struct table_def){ "metrics", TABLE_COLUMNS(metric_columns) });
	return tables->counters && tables->metrics ? 0 : -ENOMEM;
}

static struct cell key_cell(int key)
{
	return cell_int_if(key != NONE, key);
}

void pmu_key_cells(struct cell *cells, const struct row *row, const char *pmu)
{
	cells[KEY_PID] = key_cell(row->key.pid);
	cells[KEY_TID] = key_cell(row->key.tid);
	cells[KEY_COMM] = cell_text(row->key.pid != NONE ? row->comm : NULL);
	cells[KEY_SOCKET] = key_cell(row->key.socket);
	cells[KEY_CPU] = key_cell(row->key.cpu);
	cells[KEY_PMU] = cell_text(*pmu ? pmu : NULL);
}

void pmu_trust_cells(struct cell *cells, const struct figure *figure)
{
	cells[0] = cell_real(figure->running);
	cells[1] = cell_text(figure_status_name(figure->status));
	cells[2] = cell_text(figure->reason);
}

static bool counts_time(const struct counter *counter)
{
	const struct event_part *part = counter->event.parts;

	return part && part->attr.type == PERF_TYPE_SOFTWARE &&
	       (part->attr.config == PERF_COUNT_SW_TASK_CLOCK ||
		part->attr.config == PERF_COUNT_SW_CPU_CLOCK);
}

static int add_counter(const struct pmu_tables *tables, const struct row *row, int index)
{
	const struct counter *counter = &tables->scope->plan->counters[index];
	struct figure figure = figure_of_counter(tables->scope->plan, row, index);
	struct cell cells[ARRAY_SIZE(counter_columns)] = {};

	if (!counter->shown || figure.status == FIGURE_ABSENT)
		return 0;
	if (figure.status == FIGURE_NOT_SCHEDULED && !tables->scope->by_pid)
		session_hint(tables->session, "an event is not_scheduled: %s", figure.reason);
	pmu_key_cells(cells, row, counter->pmu);
	cells[COL_NAME] = cell_text(counter->name);
	cells[COL_UNIT] = cell_text(counts_time(counter) ? "ns" : "count");
	cells[COL_VALUE] = cell_int_if(!isnan(figure.value), llround(fmin(figure.value, 0x1p62)));
	pmu_trust_cells(&cells[COL_TRUST], &figure);
	return table_add(tables->counters, cells);
}

static const char *pmu_of_metric(const struct plan *plan, const struct metric *metric)
{
	if (metric->core != NONE)
		return plan->machine.cores[metric->core].pmu.name;
	return plan->counters[metric->formula.nr_events ? *metric->counters : 0].pmu;
}

static int add_metric(const struct pmu_tables *tables, const struct row *row,
		      const struct metric *metric, double seconds)
{
	const struct plan *plan = tables->scope->plan;
	struct figure figure = figure_of_metric(plan, row, metric, seconds);
	struct cell cells[ARRAY_SIZE(metric_columns)] = {};

	if (metric->def->kind != DEF_METRIC || figure.status == FIGURE_ABSENT)
		return 0;
	pmu_key_cells(cells, row, pmu_of_metric(plan, metric));
	cells[COL_NAME] = cell_text(metric->def->name);
	cells[COL_UNIT] = cell_text(metric->def->qualifier ?: "number");
	cells[COL_VALUE] = cell_real(figure.value);
	pmu_trust_cells(&cells[COL_TRUST], &figure);
	return table_add(tables->metrics, cells);
}

int pmu_tables_fill(const struct pmu_tables *tables, double seconds)
{
	const struct plan *plan = tables->scope->plan;
	int err = 0;

	for (const struct row *row = tables->scope->rows; !err && row; row = row->hh.next) {
		for (size_t i = 0; !err && i < plan->nr_counters; i++)
			err = add_counter(tables, row, (int)i);
		for (size_t i = 0; !err && i < plan->nr_metrics; i++)
			err = add_metric(tables, row, &plan->metrics[i], seconds);
	}
	return err;
}
