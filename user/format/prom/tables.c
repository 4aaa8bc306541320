// SPDX-License-Identifier: MIT
#include "format/prom/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "format/format.h"
#include "format/prom/names.h"
#include "format/prom/store.h"
#include "model/run.h"
#include "model/table.h"
#include "model/units.h"
#include "util.h"

#define MAX_SUBJECTS 1000

/* What a column becomes, by what it says of itself. */
enum role {
	ROLE_NONE,
	ROLE_KEY,         /* a label that tells rows apart */
	ROLE_DESCRIPTION, /* a label that does not, such as a process's name beside its ID */
	ROLE_VALUE,
};

/* A table on its way into a store. */
struct source {
	const char *command;
	const struct table *table;
	const struct prom_choice *choice;
	struct prom_scope *scope;
	enum role *roles;
	bool has_values;
};

static enum role prom_column_role(const struct table *table, size_t col)
{
	const struct column *column = &table->columns[col];
	bool is_key = column->merge == MERGE_KEY;
	bool names_a_unit =
		col + 1 < table->nr_columns && column[1].unit_before && !column->unit_before;
	bool is_identifier = column->type == TYPE_INT && !column->unit && !column->unit_before;

	if (column->hidden || column->type == TYPE_STACK || column->type == TYPE_TIME)
		return ROLE_NONE;
	if (column->type == TYPE_TEXT && (names_a_unit || (!is_key && column->whole)))
		return ROLE_NONE;
	/* An event's sector or sequence number would give it a series of its own. */
	if (is_identifier && table->view == VIEW_EVENTS)
		return ROLE_NONE;
	if (is_key && (column->type == TYPE_TEXT || column->type == TYPE_BOOL || is_identifier))
		return ROLE_KEY;
	if (column->type == TYPE_TEXT || (is_identifier && column->merge == MERGE_LAST))
		return ROLE_DESCRIPTION;
	return ROLE_VALUE;
}

/* Of a column with ROLE_VALUE. */
static enum prom_type prom_column_type(const struct table *table, const struct column *column)
{
	bool of_events = table->view == VIEW_EVENTS && column->type == TYPE_INT;

	if (column->type == TYPE_HIST || (of_events && column->unit == UNIT_NS))
		return PROM_HISTOGRAM;
	if (column->type == TYPE_COUNTS || of_events)
		return PROM_COUNTER;
	/* Growth adds up too, but may be negative. */
	if (column->type == TYPE_INT && column_merge_over_time(column) == MERGE_SUM &&
	    !strstr(column->name, "growth"))
		return PROM_COUNTER;
	return PROM_GAUGE;
}

static const struct prom_metric traced_time = { "asp_traced_seconds_total",
						"Time that the collector's metrics cover.",
						PROM_COUNTER, .unit = UNIT_NS };
static const struct prom_metric lost_events = {
	"asp_lost_events_total", "Events that are in no other metric, by the cause of their loss.",
	PROM_COUNTER, .part = "cause"
};

static const char *chosen_help(const struct prom_choice *choice, const char *column)
{
	for (size_t i = 0; i < PROM_MAX_PICKS && choice->picks[i].column; i++) {
		if (!strcmp(choice->picks[i].column, column))
			return choice->picks[i].help;
	}
	return NULL;
}

/* Looks at the first @nr_columns. */
static bool has_label(const struct source *source, size_t nr_columns, const char *name)
{
	for (size_t col = 0; col < nr_columns; col++) {
		if ((source->roles[col] == ROLE_KEY || source->roles[col] == ROLE_DESCRIPTION) &&
		    !strcmp(prom_label_name(source->table->columns[col].name).text, name))
			return true;
	}
	return false;
}

static enum role role_of(const struct source *source, size_t col)
{
	const char *name = source->table->columns[col].name;
	enum role role = prom_column_role(source->table, col);
	const struct prom_choice *choice = source->choice;

	if (role == ROLE_VALUE)
		return !choice || chosen_help(choice, name) ? role : ROLE_NONE;
	if (choice && !list_has(choice->labels, name))
		return ROLE_NONE;
	return has_label(source, col, prom_label_name(name).text) ? ROLE_NONE : role;
}

static void put_labels(FILE *file, const struct source *source, const struct cell *row,
		       enum role role)
{
	for (size_t col = 0; col < source->table->nr_columns; col++) {
		const struct column *column = &source->table->columns[col];

		if (source->roles[col] != role || cell_is_null(&row[col]))
			continue;
		/* To Prometheus an empty label is no label, so the two must share a series. */
		if (column->type != TYPE_TEXT)
			fprintf(file, ",%s=\"%lld\"", prom_label_name(column->name).text,
				(long long)row[col].integer);
		else if (*row[col].text)
			prom_label_put(file, ",", prom_label_name(column->name).text,
				       row[col].text);
	}
}

static struct prom_subject *subject_of(const struct source *source, const struct cell *row)
{
	struct prom_subject *subject = NULL;
	size_t length, key_length;
	char *labels = NULL;
	FILE *file = open_memstream(&labels, &length);

	if (!file)
		return NULL;
	put_labels(file, source, row, ROLE_KEY);
	key_length = ftell(file);
	put_labels(file, source, row, ROLE_DESCRIPTION);
	if (!fclose(file) && labels)
		subject = prom_subject_get(source->scope, labels, key_length);
	free(labels);
	return subject;
}

/* The names in "errors_by_cause" go in the label "cause". */
static void name_parts(const struct source *source, const struct column *column,
		       struct prom_metric *metric)
{
	const char *by = strstr(column->name, "_by_");
	struct prom_word label = prom_label_name(by ? by + strlen("_by_") : "name");

	snprintf(metric->part, sizeof(metric->part), "%.24s%s", label.text,
		 has_label(source, source->table->nr_columns, label.text) ? "_part" : "");
}

static int add_value(const struct source *source, struct prom_subject *subject,
		     const struct column *column, const struct cell *cell)
{
	struct prom_metric metric = { .type = prom_column_type(source->table, column),
				      .unit = cell_unit(column, cell),
				      .merge = column->merge };
	char help[2 * PROM_NAME_SIZE];

	snprintf(help, sizeof(help), "%s in the table %s of asp %s, %s.",
		 prom_word(column->name).text, prom_word(source->table->name).text,
		 prom_word(source->command).text,
		 metric.type == PROM_GAUGE ? "in the last interval" : "since the start");
	metric.help = source->choice ? chosen_help(source->choice, column->name) : help;
	prom_metric_name(&metric, source->command, source->table->name, column->name);
	if (column->type == TYPE_HIST)
		return prom_add_hist(subject, &metric, cell->hist);
	if (column->type == TYPE_COUNTS) {
		name_parts(source, column, &metric);
		return prom_add_counts(subject, &metric, cell->counts);
	}
	if (metric.type == PROM_HISTOGRAM) {
		struct hist one = {};

		hist_add(&one, cell->integer);
		return prom_add_hist(subject, &metric, &one);
	}
	return prom_add_number(subject, &metric, cell_magnitude(column, cell));
}

static int add_row(const struct source *source, const struct cell *row)
{
	static const struct column count = { "count", .unit = UNIT_COUNT, .merge = MERGE_SUM };
	static const struct column info = { "info", .merge = MERGE_MAX };
	struct prom_subject *subject = subject_of(source, row);
	const struct table *table = source->table;
	const struct cell one = cell_int(1);
	int err = subject ? 0 : -ENOMEM;

	if (!err && table->view == VIEW_EVENTS)
		err = add_value(source, subject, &count, &one);
	else if (!err && !source->has_values)
		err = add_value(source, subject, &info, &one);
	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		if (source->roles[col] == ROLE_VALUE && !cell_is_null(&row[col]))
			err = add_value(source, subject, &table->columns[col], &row[col]);
	}
	return err;
}

static int add_table(struct prom_store *store, const char *command, const struct table *table,
		     const struct prom_choice *choice)
{
	struct source source = {
		.command = command,
		.table = table,
		.choice = choice,
		.scope = prom_scope_begin(store, command, table->name),
		.roles = calloc(table->nr_columns + 1, sizeof(enum role)),
		.has_values = choice,
	};
	int err = source.scope && source.roles ? 0 : -ENOMEM;

	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		source.roles[col] = role_of(&source, col);
		source.has_values |= source.roles[col] == ROLE_VALUE;
	}
	for (size_t row = 0; !err && row < table->nr_rows; row++)
		err = add_row(&source, table->rows[row]);
	free(source.roles);
	return err;
}

static struct prom_subject *own_subject(struct prom_scope *scope, const char *collector)
{
	char labels[PROM_NAME_SIZE] = "";

	if (collector)
		snprintf(labels, sizeof(labels), ",collector=\"%s\"", prom_word(collector).text);
	return scope ? prom_subject_get(scope, labels, strlen(labels)) : NULL;
}

int prom_add_own(struct prom_scope *scope, const char *collector, const struct prom_metric *metric,
		 double value)
{
	struct prom_subject *subject = own_subject(scope, collector);

	return subject ? prom_add_number(subject, metric, value) : -ENOMEM;
}

static int add_account(struct prom_store *store, const struct report *report)
{
	struct prom_subject *subject;

	if (report->events_only || !report->duration_ns || !strcmp(report->command, RUN_COMMAND))
		return 0;
	subject = own_subject(prom_scope_begin(store, "reports", NULL), report->command);
	if (!subject)
		return -ENOMEM;
	return prom_add_number(subject, &traced_time, (double)report->duration_ns)
		       ?: prom_add_counts(subject, &lost_events, report->lost);
}

int prom_add_report(struct prom_store *store, const struct report *report,
		    const struct prom_choice *choices)
{
	int err = 0;

	for (size_t i = 0; !err && !choices && i < report->nr_tables; i++)
		err = add_table(store, report->command, report->tables[i], NULL);
	for (; !err && choices && choices->command; choices++) {
		const struct table *table = report_table(report, choices->table);

		if (table && !strcmp(choices->command, report->command))
			err = add_table(store, report->command, table, choices);
	}
	return err ?: add_account(store, report);
}

/* A metric may appear only once, so intervals add up and are written at the end. */
static int prom_write(struct sink *sink, const struct report *report)
{
	sink->state = sink->state ?: prom_store_new(MAX_SUBJECTS);
	return sink->state ? prom_add_report(sink->state, report, NULL) : -ENOMEM;
}

static int prom_finish(struct sink *sink)
{
	if (sink->state)
		prom_store_write(sink->state, sink->file);
	prom_store_free(sink->state);
	sink->state = NULL;
	return 0;
}

const struct format prom_format = {
	.name = "prom",
	.endings = ".prom",
	.write = prom_write,
	.finish = prom_finish,
};
