// SPDX-License-Identifier: MIT
#include "model/run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "array.h"
#include "util.h"

static const struct column host_columns[] = {
	[HOST_GROUP] = { "group", NULL, TYPE_TEXT },
	[HOST_NAME] = { "name", "HOST", TYPE_TEXT },
	[HOST_VALUE] = { "value", "", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column note_columns[] = {
	[NOTE_KIND] = { "kind", "", TYPE_TEXT },
	[NOTE_COLLECTOR] = { "collector", "", TYPE_TEXT },
	[NOTE_TEXT] = { "text", "", TYPE_TEXT, .whole = true },
};

static const struct table_def host_table = { "host", NULL, VIEW_GRID, TABLE_COLUMNS(host_columns),
					     .max_rows = 7 };
static const struct table_def note_table = { "notes", NULL, VIEW_LINES,
					     TABLE_COLUMNS(note_columns) };

struct run *run_new(void)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	run->about[0] = run->host = table_new(&host_table);
	run->about[1] = run->notes = table_new(&note_table);
	run->pool = stack_pool_new();
	if (run->host && run->notes && run->pool)
		return run;
	run_free(run);
	return NULL;
}

static void release_report(struct report *report)
{
	for (size_t i = 0; i < report->nr_tables; i++)
		table_free(report->tables[i]);
	free((void *)report->tables);
	counts_clear((struct counts *)report->lost);
	counts_clear((struct counts *)report->shared_lost);
	free((void *)report->lost);
}

void run_truncate(struct run *run, size_t nr_reports)
{
	while (run->nr_reports > nr_reports)
		release_report(&run->reports[--run->nr_reports]);
	run->end_ns = run->start_ns;
	for (size_t i = 0; i < nr_reports; i++)
		run->end_ns =
			MAX(run->end_ns, run->reports[i].start_ns + run->reports[i].duration_ns);
}

void run_forget_before(struct run *run, uint64_t time_ns)
{
	size_t kept = 0;

	run->start_ns = run->end_ns;
	for (size_t i = 0; i < run->nr_reports; i++) {
		if (!report_is_within(&run->reports[i], time_ns, UINT64_MAX)) {
			release_report(&run->reports[i]);
			continue;
		}
		run->start_ns = MIN(run->start_ns, run->reports[i].start_ns);
		run->reports[kept++] = run->reports[i];
	}
	run->nr_reports = kept;
}

static void keep_stacks(const struct table *table)
{
	for (size_t col = 0; col < table->nr_columns; col++) {
		if (table->columns[col].type != TYPE_STACK)
			continue;
		for (size_t row = 0; row < table->nr_rows; row++)
			stack_keep(table->rows[row][col].stack);
	}
}

void run_keep_stacks(const struct run *run)
{
	for (size_t i = 0; i < run->nr_reports; i++) {
		for (size_t t = 0; t < run->reports[i].nr_tables; t++)
			keep_stacks(run->reports[i].tables[t]);
	}
}

void run_free(struct run *run)
{
	if (!run)
		return;
	run_truncate(run, 0);
	free(run->reports);
	table_free(run->host);
	table_free(run->notes);
	stack_pool_free(run->pool);
	free(run);
}

struct report *run_append(struct run *run, const struct report *header)
{
	const char *command = stack_pool_text(run->pool, header->command);
	struct report *report;
	struct counts *lost;

	if (!command || array_reserve(run->reports, run->capacity, run->nr_reports + 1))
		return NULL;
	lost = calloc(2, sizeof(*lost));
	if (!lost)
		return NULL;
	run->start_ns = run->nr_reports ? MIN(run->start_ns, header->start_ns) : header->start_ns;
	run->end_ns = MAX(run->end_ns, header->start_ns + header->duration_ns);
	report = &run->reports[run->nr_reports++];
	*report = (struct report){
		.command = command,
		.start_ns = header->start_ns,
		.duration_ns = header->duration_ns,
		.lost = &lost[0],
		.shared_lost = &lost[1],
		.events_only = header->events_only,
	};
	return report_add_losses(report, header) ? NULL : report;
}

static bool keep_text(struct run *run, const char **text)
{
	return !*text || (*text = stack_pool_text(run->pool, *text));
}

struct table *run_append_table(struct run *run, struct report *report, const struct table_def *def)
{
	struct table **tables, *table;
	bool kept;

	tables = reallocarray((void *)report->tables, report->nr_tables + 1, sizeof(void *));
	if (!tables)
		return NULL;
	report->tables = tables;
	table = table_new(def);
	if (!table)
		return NULL;
	tables[report->nr_tables++] = table;
	kept = keep_text(run, &table->name) && keep_text(run, &table->title);
	for (struct column *column = table->columns; column < table->columns + def->nr_columns;
	     column++)
		kept = kept && keep_text(run, &column->name) && keep_text(run, &column->title) &&
		       keep_text(run, &column->share_of) && keep_text(run, &column->share_within);
	return kept ? table : NULL;
}

/* Goes by the names of the columns: @from may have been read from a file. */
static int add_about(struct table *table, const struct table *from)
{
	int err = 0;

	for (size_t row = 0; !err && from && row < from->nr_rows; row++) {
		struct cell cells[MAX((int)NR_HOST_COLUMNS, (int)NR_NOTE_COLUMNS)] = {};

		for (size_t col = 0; col < table->nr_columns; col++)
			cells[col] = cell_text(table_text(from, row, table->columns[col].name));
		err = table_add(table, cells);
	}
	return err;
}

int run_add(struct run *run, const struct report *report)
{
	struct report *copy;
	int err = 0;

	if (!strcmp(report->command, RUN_COMMAND))
		return add_about(run->host, report_table(report, run->host->name))
			       ?: add_about(run->notes, report_table(report, run->notes->name));
	copy = run_append(run, report);
	if (!copy)
		return -ENOMEM;
	for (size_t i = 0; !err && i < report->nr_tables; i++) {
		const struct table *from = report->tables[i];
		struct table_def def = table_def_of(from);
		struct table *table = run_append_table(run, copy, &def);

		if (!table)
			return -ENOMEM;
		for (size_t row = 0; !err && row < from->nr_rows; row++)
			err = table_add(table, from->rows[row]);
	}
	return err;
}

int run_describe(struct run *run, const char *group, const char *name, const char *value)
{
	return table_add(run->host,
			 (struct cell[]){ cell_text(group), cell_text(name), cell_text(value) });
}

int run_note(struct run *run, const char *kind, const char *collector, const char *text)
{
	return table_add(run->notes,
			 (struct cell[]){ cell_text(kind), cell_text(collector), cell_text(text) });
}

struct report run_about(const struct run *run)
{
	static const struct counts nothing;

	return (struct report){
		.command = RUN_COMMAND,
		.start_ns = run->start_ns,
		.duration_ns = run->end_ns - run->start_ns,
		.lost = &nothing,
		.tables = run->about,
		.nr_tables = ARRAY_SIZE(run->about),
	};
}

const char *run_fact(const struct run *run, const char *name)
{
	for (size_t row = 0; row < run->host->nr_rows; row++) {
		const struct cell *cells = run->host->rows[row];

		if (cells[HOST_NAME].text && !strcmp(cells[HOST_NAME].text, name))
			return cells[HOST_VALUE].text;
	}
	return NULL;
}

uint64_t run_origin_ns(const struct run *run)
{
	const char *origin = run_fact(run, FACT_ORIGIN);

	return MIN(origin ? strtoull(origin, NULL, 10) : UINT64_MAX, run->start_ns);
}

int run_set_origin(struct run *run, uint64_t origin_ns)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, origin_ns);
	return origin_ns == run_origin_ns(run) ? 0 : run_describe(run, "run", FACT_ORIGIN, text);
}

struct own run_own(const struct run *run)
{
	return (struct own){ (int)strtol(run_fact(run, FACT_ASP_PID) ?: "", NULL, 10),
			     run_fact(run, FACT_ASP_HELPER) ?: run->inferred_own_names };
}

bool own_has_row(const struct own *own, const struct table *table, size_t row)
{
	return (own->pid && table_number(table, row, "pid") == own->pid) ||
	       list_has(own->names, table_text(table, row, "comm") ?: "");
}

const struct report *run_next(const struct run *run, const char *command,
			      const struct report *previous)
{
	for (size_t i = previous ? previous - run->reports + 1 : 0; i < run->nr_reports; i++) {
		if (!run->reports[i].events_only && !strcmp(run->reports[i].command, command))
			return &run->reports[i];
	}
	return NULL;
}

const struct table *run_table(const struct run *run, const char *command, const char *name)
{
	const struct report *report = run_next(run, command, NULL);

	return report ? report_table(report, name) : NULL;
}
